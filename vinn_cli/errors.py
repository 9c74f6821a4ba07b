"""Mistakes that the user can put right."""

from collections.abc import Sequence


class UserError(ValueError):
    """Shown as its message alone, with no traceback."""


def listed(problems: Sequence[str], most: int = 50) -> str:
    """One indented line for each problem, to follow a heading."""
    lines = list(problems[:most])
    if len(problems) > most:
        lines.append(f"and {len(problems) - most} more")
    return "".join(f"\n  {line}" for line in lines)


def explain(error: UserError | OSError) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return str(error)


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
