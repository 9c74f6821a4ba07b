"""The trials behind protocol=modern's values. Each records its validation error alone.

A trial that results/modern-tuning.csv holds is not run again; delete its line to repeat it.

Usage: python -m recipes.modern.tune AN4_DIR LIBRISPEECH_DIR [PATTERN of the trials to run]
"""

import csv
import re
import sys
from pathlib import Path

from vinn_cli.files import locked
from vinn_cli.resolving.overrides import resolve
from vinn_cli.resolving.words import expand
from vinn_cli.spreadsheet import table_text
from vinn_cli.sweeps.jobs import Job

OUTPUT, RUNS_DIR = Path("results/modern-tuning.csv"), Path("results/runs/modern-pilot")
TRIALS = [
    f"data=minilibri row=adaptive_weight_noise {values}"
    for values in (
        # Short schedules of about equal cost.
        "seed=10 trainer.schedule_epochs=12 features.stack=3 optimizer.lr=0.0015",
        "seed=10 trainer.schedule_epochs=12 features.stack=3 optimizer.lr=0.003",
        "seed=10 trainer.schedule_epochs=16 features.stack=4 optimizer.lr=0.003",
        # The whole schedule.
        "seed=0 features.stack=4 optimizer.lr=0.003",
        "seed=0 features.stack=4 optimizer.lr=0.0015",
        "seed=0 features.stack=3 optimizer.lr=0.0015",
    )
]


def recorded() -> dict[str, dict[str, str]]:
    lines = OUTPUT.read_text().splitlines() if OUTPUT.exists() else []
    return {row["trial"]: row for row in csv.DictReader(lines)}


def main(an4: str, librispeech: str, pattern: str = "") -> None:
    roots = {"an4": {"data.root": an4}, "minilibri": {"data.root": librispeech}}
    common = {
        "protocol": "modern",
        "runs_dir": str(RUNS_DIR),
        "decoding.lm_beside": False,
    }
    for trial in TRIALS:
        if trial in recorded() or not re.search(pattern, trial):
            continue
        (values,) = expand(trial.split())
        settings = resolve(common | values | roots.get(values["data"], {}))
        result, text, blames_settings = Job(trial, settings, tuple(values), "").run()
        if not (result or blames_settings):
            raise SystemExit(text)
        error = round(result.valid_error or 0, 2) if result else "failed"
        with locked(RUNS_DIR):  # another pattern may be running on another core
            rows = recorded() | {trial: {"trial": trial, "valid_error": error}}
            OUTPUT.write_text(table_text([rows[name] for name in TRIALS if name in rows], ","))


if __name__ == "__main__":
    main(*sys.argv[1:])
