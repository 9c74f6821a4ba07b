"""Figures of the course of training."""

import logging
import math

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from vinn_cli.reporting.comparison import Line
from vinn_cli.reporting.figures.style import FIRST, GREY, SECOND, panels
from vinn_cli.reporting.loading import Run
from vinn_cli.runs.folder import HISTORY
from vinn_cli.utils.errors import UserError

log = logging.getLogger(__name__)


Histories = dict[Line, list[pd.DataFrame]]


def read_histories(lines: list[Line]) -> Histories:
    read = {line: [_read(run) for run in line.finished] for line in lines}
    histories = {line: [run for run in runs if len(run)] for line, runs in read.items()}
    return {line: runs for line, runs in histories.items() if runs}


def _read(run: Run) -> pd.DataFrame:
    """Read a run's history, and add `train` and `valid` as losses per phone, on one scale."""
    try:
        cells = pd.DataFrame(run.folder.read_columns(HISTORY))
        history = cells[["epoch", "error_nats", "valid_loss", "complexity_nats"]].apply(
            pd.to_numeric
        )
    except (UserError, ValueError, KeyError) as problem:
        if not run.result.pruned_from:
            log.warning("no curve for %s: %s", run.folder.path, problem)
        return pd.DataFrame()
    history["train"] = history["error_nats"] / run.result.train_labels
    history["valid"] = history["valid_loss"] / max(1, run.result.valid_labels)
    return history


def curves(histories: Histories) -> Figure | None:
    if not histories:
        return None
    figure, grid = panels([line.name for line in histories], sharey=True)
    for axes, runs in zip(grid, histories.values(), strict=True):
        for run in runs:
            axes.plot(run.epoch, run.train, **FIRST)
            axes.plot(run.epoch, run.valid, **SECOND)
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    grid[0].set_ylim(0, min(4.0, grid[0].get_ylim()[1]))
    grid[0].legend(grid[0].lines[:2], ["training", "validation"])
    has_several_seeds = any(len(runs) > 1 for runs in histories.values())
    figure.supxlabel("Epoch; a curve for each seed" if has_several_seeds else "Epoch")
    figure.supylabel("CTC loss, nats a phone")
    return figure


def description_length(histories: Histories) -> Figure | None:
    coded = {line: runs for line, runs in histories.items() if line.means.get("ratio") is not None}
    if not coded:
        return None
    figure, grid = panels([line.name for line in coded], sharey=True)
    last_epoch = max(len(run.epoch) for runs in coded.values() for run in runs)
    for axes, runs in zip(grid, coded.values(), strict=True):
        for run in runs:
            x, y = np.array([run.complexity_nats, run.error_nats]) / (1000 * math.log(2))
            axes.plot(x, y, color=GREY, linewidth=0.5, zorder=1)
            dots = axes.scatter(x, y, s=4, c=run.epoch, vmin=1, vmax=max(2, last_epoch))
        axes.xaxis.set_major_locator(MaxNLocator(3))
    figure.colorbar(dots, ax=grid, label="Epoch", ticks=MaxNLocator(4, integer=True))
    figure.supxlabel("$L^C$, unweighted, kilobits", parse_math=True)
    figure.supylabel("$L^E$, kilobits", parse_math=True)
    return figure
