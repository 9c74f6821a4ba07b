"""The trials behind modern's values on features=whisper. Each records its validation error alone.

A trial that results/whisper-tuning.csv holds is not run again; delete its line to repeat it.

Usage: python -m recipes.whisper.tune AN4_DIR LIBRISPEECH_DIR SPEECHOCEAN_MANIFEST [PATTERN]
"""

import csv
import itertools
import math
import re
import sys
from pathlib import Path
from typing import NamedTuple

import joblib

from recipes.adapting.corpora import shortened
from recipes.modern.tune import Search
from vinn_cli.compose.overrides import resolve
from vinn_cli.compose.words import expand
from vinn_cli.config.base import Flat
from vinn_cli.sweeps.jobs import Job
from vinn_cli.utils.files import locked, replace_file
from vinn_cli.utils.spreadsheet import table_text

OUTPUT, RUNS_DIR = Path("results/whisper-tuning.csv"), Path("results/runs/whisper-tuning")
ROWS = LIKELIHOOD, NOISE = "maximum_likelihood", "adaptive_weight_noise"
# Short corpora keep the trials cheap.
MINUTES = {"minilibri": 20, "speechocean762": 20, "an4": 10}
SHORT_CORPORA = [f"{corpus}-{minutes}min" for corpus, minutes in MINUTES.items()]
EPOCHS = {"minilibri-20min": 16, "speechocean762-20min": 16, "an4-10min": 24}

# Written out, so that a trial stays the same when the protocol takes its outcome.
START = (
    "protocol=modern features=whisper features.layer=5 features.normalise=utterance "
    "model.layers=1 model.size=128 model.init_blank=0 optimizer.lr=0.0015 augment.tempo=0.15 "
    "augment.time_masks_per_second=1 trainer.phones_per_weight=2.5 decoding.lm_beside=false"
)
START_OF_NOISE = "posterior.init_sigma=0.03"

# Each is a change to the start, and both rows try it. The features depend most on the corpus.
FEATURE_CHANGES = ["", "features.layer=6", "features.normalise=corpus"]
FURTHER_CHANGES = ["features.layer=4", "optimizer.lr=0.003", "augment.time_masks_per_second=3"]
OWN_CHANGES = {
    NOISE: ["trainer.phones_per_weight=0.6", "posterior.init_sigma=0.06"],
    LIKELIHOOD: ["trainer.batch_size=8", "optimizer.lr=0.00075"],
}
# What the trials above chose, with the remedy for three that stalled.
BLANK = "model.init_blank=5"
CHOSEN = f"features.layer=6 features.normalise=corpus {BLANK}"
NETWORKS = [CHOSEN, f"{CHOSEN} model.layers=2", f"{CHOSEN} model.size=64"]


class Trial(NamedTuple):
    corpus: str
    row: str
    change: str

    def overrides(self) -> Flat:
        start = f"{START} {START_OF_NOISE}" if self.row == NOISE else START
        epochs = f"trainer.schedule_epochs={EPOCHS[self.corpus]}"
        (values,) = expand(f"{start} {epochs} row={self.row} {self.change}".split())
        return values | {"runs_dir": str(RUNS_DIR)}


TRIALS = [
    *itertools.starmap(Trial, itertools.product(SHORT_CORPORA, ROWS, FEATURE_CHANGES)),
    *(
        Trial("minilibri-20min", row, change)
        for row in ROWS
        for change in FURTHER_CHANGES + OWN_CHANGES[row]
    ),
    *itertools.starmap(Trial, itertools.product(["minilibri-20min"], ROWS, NETWORKS)),
    Trial("an4-10min", NOISE, BLANK),
    Trial("speechocean762-20min", LIKELIHOOD, BLANK),
    Trial("speechocean762-20min", LIKELIHOOD, f"features.normalise=corpus {BLANK}"),
    *(Trial("speechocean762-20min", row, CHOSEN) for row in ROWS),
]

# Then each method has three trials of one key, from its value on filterbanks.
SEARCHES = [
    Search("minilibri-20min", *search)
    for search in (
        (LIKELIHOOD, "optimizer.lr", 0.0015, 2),
        (NOISE, "trainer.phones_per_weight", 2.5, 0.5),
        ("weight_noise", "posterior.sigma", 0.06, 1.5),
        ("adaptive_prior_weight_noise", "posterior.sigma", 0.06, 1.5),
        ("l2", "prior.var", 0.03, 1 / 3),
        ("adaptive_mean_l2", "prior.var", 0.03, 1 / 3),
        ("adaptive_l2", "trainer.phones_per_weight", 2.5, 4),
        ("l1", "prior.b", 0.16, 0.5),
        ("adaptive_mean_l1", "prior.b", 0.16, 0.5),
        ("adaptive_l1", "trainer.phones_per_weight", 2.5, 4),
        ("later/dropout", "posterior.p", 0.1, 2),
        ("later/ivon", "optimizer.lr", 0.08, 0.5),
        ("later/spike_slab", "prior.l", 3, 0.5),
    )
]
LEAST_GAIN = 0.2  # points; a smaller one is within one seed's noise, and changes no value


def recorded() -> dict[Trial, str]:
    lines = csv.reader(OUTPUT.read_text().splitlines()[1:] if OUTPUT.exists() else [])
    return {Trial(corpus, row, change): error for corpus, row, change, error in lines}


def run(trial: Trial, data: Flat) -> None:
    values = trial.overrides() | data
    result, text, blames_settings = Job("", resolve(values), tuple(values), "").run()
    if not (result or blames_settings):
        raise SystemExit(text)
    with locked(RUNS_DIR, quietly=True):
        errors = recorded() | {trial: f"{result.valid_error:.2f}" if result else "failed"}
        lines = [one._asdict() | {"valid_error": errors[one]} for one in sorted(errors)]
        replace_file(OUTPUT, table_text(lines, ","))


def chosen_by(search: Search, data: Flat) -> str:
    def error_of(value: str) -> float:
        trial = Trial(search.corpus, search.row, f"{CHOSEN} {search.key}={value}")
        if trial not in recorded():
            run(trial, data)
        text = recorded()[trial]
        return math.inf if text == "failed" else float(text)

    errors = search.errors(error_of)
    first, best = next(iter(errors)), min(errors, key=errors.__getitem__)
    gains_enough = round(errors[first] - errors[best], 2) > LEAST_GAIN
    return f"row={search.row} {search.key}={best if gains_enough else first}"


def data_of(corpus: str, wholes: dict[str, Flat]) -> Flat:
    whole, manifest = corpus.partition("-")[0], RUNS_DIR / f"{corpus}.tsv"
    with locked(RUNS_DIR):
        if not manifest.exists():
            replace_file(manifest, table_text(shortened(wholes[whole], MINUTES[whole]), "\t"))
    return {"data": "manifest", "data.path": str(manifest)}


def main(an4: str, librispeech: str, speechocean: str, pattern: str = "") -> None:
    wholes: dict[str, Flat] = {
        "minilibri": {"data": "minilibri", "data.root": librispeech},
        "speechocean762": {"data": "manifest", "data.path": speechocean},
        "an4": {"data": "an4", "data.root": an4},
    }
    done = recorded()
    due = [one for one in TRIALS if one not in done and re.search(pattern, " ".join(one))]
    jobs = [joblib.delayed(run)(trial, data_of(trial.corpus, wholes)) for trial in due]
    joblib.Parallel(n_jobs=-1, batch_size=1)(jobs)
    searches = [one for one in SEARCHES if re.search(pattern, f"{one.corpus} {one.row}")]
    jobs = [joblib.delayed(chosen_by)(one, data_of(one.corpus, wholes)) for one in searches]
    print(*joblib.Parallel(n_jobs=-1, batch_size=1)(jobs), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
