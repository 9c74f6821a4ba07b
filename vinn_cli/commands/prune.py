"""Prune a finished run at several thresholds, beside a magnitude baseline. The run is not changed.

A threshold removes: for a Gauss posterior, weights whose abs(mu/sigma) is below it; for spike and
slab, groups whose spike probability is above it; for a delta, weights whose abs(w) is below it.

examples:
  vinn prune RUN
  vinn prune RUN --thresholds 0.83 --retrain --save DIR
"""

import argparse
import logging
import math
from pathlib import Path

from vinn_cli.commands.arguments import add_format, add_overrides, add_run, open_run
from vinn_cli.commands.overrides import absolute
from vinn_cli.errors import UserError
from vinn_cli.reporting.tables import Column, Table, print_records
from vinn_cli.runs.folder import RunFolder

log = logging.getLogger(__name__)

_RULES = {
    "gauss": ("abs(mu/sigma) below", [0, 0.1, 0.2, 0.5, 0.83, 1, 1.25, 1.5, 2]),
    "spike_slab": ("spike probability above", [1, 0.99, 0.9, 0.5, 0.1, 0.01]),
    "delta": ("abs(w) below", [0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3]),
}
_COLUMNS = [
    Column("threshold", "Threshold", "g"),
    Column("weights", "Weights", "d"),
    Column("share", "Share", ".1%"),
    Column("valid_error", "Valid", ".1f"),
    Column("error", "Test", ".1f"),
    Column("magnitude_valid_error", "By magnitude: valid", ".1f"),
    Column("magnitude_error", "By magnitude: test", ".1f"),
]
_RETRAINED_COLUMNS = [
    Column("retrained_valid_error", "Retrained: valid", ".1f"),
    Column("retrained_error", "Retrained: test", ".1f"),
    Column("retrained_epochs", "Retrained: epochs", "d"),
]


def _amount(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number, zero or more, not {text!r}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    add_overrides(parser, "the corpus's new place, if it has moved")
    parser.add_argument(
        "--thresholds", type=lambda text: [_amount(x) for x in text.split(",")], metavar="A,B,C"
    )
    parser.add_argument(
        "--retrain", action="store_true", help="train again, the removed held at zero"
    )
    parser.add_argument(
        "--tolerance",
        type=_amount,
        default=0.5,
        metavar="POINTS",
        help="the validation error that the chosen threshold may cost (default: %(default)s)",
    )
    parser.add_argument(
        "--save", metavar="DIR", help="save the only threshold, or the chosen one, as a new run"
    )
    add_format(parser)


def _check_destination(path: Path, source: Path, thresholds: int, has_valid: bool) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise UserError(f"--save needs a new or empty folder, and {path} is not one")
    if path.is_relative_to(source):
        raise UserError("--save needs a folder outside the original run")
    if thresholds > 1 and not has_valid:
        raise UserError("this run has no validation set to choose on: give --save one threshold")


def run(arguments: argparse.Namespace) -> None:
    folder, result, settings = open_run(arguments.run, arguments.overrides)
    rule, thresholds = _RULES[settings.posterior.name]
    thresholds = [float(threshold) for threshold in arguments.thresholds or thresholds]
    if settings.posterior.name == "spike_slab" and max(thresholds) > 1:
        raise UserError("spike-and-slab thresholds are probabilities, from 0 to 1")
    unpruned_error = result["valid_error"]
    if arguments.save:
        has_valid = unpruned_error is not None
        _check_destination(absolute(arguments.save), folder.path, len(thresholds), has_valid)

    from vinn_cli.experiments.pruned_run import save_pruned
    from vinn_cli.experiments.pruning import choose, prune
    from vinn_cli.recognition.recogniser import Recogniser
    from vinn_cli.recognition.runtime import computing
    from vinn_cli.speech.prepared import prepare
    from vinn_cli.training.dataset import build_dataset

    with computing(settings.trainer.threads):
        corpus = prepare(settings.data, settings.features)
        if corpus.digest != result["corpus_digest"]:
            raise UserError("this is not the corpus that the run was trained on, or it has changed")
        recogniser = Recogniser.load(folder, settings)
        dataset = build_dataset(recogniser, corpus)
        candidates = [prune(recogniser, dataset, value, arguments.retrain) for value in thresholds]
        chosen = (
            None
            if unpruned_error is None
            else choose(candidates, unpruned_error, arguments.tolerance)
        )
        records = [candidate.line | {"chosen": candidate is chosen} for candidate in candidates]
        columns = _COLUMNS + _RETRAINED_COLUMNS * arguments.retrain
        choice = f"Chosen on validation data: {chosen.line['threshold']:g}." if chosen else ""
        caption = f"{folder.path.name}: phone error, %, after removing {rule} the threshold."
        print_records([Table(caption, columns, records, choice)], arguments.format)
        if arguments.save:
            saved = candidates[0] if len(candidates) == 1 else chosen
            if saved is None:
                raise UserError("nothing saved: each threshold costs more than --tolerance allows")
            save_pruned(saved, dataset, result, RunFolder(absolute(arguments.save)))
            log.info("Saved threshold %g in %s", saved.line["threshold"], arguments.save)
