"""Each method's best variant. Only validation errors are looked at."""

from collections import defaultdict
from dataclasses import replace

from vinn_cli.reporting.comparison import Comparison, Line


def best_variants(comparison: Comparison) -> Comparison:
    methods = defaultdict(list)
    for line in comparison.lines:
        methods[line.method].append(line)
    return replace(comparison, lines=[line for own in methods.values() for line in _kept(own)])


def _kept(lines: list[Line]) -> list[Line]:
    """A pruned run is no rival of its source, and one without a validation set cannot be judged."""
    apart = [line for line in lines if "pruning" in line.variant or lacks_validation(line)]
    rivals = [line for line in lines if line.runs and line not in apart]
    if not (finished := [line for line in rivals if line.finished]):
        return [line for line in lines if line.runs] or lines
    best = min(finished, key=lambda line: (line.mean("valid_error"), len(line.variant)))
    return [replace(best, tried=len(rivals)), *apart]


def lacks_validation(line: Line) -> bool:
    return bool(line.finished) and line.mean("valid_error") is None
