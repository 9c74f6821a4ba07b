"""Give the Laplace approximation and SWAG three trials each, and print the best of each.

Usage: python -m recipes.uncertainty.tune FEATURES [data.root=DIR]

A trial is scored by the likelihood of its draws on validation data, and recorded in
results/uncertainty-tuning.csv. A recorded trial is not run again; delete its line to repeat it.
"""

import csv
import shutil
import sys
from functools import partial
from pathlib import Path

from recipes.trials import Search
from recipes.uncertainty.score import DRAWS
from vinn_cli.compose.overrides import resolve
from vinn_cli.compose.words import expand
from vinn_cli.config.condition import CleanConfig
from vinn_cli.evaluation.scorer import Scorer
from vinn_cli.evaluation.stored_run import StoredRun
from vinn_cli.runs.folder import RunFolder
from vinn_cli.sweeps.jobs import Job
from vinn_cli.utils.files import locked, replace_file
from vinn_cli.utils.spreadsheet import table_text

OUTPUT, RUNS = Path("results/uncertainty-tuning.csv"), Path("results/runs")
TRIALS_DIR = RUNS / "uncertainty-tuning"
LAPLACE_BLOCKS = ("null", "output.*", "*.input")
SWAG = Search("minilibri", "later/swag", "posterior.lr_share", first=0.5, factor=0.5)


def recorded() -> list[dict[str, str]]:
    return list(csv.DictReader(OUTPUT.read_text().splitlines())) if OUTPUT.exists() else []


def validation_figures(words: list[str]) -> dict[str, str]:
    """Train a trial, and return the figures of its draws on the validation set."""
    (overrides,) = expand(["protocol=modern", "data=minilibri", f"runs_dir={TRIALS_DIR}", *words])
    result, text, _ = Job(" ".join(words), resolve(overrides), tuple(overrides), "").run()
    if not result:
        raise SystemExit(text)
    folder = RunFolder(Path(text))
    run = StoredRun(folder, folder.read_settings(), trusted=False)
    figures = Scorer(CleanConfig(name="clean"), "valid").score([run], None, DRAWS).scoring.figures
    return {"valid_nll": f"{figures['nll']:.4f}", "valid_error": f"{figures['error']:.2f}"}


def valid_nll(features: str, corpus: list[str], row: str, key: str, value: str) -> float:
    trial = {"features": features, "row": row, "change": f"{key}={value}"}
    for line in recorded():
        if trial.items() <= line.items():
            return float(line["valid_nll"])
    figures = validation_figures([f"features={features}", f"row={row}", trial["change"], *corpus])
    with locked(TRIALS_DIR, quietly=True):  # the other features' trials may be running too
        lines = sorted([*recorded(), trial | figures], key=lambda line: [*line.values()])
        replace_file(OUTPUT, table_text(lines, ","))
    return float(figures["valid_nll"])


def main(features: str, *corpus: str) -> None:
    for point in (RUNS / f"uncertainty-{features}").glob("*-maximum_likelihood-seed0-*"):
        if not (TRIALS_DIR / point.name).exists():  # the trials need not train it again
            shutil.copytree(point, TRIALS_DIR / point.name)
    nll_of = partial(valid_nll, features, list(corpus))
    blocks = min(LAPLACE_BLOCKS, key=partial(nll_of, "later/laplace", "posterior.blocks"))
    print(f"features={features} row=later/laplace posterior.blocks={blocks}")
    by_rate = SWAG.errors(partial(nll_of, SWAG.row, SWAG.key))
    print(f"features={features} row={SWAG.row} {SWAG.key}={min(by_rate, key=by_rate.__getitem__)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
