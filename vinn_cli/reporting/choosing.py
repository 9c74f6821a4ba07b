"""The report's flags that choose which lines are shown, and which one is the baseline."""

from dataclasses import replace
from itertools import groupby

from vinn_cli.reporting.comparison import Comparison, Line
from vinn_cli.reporting.naming import LATER_METHODS
from vinn_cli.utils.errors import UserError


def against(comparisons: list[Comparison], row: str) -> list[Comparison]:
    """Make this row the baseline. `row` may also be a method's key in the report's JSON."""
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
    """Keep each method's variant with the lowest validation error. Test errors play no part."""
    methods = groupby(comparison.lines, key=lambda line: line.method)
    return replace(
        comparison, lines=[line for _, lines in methods for line in _best_of_method(list(lines))]
    )


def _best_of_method(lines: list[Line]) -> list[Line]:
    """Return the best of one method's lines, and those that are exempt from the choice.

    A pruned run does not compete with its source, and a run with no validation set cannot be
    judged.
    """
    exempt = [line for line in lines if "pruning" in line.variant or lacks_validation(line)]
    candidates = [line for line in lines if line.runs and line not in exempt]
    if not (finished := [line for line in candidates if line.finished]):
        return [line for line in lines if line.runs] or lines
    best = min(finished, key=lambda line: (line.means["valid_error"], len(line.variant)))
    return [replace(best, tried=len(candidates)), *exempt]


def lacks_validation(line: Line) -> bool:
    return bool(line.finished) and line.means.get("valid_error") is None
