"""Errors that the user can fix, and helpers that word them."""

import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager


class UserError(ValueError):
    """An error that the user can fix. The command line shows its message without a traceback."""


class Infeasible(UserError):
    """Settings that cannot be trained here. A search counts that as a failed trial."""


def listed(problems: Sequence[str], most: int = 50) -> str:
    """Return one indented line for each problem, to follow a heading."""
    lines = list(problems[:most])
    if len(problems) > most:
        lines.append(f"and {len(problems) - most} more")
    return "".join(f"\n  {line}" for line in lines)


def some_of(names: Iterable[str], most: int = 50) -> str:
    """Return the first names with commas between them, and say how many more there are."""
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def explain(error: UserError | OSError) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return str(error)


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


@contextmanager
def blaming(call: str) -> Iterator[None]:
    """Report an exception in user-defined code as a `UserError`, with its call, file and line."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)[2:]
        users = [frame for frame in frames if "site-packages" not in frame.filename] or frames
        place = f" ({users[-1].filename}, line {users[-1].lineno})" if users else ""
        raise UserError(
            f"{call} raised {type(error).__name__}: {first_line(error)}{place}"
        ) from error


def described(value: object) -> str:
    """Describe, for an error message, the type and shape of what user-defined code returned."""
    if isinstance(value, tuple | list):
        return f"({', '.join(map(described, value[:4]))})"
    shape = getattr(value, "shape", None)
    return type(value).__name__ + ("" if shape is None else f" of shape {list(shape)}")
