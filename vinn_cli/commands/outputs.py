"""Checking the file that `--output` names, before any long work."""

from collections.abc import Callable
from pathlib import Path

from vinn_cli.errors import UserError
from vinn_cli.replacing import Found, check_replaceable
from vinn_cli.runs.exported import Stored
from vinn_cli.runs.folder import is_a_runs_file


def check_output(path: Path, source: Stored, examine: Callable[[Path], Found], force: bool) -> None:
    """A corpus's files are of another kind, so of the inputs only the model needs asking about."""
    if is_a_runs_file(path):
        raise UserError(f"--output names {path}, which is a run's own file: choose another name")
    if path.exists() and path.samefile(source.path):
        raise UserError(f"--output names {path}, which is being read: choose another name")
    check_replaceable(path, examine, force)
