"""Figures of the epochs."""

import logging
import math
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from vinn_cli.errors import UserError
from vinn_cli.reporting.comparison import Line
from vinn_cli.reporting.figures.style import FIRST, GREY, SECOND, panels
from vinn_cli.reporting.loading import Run
from vinn_cli.runs.folder import HISTORY

log = logging.getLogger(__name__)


class Curves(NamedTuple):
    epoch: np.ndarray
    train: np.ndarray  # these two are for each phone, so that they share a scale
    valid: np.ndarray
    error_nats: np.ndarray
    complexity_nats: np.ndarray


Histories = dict[Line, list[Curves]]


def read_histories(lines: list[Line]) -> Histories:
    histories = {line: [own for run in line.finished if (own := _read(run))] for line in lines}
    return {line: own for line, own in histories.items() if own}


def _read(run: Run) -> Curves | None:
    try:
        columns = run.folder.read_columns(HISTORY)
        epoch, error, valid, complexity = (
            np.array([cell or "nan" for cell in columns[name]], float)
            for name in ("epoch", "error_nats", "valid_loss", "complexity_nats")
        )
    except (UserError, ValueError, KeyError) as problem:
        if not run.result.pruned_from:
            log.warning("no curve for %s: %s", run.folder.path, problem)
        return None
    train, valid = error / run.result.train_labels, valid / max(1, run.result.valid_labels)
    return Curves(epoch, train, valid, error, complexity)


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
    figure.supxlabel(
        "Epoch" + "; a curve for each seed" * any(len(r) > 1 for r in histories.values())
    )
    figure.supylabel("CTC loss, nats a phone")
    return figure


def description_length(histories: Histories) -> Figure | None:
    coded = {line: runs for line, runs in histories.items() if line.mean("ratio") is not None}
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
