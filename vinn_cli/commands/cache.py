"""Show what is cached, or clear it. Whatever is cleared is made again when it is next needed.

examples:
  vinn cache
  vinn cache --clear
  vinn cache --clear features
"""

import argparse
import re
import shutil
from contextlib import suppress
from pathlib import Path

from vinn_cli.commands.arguments import add_format
from vinn_cli.reporting.printing import print_records
from vinn_cli.reporting.table import Column, Table
from vinn_cli.utils.files import cache_root, is_lock, locked

# VINN_CACHE_DIR may hold other things too, so only folders with vinn's names are touched.
_KINDS_OF_FEATURES = "fbank|mfcc|spectrogram|whisper|precomputed|custom|audio"
_PATTERNS = {
    "features": rf"(features/)?({_KINDS_OF_FEATURES})-[0-9a-f]{{16,24}}",
    "kernels": r"kernels/[\w.-]+-[0-9a-f]{8,}|models/decoded",
    "downloads": r"(minilibri|test_clean)/(unpacked|draft)",
}
_COLUMNS = [Column("kind", "Kind"), Column("folder", "Folder"), Column("megabytes", "MB", ",.1f")]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--clear",
        nargs="*",
        choices=list(_PATTERNS),
        help="delete these kinds, or all if none is named",
    )
    add_format(parser)


def run(arguments: argparse.Namespace) -> None:
    root = cache_root()
    kinds = arguments.clear or _PATTERNS
    names = [
        path.relative_to(root).as_posix()
        for depth in ("*", "*/*")
        for path in sorted(root.glob(depth))
    ]
    found = [
        (kind, name) for kind in kinds for name in names if re.fullmatch(_PATTERNS[kind], name)
    ]
    found = [(kind, name) for kind, name in found if _contents(root / name)]
    sizes = {name: _megabytes(root / name) for _, name in found}
    records = [{"kind": kind, "folder": name, "megabytes": sizes[name]} for kind, name in found]
    total = sum(sizes.values())
    if arguments.clear is not None:
        for _, name in found:
            _empty(root / name)
    caption = f"{root}: {total:,.1f} MB {'cached' if arguments.clear is None else 'cleared'}"
    print_records([Table(caption, _COLUMNS, records)], arguments.format)


def _contents(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if not is_lock(path)] if folder.is_dir() else []


def _empty(folder: Path) -> None:
    """Empty a folder, once any job that is filling it has finished.

    The lock file stays, because otherwise two jobs could each hold a lock of their own.
    """
    is_download = folder.name in ("unpacked", "draft")
    with locked(folder.parent if is_download else folder):
        if is_download:
            shutil.rmtree(folder, ignore_errors=True)
        for path in _contents(folder):
            path.unlink()


def _megabytes(folder: Path) -> float:
    total = 0
    for file in filter(Path.is_file, folder.rglob("*")):
        with suppress(FileNotFoundError):  # a job has just renamed its temporary file
            total += file.stat().st_size
    return total / 1e6
