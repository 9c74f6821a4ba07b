"""Publish the finished runs of results/runs/NAME in results/NAME, and write that folder's reports.

Usage: python -m recipes.publish NAME [data.root=DIR] [--no-figures] [--no-models]

Each run's record is copied without its weights. The reports cover every record in results/NAME,
so without results/runs/NAME they are only written again from the records that are there.

On minilibri, the first seed of adaptive weight noise also gives the pruning tables and the packaged
models. Those steps read the corpus, and data.root says where it is.
"""

import argparse
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from recipes.uncertainty.score import BY_THE_MEAN
from recipes.uncertainty.score import SCORINGS as SPEECH
from vinn_cli.reporting.loading import Run, load_runs
from vinn_cli.runs.folder import (
    CONFIG,
    HISTORY,
    MODEL,
    RESULT,
    SCORINGS,
    SEEN_AUDIO,
    TEST,
    RunFolder,
)
from vinn_cli.runs.packaged import MODELS
from vinn_cli.utils.files import write_output
from vinn_cli.utils.spreadsheet import table_text

RESULTS = Path("results")
RUNS = RESULTS / "runs"
PAPER, MODERN, WHISPER = "minilibri-paper", "minilibri-modern", "minilibri-whisper"
UNCERTAINTY = ("uncertainty-fbank", "uncertainty-whisper")
LIKELIHOOD, NOISE = "maximum_likelihood", "adaptive_weight_noise"

RECORD = (RESULT, HISTORY, TEST, CONFIG)
# The rows whose first seed is published with its weights.
WITH_WEIGHTS = {PAPER: (LIKELIHOOD, NOISE), MODERN: (NOISE,)}
# The scorings of recipes/shift/score.py, in the order of the report's columns.
SHIFT_COLUMNS = "clean,test_clean,noise20,noise10,noise0,room,telephone"
RUN_COLUMNS = (
    *("corpus", "row", "posterior", "prior", "seed", "id", "complexity_weight", "valid_error"),
    *("error", "epochs", "epochs_run", "stop_reason", "error_nats", "complexity_nats", "ratio"),
)


def output_of(module: str, *arguments: str | Path) -> bytes:
    """Run a module as a program, and return what it prints. Its failure ends this program."""
    done = subprocess.run([sys.executable, "-m", module, *arguments], stdout=subprocess.PIPE)
    if done.returncode:
        raise SystemExit(done.returncode)
    return done.stdout


def finished_runs(runs_dir: Path) -> list[Run]:
    """Return the finished runs directly inside a folder, which need not exist."""
    folders = [RunFolder(file.parent) for file in sorted(runs_dir.glob(f"*/{RESULT}"))]
    runs = [Run(folder, folder.read_result()) for folder in folders]
    return [run for run in runs if run.result.status == "finished"]


def portable_config(text: str, runs_dir: Path) -> str:
    """Return a run's config.yaml without the folders of the machine that trained it."""
    # With no root, minilibri is downloaded on whichever machine opens the run.
    text = re.sub(r"(?m)^(  name: minilibri\n(?:  .*\n)*?  root: ).*", r"\1null", text)
    text = re.sub(r"(?m)^  root: /.*", "  root: DIR", text)
    return re.sub(r"(?m)^runs_dir: .*", f"runs_dir: {runs_dir.as_posix()}", text)


def copy_files(source: Path, names: Sequence[str], target: Path) -> None:
    for name in names:
        write_output(target / name, (source / name).read_bytes())


def copy_record(run: Path, record: Path) -> None:
    copy_files(run, RECORD, record)
    config = (run / CONFIG).read_text(encoding="utf-8")
    write_output(record / CONFIG, portable_config(config, run.parent))
    shutil.rmtree(record / SCORINGS, ignore_errors=True)
    scorings = [file.name for file in (run / SCORINGS).glob("*.json")]
    if RunFolder(run).read_result().seed:  # the first seed's copy of an ensemble's is enough
        scorings = [name for name in scorings if "@" not in name]
    copy_files(run / SCORINGS, scorings, record / SCORINGS)


def figure_flags(output: Path, with_figures: bool) -> list[str]:
    return ["--plots", str(output), "--force"] if with_figures else []


def publish_model(run: Run, output: Path, overrides: list[str], with_figures: bool) -> None:
    """Publish whatever needs this run's weights: a copy, a packaged model or a pruning table."""
    name, row, source = output.name, run.result.row, run.folder.path
    record = output / source.name
    if row in WITH_WEIGHTS.get(name, ()):
        copy_files(source, [MODEL], record)
    if row != NOISE:
        return
    if name == WHISPER:
        copy_files(record, RECORD, MODELS["english"])
        copy_files(source, [MODEL, SEEN_AUDIO], MODELS["english"])
    if name == MODERN:
        packaged = MODELS["english-small"]
        output_of("vinn_cli", "export", record, *overrides, "--output", packaged, "--force")
    if name in (PAPER, MODERN):
        flags = ["--format", "markdown", *figure_flags(output, with_figures and name == PAPER)]
        table = output_of("vinn_cli", "prune", source, *overrides, *flags)
        write_output(output / "pruning.md", table)


def overfitting(run: Run) -> float | None:
    """Return how far the last validation loss lies above the lowest, in percent."""
    losses = [float(cell) for cell in run.folder.read_columns(HISTORY)["valid_loss"] if cell]
    return 100 * (losses[-1] / min(losses) - 1) if losses else None


def rounded(values: dict[str, Any], digits: int) -> dict[str, Any]:
    return {key: round(x, digits) if isinstance(x, float) else x for key, x in values.items()}


def runs_table(output: Path) -> str:
    """Return a CSV table with a line for each record."""
    lines = []
    for run in load_runs(output):
        values = {name: getattr(run.result, name) for name in RUN_COLUMNS}
        lines.append(rounded(values | {"overfitting": overfitting(run)}, 3))
    return table_text(lines, ",")


def report(output: Path, *flags: str, form: str = "markdown") -> bytes:
    return output_of("vinn_cli", "report", output, *flags, "--format", form)


def write_reports(output: Path, with_figures: bool) -> None:
    name, figures = output.name, figure_flags(output, with_figures)
    if name in UNCERTAINTY:
        write_uncertainty_reports(output, figures)
        return
    # The paper's figures are left out where the protocol is far from the paper's.
    is_modern = name.endswith(("-modern", "-whisper"))
    flags = ["--against", LIKELIHOOD, "--no-paper"] if is_modern else []
    write_output(output / "runs.csv", runs_table(output))
    write_output(output / "table.json", report(output, *flags, form="json"))
    write_output(output / "table.md", report(output, *flags, *figures))
    if name == PAPER:
        write_output(output / "gaps.md", report(output, "--against", NOISE, "--no-paper"))
    if name in (MODERN, WHISPER) and any(output.glob(f"*/{SCORINGS}/*.json")):
        write_shift_reports(output, figures)


def write_shift_reports(output: Path, figures: list[str]) -> None:
    flags = ["--against", LIKELIHOOD, "--scored", SHIFT_COLUMNS]
    tables = [report(output, *flags, "--metric", metric) for metric in ("error", "nll", "ece")]
    write_output(output / "shift.md", b"".join(table + b"\n" for table in tables))
    write_output(output / "draws.csv", output_of("recipes.shift.draws", output))
    if figures:
        report(output, *flags, *figures)


def write_uncertainty_reports(output: Path, figures: list[str]) -> None:
    def flags(against: str = "later/temperature", suffix: str = "") -> list[str]:
        scored = ",".join(name + suffix for name in SPEECH)
        return ["--against", against, "--scored", scored, "--metric", "error,nll,ece,aurc,auroc"]

    write_output(output / "table.md", report(output, *flags(), *figures))
    write_output(output / "table.json", report(output, *flags(), form="json"))
    write_output(output / "gaps.md", report(output, *flags(against=NOISE)))
    write_output(output / "mean-weights.md", report(output, *flags(suffix=BY_THE_MEAN)))
    write_output(output / "draws.csv", output_of("recipes.uncertainty.draws", output))


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("name", metavar="NAME", help="a folder of results/runs or of results")
    parser.add_argument("overrides", nargs="*", metavar="key=value", default=[])
    parser.add_argument("--no-figures", action="store_true", help="leave the figures as they are")
    parser.add_argument(
        "--no-models",
        action="store_true",
        help="leave the weights, the packaged models and the pruning tables as they are",
    )
    arguments = parser.parse_intermixed_args(words)
    runs_dir, output = RUNS / arguments.name, RESULTS / arguments.name
    runs, with_figures = finished_runs(runs_dir), not arguments.no_figures
    if not runs and not finished_runs(output):
        raise SystemExit(f"there is no finished run in {runs_dir}, and no record in {output}")
    for run in runs:
        copy_record(run.folder.path, output / run.folder.path.name)
    write_reports(output, with_figures)
    for run in runs:
        if run.result.seed == 0 and not arguments.no_models:
            publish_model(run, output, arguments.overrides, with_figures)


if __name__ == "__main__":
    main()
