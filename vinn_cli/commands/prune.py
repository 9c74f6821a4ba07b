"""Prune a finished run at several thresholds, beside a magnitude baseline. The run is not changed.

With a Gauss posterior, a threshold removes the weights whose abs(mu/sigma) is below it. With spike
and slab, it removes the groups whose spike probability is above it. Otherwise, it removes the
weights whose abs(w) is below it.

examples:
  vinn prune RUN
  vinn prune RUN --thresholds 0.83 --retrain --save DIR
"""

import argparse
import logging
from pathlib import Path

from vinn_cli.commands.arguments import (
    add_force,
    add_format,
    add_overrides,
    add_plots,
    add_run,
    gallery_for,
    number,
    open_run,
)
from vinn_cli.reporting.printing import print_records
from vinn_cli.reporting.table import Column, Table
from vinn_cli.runs.folder import RunFolder
from vinn_cli.runs.vinn_file import folder_for
from vinn_cli.utils.errors import UserError
from vinn_cli.utils.files import absolute, is_leftover

log = logging.getLogger(__name__)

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
_amount = number(float, 0)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    add_overrides(parser, "the corpus's new location, if it has moved")
    parser.add_argument(
        "--thresholds",
        type=lambda text: [_amount(x) for x in text.split(",")],
        metavar="A,B,C",
        help="the thresholds to try (default: those that suit the posterior)",
    )
    parser.add_argument(
        "--retrain", action="store_true", help="train again, with the removed weights held at zero"
    )
    parser.add_argument(
        "--tolerance",
        type=_amount,
        default=0.5,
        metavar="POINTS",
        help="how far the chosen threshold may raise the validation error (default: %(default)s)",
    )
    parser.add_argument(
        "--save", metavar="DIR", help="save the only threshold, or the chosen one, as a new run"
    )
    add_format(parser)
    add_plots(parser, "the error against the weights left")
    add_force(parser, "a figure of another run, or one that has been changed")


def _check_destination(path: Path, source: RunFolder, several: bool) -> None:
    if path.exists() and (not path.is_dir() or not all(map(is_leftover, path.iterdir()))):
        raise UserError(f"--save needs a new or empty folder, and {path} is not one")
    if path.is_relative_to(source.path):
        raise UserError("--save needs a folder outside the original run")
    if several and source.read_result().valid_error is None:
        raise UserError("this run has no validation set to choose on: give --save one threshold")


def run(arguments: argparse.Namespace) -> None:
    stored = open_run(arguments, arguments.overrides)
    folder = folder_for("pruning", stored.source)
    result = folder.read_result()
    if arguments.save:
        several = len(arguments.thresholds or []) != 1
        _check_destination(absolute(arguments.save), folder, several)

    from vinn_cli.experiments.pruning import Pruning

    with stored.loaded() as loaded:
        learner = loaded.learner_for("pruning")
        rule = learner.posterior.pruning_rule()
        thresholds = [float(threshold) for threshold in arguments.thresholds or rule.thresholds]
        if max(thresholds) > rule.most:
            raise UserError("spike-and-slab thresholds are probabilities, from 0 to 1")
        pruning = Pruning(learner, folder)
        candidates = []
        for threshold in thresholds:
            log.info("Scoring threshold %g", threshold)
            candidates.append(pruning.at(threshold, arguments.retrain))
        chosen = pruning.choose(candidates, arguments.tolerance)
        records = [one.record() | {"chosen": one is chosen} for one in candidates]
        columns = _COLUMNS + _RETRAINED_COLUMNS if arguments.retrain else _COLUMNS
        choice = f"Chosen on validation data: {chosen.threshold:g}." if chosen else ""
        name = folder.path.name
        caption = f"{name}: phone error, %, after removing {rule.removes} the threshold."
        print_records([Table(caption, columns, records, choice)], arguments.format)
        if arguments.plots:
            from vinn_cli.reporting.figures import diagnostics

            with gallery_for(arguments, result.id) as gallery:
                title = f"{result.corpus}, {result.model}"
                gallery.save("pruning", title, diagnostics.pruning(records))
        if arguments.save:
            saved = candidates[0] if len(candidates) == 1 else chosen
            if saved is None:
                raise UserError("nothing saved: each threshold costs more than --tolerance allows")
            pruning.save(saved, RunFolder(absolute(arguments.save)))
            log.info("Saved threshold %g in %s", saved.threshold, arguments.save)
