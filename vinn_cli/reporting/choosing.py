"""What the report's flags keep, and what they set it against."""

from dataclasses import replace
from itertools import groupby

from vinn_cli.reporting.comparison import Comparison, Line
from vinn_cli.reporting.naming import LATER_METHODS
from vinn_cli.utils.errors import UserError


def against(comparisons: list[Comparison], row: str) -> list[Comparison]:
    """With this row as the baseline. A method's key in the report's JSON will do too."""
    lines = [line for comparison in comparisons for line in comparison.lines if line.finished]
    methods = {line.method.key: line.method.key for line in lines}
    methods |= {name: key for name, key in LATER_METHODS.items() if key in methods}
    if row not in methods:
        raise UserError(
            f"--against {row}: no finished run is of that row; choose from {', '.join(methods)}"
        )
    return [replace(comparison, against=methods[row]) for comparison in comparisons]


def without_paper(comparison: Comparison) -> Comparison:
    return replace(
        comparison, lines=[line for line in comparison.lines if line.runs], shows_paper=False
    )


def best_variants(comparison: Comparison) -> Comparison:
    """Only validation errors are looked at."""
    methods = groupby(comparison.lines, key=lambda line: line.method)
    return replace(comparison, lines=[line for _, lines in methods for line in _kept(list(lines))])


def _kept(lines: list[Line]) -> list[Line]:
    """A pruned run is no rival of its source, and one without a validation set cannot be judged."""
    apart = [line for line in lines if "pruning" in line.variant or lacks_validation(line)]
    rivals = [line for line in lines if line.runs and line not in apart]
    if not (finished := [line for line in rivals if line.finished]):
        return [line for line in lines if line.runs] or lines
    best = min(finished, key=lambda line: (line.means["valid_error"], len(line.variant)))
    return [replace(best, tried=len(rivals)), *apart]


def lacks_validation(line: Line) -> bool:
    return bool(line.finished) and line.means.get("valid_error") is None
