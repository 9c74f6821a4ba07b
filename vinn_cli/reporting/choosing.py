"""Each method's best variant. Only validation errors are looked at."""

from dataclasses import replace
from itertools import groupby

from vinn_cli.reporting.comparison import Comparison, Line


def best_variants(comparison: Comparison) -> Comparison:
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
