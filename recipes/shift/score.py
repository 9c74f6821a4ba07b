"""Evaluate a folder's finished runs under each distribution shift, and save the missing results.

It does what `vinn evaluate --save` does, in one process, so that single runs, ensembles and draws
all share each condition's features.

Usage: python -m recipes.shift.score RUNS_DIR [data.root=DIR]
"""

import sys
from collections import defaultdict
from pathlib import Path

from vinn_cli.compose.evaluation_overrides import parse_evaluation_overrides
from vinn_cli.compose.overrides import amend
from vinn_cli.evaluation.scorer import Scorer
from vinn_cli.evaluation.stored_run import StoredRun
from vinn_cli.reporting.loading import Run, load_runs
from vinn_cli.utils.console import set_up_logging

SCORINGS = {
    "clean": "",
    "noise20": "condition=noise condition.snr=20",
    "noise10": "condition=noise condition.snr=10",
    "noise0": "condition=noise condition.snr=0",
    "room": "condition=room",
    "telephone": "condition=telephone",
    "test_clean": "data=test_clean",
}
SEEDS, DRAWS = 3, 16


def score_all(runs: list[Run], name: str, words: list[str]) -> None:
    condition, _, overrides = parse_evaluation_overrides(words)
    scorer, by_row = Scorer(condition), defaultdict(list)
    for folder, result in runs:
        stored = StoredRun(folder, amend(folder.read_settings(), overrides), trusted=False)
        by_row[result.row].append(stored)
        scorer.score([stored], name)
        if result.seed == 0 and result.posterior != "delta":
            scorer.score([stored], f"{name}-draws", DRAWS)
        print(name, folder.path.name, flush=True)
    for seeds in by_row.values():
        if len(seeds) == SEEDS:
            scorer.score(seeds, f"{name}-ensemble")


def main(runs_dir: str, *words: str) -> None:
    set_up_logging()
    runs = [run for run in load_runs(Path(runs_dir)) if run.result.status == "finished"]
    for name, condition_words in SCORINGS.items():
        score_all(runs, name, [*condition_words.split(), *words])


if __name__ == "__main__":
    main(*sys.argv[1:])
