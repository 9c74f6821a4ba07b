"""Helpers that find a corpus's files, and summarise a folder for error messages."""

from collections.abc import Iterator
from pathlib import Path

from vinn_cli.utils import files
from vinn_cli.utils.errors import UserError


def walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    if not root.is_dir():
        raise UserError(f"data.root: {root} is not a folder")
    return files.walk(root)


def contents(root: Path) -> str:
    names = sorted(path.name for path in root.iterdir())
    return ", ".join([*names[:8], "..."] if len(names) > 8 else names) or "nothing"
