"""Finding and reading a corpus's files, whatever system they passed through."""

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
    return ", ".join(names[:8] + ["..."] * (len(names) > 8)) or "nothing"
