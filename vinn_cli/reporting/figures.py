"""The report's figures."""

import logging
import math
import re
import textwrap
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vinn_cli.console import printable
from vinn_cli.reporting.comparison import Comparison, Line
from vinn_cli.reporting.paper import BASELINE
from vinn_cli.reporting.presentation import heading
from vinn_cli.runs.folder import HISTORY

log = logging.getLogger(__name__)

_OURS, _SECOND, _PAPER = "#0072b2", "#d55e00", "#777777"
_MOST_LINES = 40
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a dollar sign in a name is a dollar sign
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
}

Histories = list[tuple[Line, list[pd.DataFrame]]]


def draw_all(comparisons: list[Comparison], folder: Path) -> Iterator[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    stems: list[str] = []
    for comparison in comparisons:
        words = f"{comparison.corpus[:60]} {comparison.example.model} {comparison.example.protocol}"
        stems.append(re.sub(r"\W+", "-", words).strip("-"))
        stem = stems[-1] if stems.count(stems[-1]) == 1 else f"{stems[-1]}-{len(stems)}"
        lines = [line for line in comparison.lines if line.finished]
        if len(lines) > _MOST_LINES:
            log.warning("drawing %d of %d lines, variants last", _MOST_LINES, len(lines))
            lines = sorted(lines, key=lambda line: bool(line.variant))[:_MOST_LINES]
        histories = [(line, frames) for line in lines if (frames := _read_histories(line))]
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figures = {
                "errors": _errors(lines),
                "curves": _curves(histories),
                "description-length": _description_length(histories),
                "signal-to-noise": _signal_to_noise(lines),
            }
            for name, figure in figures.items():
                if figure:
                    figure.suptitle(printable(heading(comparison)), fontweight="bold")
                    figure.savefig(folder / f"{stem}-{name}.png", dpi=110)
                    yield folder / f"{stem}-{name}.png"


def _read_histories(line: Line) -> list[pd.DataFrame]:
    """With the losses for each phone, so that training and validation share a scale."""
    frames = []
    for run in line.finished:
        try:
            frame = pd.read_csv(run.path / HISTORY, dtype=float, index_col="epoch")
            frame["train"] = frame["error_nats"] / run.train_labels
            frame["valid"] = frame["valid_loss"] / max(1, run.valid_labels)
            frames.append(frame[["train", "valid", "valid_error", "error_nats", "complexity_nats"]])
        except (OSError, ValueError, KeyError) as error:
            if "pruning" not in run.settings:
                log.warning("no curve for %s: %s", run.path, error)
    return frames


def _label(line: Line, width: int = 36) -> str:
    record = line.record
    is_named = line.row or line.runs[0].posterior == "spike_slab"
    name = (
        record["name"]
        if is_named
        else f"{record['posterior']} / {record['prior']} {record['variant'] or ''}"
    )
    return textwrap.fill(printable(name), width)


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    columns = min(count, 4)
    rows = math.ceil(count / columns)
    figure = Figure((max(6, 3.1 * columns), 2.4 * rows + 0.9), layout="constrained")
    panels = list(figure.subplots(rows, columns, sharey=True, squeeze=False).flat)
    for spare in panels[count:]:
        spare.set_axis_off()
    return figure, panels[:count]


def _errors(lines: list[Line]) -> Figure | None:
    if not lines:
        return None
    figure = Figure((9.5, 0.36 * len(lines) + 1.5), layout="constrained")
    ours, paper = figure.subplots(1, 2, sharey=True)
    for place, line in enumerate(lines):
        record = line.record
        half = record["error"] - record["error_low"] if record["error_low"] is not None else 0
        ours.barh(place, record["error"], 0.7, xerr=half or None, color=_OURS)
        paper.barh(place, record["paper_error"] or 0, 0.7, color=_PAPER)
        for axes, value in ((ours, record["error"]), (paper, record["paper_error"])):
            if value is not None:
                style = {
                    "color": "white" if value else "black",
                    "va": "center",
                    "textcoords": "offset points",
                }
                axes.annotate(f"{value:.1f}", (0, place), (4, 0), **style)
                if line.row == BASELINE and not line.variant:
                    axes.axvline(value, color=_SECOND, linewidth=1, linestyle="--")
    ours.set_yticks(range(len(lines)), [_label(line, 44) for line in lines])
    ours.set_ylim(len(lines) - 0.4, -0.6)
    ours.set_xlim(
        0, min(max(ours.get_xlim()[1], 1), 1.3 * max(1, *(x.record["error"] for x in lines)))
    )
    ours.set_title("These runs (95% interval over seeds)")
    paper.set_title("The paper's, on TIMIT (Graves, 2011)")
    figure.supxlabel("Test phone error, %. Dashed: maximum likelihood", fontsize=9)
    return figure


def _curves(histories: Histories) -> Figure | None:
    if not histories:
        return None
    figure, panels = _panels(len(histories))
    for axes, (line, frames) in zip(panels, histories, strict=True):
        for frame in frames:
            axes.plot(frame["train"], color=_OURS, linewidth=1)
            axes.plot(frame["valid"], color=_SECOND, linewidth=1)
        axes.set_title(_label(line))
    panels[0].set_ylim(0, min(4.0, panels[0].get_ylim()[1]))
    names = ["training, sampled weights", "validation, mean weights"]
    panels[0].legend(panels[0].lines[:2], names)
    figure.supxlabel("Epoch; a curve for each seed")
    figure.supylabel("CTC loss, nats a phone")
    return figure


def _description_length(histories: Histories) -> Figure | None:
    coded = [(line, frames) for line, frames in histories if line.record["ratio"] is not None]
    if not coded:
        return None
    figure, panels = _panels(len(coded))
    last_epoch = max(len(frame) for _, frames in coded for frame in frames)
    for axes, (line, frames) in zip(panels, coded, strict=True):
        for frame in frames:
            x, y = frame[["complexity_nats", "error_nats"]].to_numpy().T / (1000 * math.log(2))
            axes.plot(x, y, color=_PAPER, linewidth=0.5, zorder=1)
            dots = axes.scatter(x, y, s=9, c=frame.index, vmin=1, vmax=max(2, last_epoch))
        axes.set_title(_label(line))
    figure.colorbar(dots, ax=panels, label="Epoch")
    figure.supxlabel("L^C, unweighted, kilobits")
    figure.supylabel("L^E, kilobits")
    return figure


def _signal_to_noise(lines: list[Line]) -> Figure | None:
    noisy = [
        (line, found)
        for line in lines
        if (found := [r.snr_histogram for r in line.finished if r.snr_histogram])
    ]
    if not noisy:
        return None
    figure, panels = _panels(len(noisy))
    for axes, (line, histograms) in zip(panels, noisy, strict=True):
        counts = np.sum([histogram.counts for histogram in histograms], axis=0)
        axes.stairs(
            100 * counts / max(1, counts.sum()), histograms[0].edges, fill=True, color=_OURS
        )
        axes.axvline(0.83, color=_SECOND, linewidth=1, linestyle="--")
        axes.set_title(_label(line))
    figure.supxlabel(
        "abs(mu/sigma); the last bin holds all above it. Dashed: the paper's safe threshold",
        fontsize=9,
    )
    figure.supylabel("Weights, %")
    return figure
