"""Give each method the same search, judged by its mean validation error on prompts and AN4.

Usage: python -m recipes.methods.tune AN4_DIR [hydra/launcher=joblib]
"""

import csv
import statistics
import sys
from pathlib import Path
from typing import Any, NamedTuple

from vinn_cli.experiments.search import Interval, Search
from vinn_cli.resolving.overrides import resolve
from vinn_cli.resolving.words import expand
from vinn_cli.spreadsheet import table_text
from vinn_cli.sweeps.jobs import Job
from vinn_cli.sweeps.launching import Launcher
from vinn_cli.sweeps.watching import Watch

TRIALS, SEED = 10, 10  # no result uses that seed
OUTPUT = Path("results/methods/tuning.csv")


class Knob(NamedTuple):
    first: float  # the first trial's value: the paper's, or the protocol's
    low: float
    high: float


RATE = {"optimizer.lr": Knob(0.003, 0.0015, 0.01)}
SIGMA = {
    "optimizer.sigma_lr": Knob(0.01, 0.002, 0.03),
    "posterior.init_sigma": Knob(0.075, 0.04, 0.15),
}
METHODS: dict[str, tuple[dict[str, str], dict[str, Knob]]] = {
    "Maximum likelihood": (
        {"row": "maximum_likelihood"},
        RATE | {"trainer.batch_size": Knob(4, 2, 12)},
    ),
    "L2": ({"row": "l2"}, RATE | {"prior.var": Knob(0.1, 0.005, 0.3)}),
    "Adaptive weight noise": ({"row": "adaptive_weight_noise"}, RATE | SIGMA),
    "Spike and slab": (
        {"posterior": "spike_slab", "prior": "spike_slab"},
        RATE | {"prior.f": Knob(0.2, 0.05, 0.5), "prior.l": Knob(3.0, 1.5, 8.0)},
    ),
    "Dropout": (
        {"posterior": "dropout"},
        RATE | {"posterior.p": Knob(0.2, 0.1, 0.4), "prior.var": Knob(0.1, 0.03, 1.0)},
    ),
    "IVON": (
        {"posterior": "ivon"},
        {
            "optimizer.lr": Knob(0.03, 0.008, 0.08),
            "optimizer.curvature_rate": Knob(0.001, 0.0001, 0.003),
            "posterior.init_sigma": Knob(0.075, 0.04, 0.15),
            "prior.var": Knob(0.1, 0.01, 0.2),
        },
    ),
    "Adaptive weight noise, by layer": ({"prior.scope": "layer"}, RATE | SIGMA),
}


def winners() -> dict[str, dict[str, Any]]:
    """The overrides of each method's best trial."""
    with OUTPUT.open() as file:
        trials = sorted(csv.DictReader(file), key=lambda row: -float(row["mean"] or "inf"))
    best = {row["method"]: expand(row["settings"].split())[0] for row in trials}
    return {name: base | best[name] for name, (base, _) in METHODS.items()}


def _words(values: dict[str, Any]) -> list[str]:
    return [f"{key}={value}" for key, value in values.items()]


def _search(knobs: dict[str, Knob]) -> Search:
    return Search(
        {key: Interval(knob.low, knob.high, log=True) for key, knob in knobs.items()},
        first={key: knob.first for key, knob in knobs.items()},
    )


def main(an4: str, *hydra_words: str) -> None:
    corpora = {"prompts": {"data": "prompts"}, "an4": {"data": "an4", "data.root": an4}}
    common = {
        "seed": SEED,
        "runs_dir": "results/runs/methods-tuning",
        "features.normalise": "corpus",
    }
    searches = {name: _search(knobs) for name, (_, knobs) in METHODS.items()}
    launcher, watch = Launcher(hydra_words), Watch(TRIALS * len(METHODS) * len(corpora))
    rows = []
    for trial in range(TRIALS):
        asked = {name: search.ask() for name, search in searches.items()}
        jobs = [
            Job(
                f"{name}, {corpus}",
                resolve(METHODS[name][0] | data | common | values),
                tuple(values),
                "",
            )
            for name, values in asked.items()
            for corpus, data in corpora.items()
        ]
        outcomes = iter(launcher.launch(jobs, watch))
        for name, values in asked.items():
            own = {corpus: next(outcomes) for corpus in corpora}
            if failures := [o.text for o in own.values() if not (o.result or o.blames_settings)]:
                raise SystemExit(failures[0])
            errors = {c: round(o.result.valid_error or 0, 2) for c, o in own.items() if o.result}
            mean = round(statistics.mean(errors.values()), 3) if len(errors) == len(own) else None
            searches[name].tell(mean)
            settings = " ".join(_words(values))
            rows.append(
                {"method": name, "trial": trial + 1, "settings": settings, **errors, "mean": mean}
            )
        OUTPUT.parent.mkdir(parents=True, exist_ok=True)
        OUTPUT.write_text(table_text(rows, ","))


if __name__ == "__main__":
    main(*sys.argv[1:])
