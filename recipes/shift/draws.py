"""Print a CSV that compares one seed's posterior draws with its mean weights and an ensemble.

The intervals are over speakers alone: there is one such seed, and one ensemble.

Usage: python -m recipes.shift.draws RESULTS_DIR
"""

import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from recipes.publish import rounded
from recipes.shift.score import SCORINGS
from vinn_cli.reporting.loading import Run, load_runs, saved_scorings
from vinn_cli.reporting.scored.estimates import ratio_estimate
from vinn_cli.reporting.scored.metrics import METRICS
from vinn_cli.reporting.statistics import crossed_interval
from vinn_cli.utils.spreadsheet import table_text

SUFFIXES = {"mean": "", "draws": "-draws", "ensemble": "-ensemble"}
RATIOS = {name: metric.ratio for name, metric in METRICS.items() if metric.ratio}
CONTRASTS = [("draws", "mean"), ("ensemble", "mean"), ("draws", "ensemble")]


def line_of(run: Run, name: str, metric: str) -> dict[str, Any]:
    scorings = {way: saved_scorings(run, name + suffix) for way, suffix in SUFFIXES.items()}
    estimates = {
        way: ratio_estimate(found, RATIOS[metric]) for way, found in scorings.items() if found
    }
    line: dict[str, Any] = {"row": run.result.row, "scored": name, "metric": metric}
    line |= {way: estimates[way].values.mean() if way in estimates else None for way in SUFFIXES}
    for ours, theirs in CONTRASTS:
        has_both = ours in estimates and theirs in estimates
        low, high = (
            crossed_interval(estimates[ours], estimates[theirs]) if has_both else (None, None)
        )
        line |= {f"{ours}_less_{theirs}_low": low, f"{ours}_less_{theirs}_high": high}
    return rounded(line, 4)


def lines_of(folder: Path) -> Iterator[dict[str, Any]]:
    first_seeds = [run for run in load_runs(folder) if run.result.seed == 0]
    for run, name, metric in itertools.product(first_seeds, SCORINGS, RATIOS):
        if saved_scorings(run, name):
            yield line_of(run, name, metric)


if __name__ == "__main__":
    print(table_text(list(lines_of(Path(sys.argv[1]))), ","), end="")
