"""One rule for what `--output` names: it replaces nothing but an earlier output of its kind."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from vinn_cli.errors import UserError
from vinn_cli.runs.exported import Stored
from vinn_cli.runs.folder import is_a_runs_file


def check_output(path: Path, source: Stored, kind: str, is_of_kind: Callable[[Path], bool]) -> None:
    """A corpus's files are of another kind, so of the inputs only the model needs asking about."""
    if is_a_runs_file(path):
        raise UserError(f"--output names {path}, which is a run's own file: choose another name")
    if not path.exists():
        return
    if path.samefile(source.path):
        raise UserError(f"--output names {path}, which is being read: choose another name")
    with suppress(UserError):  # it is damaged, so nobody can tell what it was
        if path.is_file() and (not path.stat().st_size or is_of_kind(path)):
            return
    raise UserError(f"--output names {path}, which exists and is not {kind}: choose another name")
