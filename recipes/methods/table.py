"""Train each method with the settings that won its search, and score its uncertainty.

Usage: python -m recipes.methods.table AN4_DIR [LIBRISPEECH_DIR]
"""

import statistics
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from recipes.methods.tune import OUTPUT, winners
from recipes.runs_table import rounded
from vinn_cli.commands.arguments import StoredRun
from vinn_cli.experiments.assessment import assess
from vinn_cli.reporting.presentation import error_texts
from vinn_cli.reporting.printing import print_records
from vinn_cli.reporting.statistics import paired_interval, seed_interval
from vinn_cli.reporting.table import Column, Table
from vinn_cli.resolving.overrides import resolve
from vinn_cli.runs.folder import HISTORY, RunFolder
from vinn_cli.spreadsheet import table_text
from vinn_cli.sweeps.jobs import Job
from vinn_cli.sweeps.launching import Launcher
from vinn_cli.sweeps.watching import Watch

RUNS_DIR = "results/runs/methods"
SEEDS = {"prompts": (0, 1, 2), "an4": (0, 1, 2), "minilibri": (0,)}
DRAWS = 16
BASELINE = "Maximum likelihood"
DRAWN = ("error", "nll", "ece", "confidence_correlation")
COLUMNS = [
    Column("method", "Method"),
    Column("valid_error", "Valid", ".1f"),
    Column("error_text", "Error", ""),
    Column("difference_text", "Against ML", ""),
    Column("nll", "nll", ".2f"),
    Column("ece", "ece", ".3f"),
    Column("drawn_error", "Draws: error", ".1f"),
    Column("drawn_nll", "Draws: nll", ".2f"),
    Column("drawn_ece", "Draws: ece", ".3f"),
    Column("drawn_confidence_correlation", "Draws: Spearman", ".2f"),
    Column("seconds", "Seconds", ".0f"),
]
NOTE = (
    "Test figures, but for Valid; means over seeds. ±: the 95% interval of that mean. "
    "Against ML: the difference from maximum likelihood, with a 95% paired bootstrap interval "
    "over test utterances. "
    f"Draws: {DRAWS} draws of the weights in place of their mean. Spearman: utterances' "
    "confidences against their error rates. Seconds: all of a run's updates, on one thread."
)


class Scored(NamedTuple):
    figures: dict[str, Any]
    errors: np.ndarray  # of each test utterance, under the mean weights
    labels: np.ndarray


def trained(corpus: str, root: str | None) -> Iterator[tuple[str, RunFolder]]:
    common = {"data": corpus, "runs_dir": RUNS_DIR} | ({"data.root": root} if root else {})
    wanted = [
        (method, values | common | {"seed": seed})
        for method, values in winners().items()
        for seed in SEEDS[corpus]
    ]
    jobs = [
        Job(f"{method}, {corpus}, seed {values['seed']}", resolve(values), tuple(values), "")
        for method, values in wanted
    ]
    outcomes = Launcher(["hydra/launcher=joblib"]).launch(jobs, Watch(len(jobs)))
    for (method, _), outcome in zip(wanted, outcomes, strict=True):
        if outcome.result is None:
            raise SystemExit(outcome.text)
        yield method, RunFolder(Path(outcome.text))


def scored(method: str, folder: RunFolder) -> Scored:
    result = folder.finished_result()
    with StoredRun(
        folder, result.corpus_digest, folder.read_settings(), trusted=False
    ).loaded() as recogniser:
        plain = assess(recogniser, result.corpus_digest, "test", None)
        figures = {"method": method} | {
            name: getattr(result, name)
            for name in ("corpus", "seed", "id", "epochs", "epochs_run", "valid_error")
        }
        # The result's own time would count compiling against whichever method ran first.
        figures["seconds"] = sum(map(float, folder.read_columns(HISTORY)["train_seconds"]))
        figures |= {name: plain.figures[name] for name in ("error", "nll", "ece")}
        if result.posterior != "delta":
            drawn = assess(recogniser, result.corpus_digest, "test", DRAWS)
            figures |= {f"drawn_{name}": drawn.figures[name] for name in DRAWN}
    errors, labels = ([row[name] for row in plain.utterances] for name in ("errors", "labels"))
    return Scored(figures, np.array(errors), np.array(labels))


def summary(runs: list[Scored], baseline: list[Scored]) -> dict[str, Any]:
    first = runs[0].figures
    line = {
        name: statistics.mean(run.figures[name] for run in runs) if isinstance(own, float) else own
        for name, own in first.items()
    }
    line |= dict.fromkeys(["error_low", "difference", "interval_over"])
    if len(runs) > 1:
        deviation = statistics.stdev(run.figures["error"] for run in runs)
        line["error_low"], _ = seed_interval(line["error"], deviation, len(runs))
    if first["method"] != BASELINE:
        ours, theirs = (np.mean([run.errors for run in own], axis=0) for own in (runs, baseline))
        labels = runs[0].labels
        line["difference"] = 100 * (ours - theirs).sum() / labels.sum()
        line["interval_low"], line["interval_high"] = paired_interval(ours - theirs, labels)
        line["interval_over"] = "utterances"
    return line | error_texts(line)


def table(corpus: str, runs: list[Scored]) -> Table:
    by_method: dict[str, list[Scored]] = {}
    for run in runs:
        by_method.setdefault(run.figures["method"], []).append(run)
    lines = [summary(own, by_method[BASELINE]) for own in by_method.values()]
    seeds = ", ".join(map(str, SEEDS[corpus]))
    return Table(f"{corpus}, lstm, protocol quick, seed {seeds}.", COLUMNS, lines, NOTE)


def main(an4: str, librispeech: str | None = None) -> None:
    roots = {"prompts": None, "an4": an4, "minilibri": librispeech}
    folders = {corpus: list(trained(corpus, root)) for corpus, root in roots.items()}
    for corpus, own in folders.items():
        runs = [scored(method, folder) for method, folder in own]
        rows = [rounded(run.figures, 4) for run in runs]
        OUTPUT.with_name(f"{corpus}.csv").write_text(table_text(rows, ","))
        with OUTPUT.with_name(f"{corpus}.md").open("w") as file, redirect_stdout(file):
            print_records([table(corpus, runs)], "markdown")


if __name__ == "__main__":
    main(*sys.argv[1:])
