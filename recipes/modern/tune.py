"""The trials behind protocol=modern's values. Each records its validation error alone.

A trial that results/modern-tuning.csv holds is not run again; delete its line to repeat it.

Usage: python -m recipes.modern.tune AN4_DIR LIBRISPEECH_DIR [PATTERN of the searches to run]
"""

import csv
import math
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from vinn_cli.compose.overrides import resolve
from vinn_cli.compose.words import expand
from vinn_cli.sweeps.jobs import Job
from vinn_cli.utils.files import locked
from vinn_cli.utils.spreadsheet import table_text

OUTPUT, RUNS_DIR = Path("results/modern-tuning.csv"), Path("results/runs/modern-pilot")
COMMON = {"protocol": "modern", "runs_dir": str(RUNS_DIR), "decoding.lm_beside": False}

ON_THREE_LAYERS = "model.layers=3 model.size=128"
ON_FOUR_LAYERS = "model.layers=4 model.size=112"
_NOISE = "row=adaptive_weight_noise"
# They chose what all rows share: the rate, the stacking, the masks and then the depth.
SHARED_TRIALS = [
    *(
        f"data=minilibri {_NOISE} {values} {ON_THREE_LAYERS}"
        for values in (
            # Short schedules of about equal cost.
            "seed=10 trainer.schedule_epochs=12 features.stack=3 optimizer.lr=0.0015",
            "seed=10 trainer.schedule_epochs=12 features.stack=3 optimizer.lr=0.003",
            "seed=10 trainer.schedule_epochs=16 features.stack=4 optimizer.lr=0.003",
            # The whole schedule, which reverses their order: so every later trial takes it.
            "seed=0 features.stack=4 optimizer.lr=0.003",
            "seed=0 features.stack=4 optimizer.lr=0.0015",
            "seed=0 features.stack=3 optimizer.lr=0.0015",
            # About twice as much is masked.
            "seed=0 augment.frequency_mask_share=0.25 augment.time_masks_per_second=2",
        )
    ),
    # Deeper networks, of about as many weights.
    f"data=minilibri {_NOISE} seed=0 model.layers=5 model.size=96",
    *(
        f"data={corpus} {_NOISE} seed=0 {ON_FOUR_LAYERS}"
        for corpus in ("minilibri", "prompts", "an4")
    ),
    # On the small corpora one seed cannot tell the depths apart.
    *(
        f"data={corpus} {_NOISE} seed={seed} {network}"
        for corpus in ("prompts", "an4")
        for seed in (1, 2)
        for network in (ON_THREE_LAYERS, ON_FOUR_LAYERS)
    ),
]
# They check values that were chosen elsewhere.
FURTHER_TRIALS = [
    # IVON on a corpus whose batch would be 3: a larger batch, or a lower rate.
    *(
        f"data=prompts row=later/ivon seed=0 trainer.batch_size={batch} optimizer.lr={rate}"
        for batch, rate in ((3, 0.08), (3, 0.04), (3, 0.02), (8, 0.08))
    ),
    "data=an4 row=later/ivon seed=0 optimizer.lr=0.08",
    # On seed 0, maximum likelihood did better at half the rule's batch.
    *(
        f"data=an4 row=maximum_likelihood seed={seed} trainer.batch_size={batch}"
        for seed in (1, 2)
        for batch in (4, 8)
    ),
]


class Search(NamedTuple):
    """Three trials of one key: the first value, a step, and another step or one the other way."""

    corpus: str
    row: str
    key: str
    first: float
    factor: float
    network: str = ""  # if not the protocol's own

    def trial(self, value: str) -> str:
        return f"data={self.corpus} row={self.row} seed=0 {self.key}={value} {self.network}".strip()

    def errors(self, error_of: Callable[[str], float]) -> dict[str, float]:
        """By value, in the order tried."""
        first, second = self._value(0), self._value(1)
        errors = {value: error_of(value) for value in (first, second)}
        third = self._value(2 if errors[second] < errors[first] else -1)
        return errors | {third: error_of(third)}

    def _value(self, steps: int) -> str:
        return f"{self.first * self.factor**steps:.3g}"


SEARCHES = [
    # The rate and the rules, before the depth was chosen.
    *(
        search._replace(network=ON_THREE_LAYERS)
        for search in (
            Search("minilibri", "maximum_likelihood", "optimizer.lr", 0.0015, 2),
            Search("minilibri", "adaptive_weight_noise", "trainer.phones_per_weight", 2.5, 2),
            Search("prompts", "adaptive_weight_noise", "trainer.phones_per_weight", 2.5, 2),
            Search("prompts", "adaptive_weight_noise", "trainer.batch_size", 4, 0.5),
            Search("an4", "adaptive_weight_noise", "trainer.batch_size", 4, 0.5),
        )
    ),
    # For each method, the key that matters most to it.
    Search("minilibri", "maximum_likelihood", "optimizer.lr", 0.0015, 2),
    Search("minilibri", "l2", "prior.var", 0.01, 1 / 3),
    Search("minilibri", "l1", "prior.b", 0.08, 0.5),
    Search("minilibri", "weight_noise", "posterior.sigma", 0.04, 1.5),
    Search("minilibri", "adaptive_weight_noise", "trainer.phones_per_weight", 2.5, 2),
    Search("minilibri", "later/dropout", "posterior.p", 0.1, 2),
    Search("minilibri", "later/ivon", "optimizer.lr", 0.04, 2),
    Search("minilibri", "later/spike_slab", "prior.l", 6, 2),
    # The rules that follow the corpus, where no search on three layers has tried them.
    Search("prompts", "maximum_likelihood", "trainer.batch_size", 4, 0.5),
    Search("an4", "maximum_likelihood", "trainer.batch_size", 4, 0.5),
    Search("an4", "adaptive_weight_noise", "trainer.phones_per_weight", 2.5, 2),
]


def recorded() -> dict[str, str]:
    lines = OUTPUT.read_text().splitlines() if OUTPUT.exists() else []
    return {row["trial"]: row["valid_error"] for row in csv.DictReader(lines)}


def train(trial: str, roots: dict[str, str]) -> str:
    """Its validation error, as the file holds it."""
    (values,) = expand(trial.split())
    root = {"data.root": roots[values["data"]]} if values["data"] in roots else {}
    settings = resolve(COMMON | values | root)
    result, text, blames_settings = Job(trial, settings, tuple(values), "").run()
    if not (result or blames_settings):
        raise SystemExit(text)
    return f"{result.valid_error:.2f}" if result else "failed"


def valid_error(trial: str, roots: dict[str, str]) -> float:
    if trial not in recorded():
        error = train(trial, roots)
        with locked(RUNS_DIR):  # another pattern may be running on another core
            errors = recorded() | {trial: error}
            rows = [{"trial": name, "valid_error": text} for name, text in errors.items()]
            OUTPUT.write_text(table_text(rows, ","))
    text = recorded()[trial]
    return math.inf if text == "failed" else float(text)


def best_trial(search: Search, roots: dict[str, str]) -> str:
    errors = search.errors(lambda value: valid_error(search.trial(value), roots))
    return search.trial(min(errors, key=errors.__getitem__))


def main(an4: str, librispeech: str, pattern: str = "") -> None:
    roots = {"an4": an4, "minilibri": librispeech}
    for trial in SHARED_TRIALS + FURTHER_TRIALS:
        if re.search(pattern, trial):
            valid_error(trial, roots)
    for search in SEARCHES:
        if re.search(pattern, search.trial(str(search.first))):
            print("Best:", best_trial(search, roots))


if __name__ == "__main__":
    main(*sys.argv[1:])
