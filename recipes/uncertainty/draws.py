"""Print a CSV of what each method's draws gain over its own mean weights, seed by seed.

The intervals are over speakers and seeds.

Usage: python -m recipes.uncertainty.draws RESULTS_DIR
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from recipes.publish import rounded
from recipes.uncertainty.score import BY_THE_MEAN, SCORINGS
from vinn_cli.reporting.loading import Run, load_runs, saved_scorings
from vinn_cli.reporting.scored.estimates import aurc_estimate, auroc_estimate, ratio_estimate
from vinn_cli.reporting.scored.metrics import METRICS
from vinn_cli.reporting.statistics import Estimate, crossed_interval
from vinn_cli.runs.scorings import Scoring, Utterances
from vinn_cli.utils.spreadsheet import table_text

FAMILIAR, *OTHERS = SCORINGS
CONTRASTS = [
    *((FAMILIAR, metric) for metric in ("error", "nll", "ece", "aurc")),
    *((name, "auroc") for name in OTHERS),
]


def own_scorings(seeds: list[Run], name: str) -> list[Scoring]:
    """Return each seed's scoring of this name, and not those of its ensembles."""
    return [one for run in seeds for one in saved_scorings(run, name) if len(one.models) == 1]


def utterances_of(seeds: list[Run], name: str) -> list[Utterances]:
    return [one.utterances for one in own_scorings(seeds, name) if one.utterances]


def estimate_of(seeds: list[Run], name: str, metric: str, suffix: str) -> Estimate:
    if ratio := METRICS[metric].ratio:
        return ratio_estimate(own_scorings(seeds, name + suffix), ratio)
    utterances = utterances_of(seeds, name + suffix)
    if metric == "aurc":
        return aurc_estimate(utterances)
    pairs = zip(utterances_of(seeds, FAMILIAR + suffix), utterances, strict=True)
    return auroc_estimate(list(pairs), same_units=False)


def lines_of(folder: Path) -> Iterator[dict[str, Any]]:
    by_row = defaultdict(list)
    for run in load_runs(folder):
        if any(one.figures["passes"] != 1 for one in own_scorings([run], FAMILIAR)):
            by_row[run.result.row].append(run)
    for row, seeds in by_row.items():
        for name, metric in CONTRASTS:
            draws, mean = (estimate_of(seeds, name, metric, end) for end in ("", BY_THE_MEAN))
            gain = draws.less(mean)
            low, high = crossed_interval(gain)
            line = {"row": row, "scored": name, "metric": metric}
            values = {"mean": mean, "draws": draws, "difference": gain}
            figures = {key: float(estimate.values.mean()) for key, estimate in values.items()}
            yield rounded(line | figures | {"low": low, "high": high}, 4)


if __name__ == "__main__":
    print(table_text(list(lines_of(Path(sys.argv[1]))), ","), end="")
