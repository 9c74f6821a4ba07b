"""Tabulate the tuning runs' validation errors. Their test errors are never read."""

import statistics
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from vinn_cli.reporting.loading import load_runs
from vinn_cli.runs.records import Result
from vinn_cli.spreadsheet import table_text

SETTINGS = ("features", "lr", "batch_size", "schedule_epochs", "sigma_lr_share")


def described(result: Result) -> dict[str, Any]:
    settings = result.settings
    return {
        "corpus": result.corpus,
        "row": result.row or result.posterior,
        "seed": result.seed,
        "features": settings["features"]["name"],
        "lr": settings["optimizer"]["lr"],
        "batch_size": settings["trainer"]["batch_size"],
        "schedule_epochs": settings["trainer"]["schedule_epochs"],
        "sigma_lr_share": settings["posterior"].get("sigma_lr_share"),
        "valid_error": round(result.valid_error or 0, 3),
    }


def by_setting(runs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Means over seeds for each corpus and row, and then over those, the least first."""
    errors: dict[tuple[Any, ...], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        setting = tuple(run[key] for key in SETTINGS)
        errors[setting][f"{run['corpus']} {run['row']}"].append(run["valid_error"])
    lines = []
    for setting, columns in errors.items():
        means = {name: statistics.mean(values) for name, values in columns.items()}
        means = {"mean": statistics.mean(means.values()), **means}
        rounded = {name: round(value, 2) for name, value in means.items()}
        lines.append(dict(zip(SETTINGS, setting, strict=True)) | rounded)
    return sorted(lines, key=lambda line: (line["sigma_lr_share"] is not None, line["mean"]))


def main(runs_dir: Path, output: Path) -> None:
    runs = [described(run.result) for run in load_runs(runs_dir)]
    (output / "runs.csv").write_text(table_text(runs, ","))
    (output / "settings.csv").write_text(table_text(by_setting(runs), ","))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
