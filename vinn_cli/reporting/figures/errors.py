"""Figures of the test errors."""

import logging
from collections import Counter
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from vinn_cli.decoding.error_rate import edits
from vinn_cli.reporting.comparison import Comparison, Line
from vinn_cli.reporting.figures.style import FIRST, GUIDE, single, wrapped
from vinn_cli.reporting.notes import baseline_name
from vinn_cli.reporting.paper import BASELINE, ROWS
from vinn_cli.reporting.summary import Record, records_of
from vinn_cli.runs.folder import TEST
from vinn_cli.utils.errors import UserError
from vinn_cli.utils.spreadsheet import as_typed

log = logging.getLogger(__name__)

_CONFUSIONS = 15
_LEAST_REACH = 10  # a row within this many points of the median is always on the scale

Point = tuple[float, float, float]  # a value, and its interval's ends


def differences(comparison: Comparison, lines: list[Line]) -> Figure:
    """Draw the differences from the baseline with their intervals, or else the errors."""
    by_line = dict(zip(comparison.lines, records_of(comparison), strict=True))
    records = [by_line[line] for line in lines]
    is_relative = any(record["difference"] is not None for record in records)
    points = [_point(by_line[line], line in comparison.baselines, is_relative) for line in lines]
    papers = [_papers_figure(record, comparison, is_relative) for record in records]
    labels = [wrapped(line.name, 22) for line in lines]
    height = 0.11 * max(label.count("\n") + 1.7 for label in labels) * len(lines)
    figure, axes = single(height + 1.5)
    left, right = _limits(
        [point for point in points if point] + [(x, x, x) for x in papers if x is not None]
    )
    for place, (point, paper) in enumerate(zip(points, papers, strict=True)):
        if point:
            # The usual cap overhangs the end, so an interval near zero would seem to cross it.
            axes.plot(point[1:], [place, place], solid_capstyle="butt", **FIRST)
            _mark(axes, point[0], place, (left, right), FIRST["color"], filled=True)
        if paper is not None:
            _mark(axes, paper, place + 0.3, (left, right), "#666666", filled=False)
    axes.set_yticks(range(len(lines)), labels)
    axes.set(xlim=(left, right), ylim=(len(lines) - 0.3, -0.6), xlabel="Test phone error, %")
    if is_relative:
        axes.axvline(0, **GUIDE)
        axes.set_xlabel(wrapped(f"Points of test error above {baseline_name(comparison)}", 32))
        errors = axes.secondary_yaxis("right")
        errors.set_yticks(range(len(lines)), [f"{record['error']:.1f}%" for record in records])
        errors.tick_params(length=0)
    overs = sorted({record["interval_over"] for record in records} - {None})
    has_bars = any(point[1] < point[2] for point in points if point)
    meaning = "Filled: these runs"
    if has_bars:
        meaning += f", with 95% intervals over {', or '.join(overs) or 'seeds'}"
    if any(paper is not None for paper in papers):
        meaning += ". Hollow: Graves (2011), on TIMIT"
    figure.supxlabel(wrapped(f"{meaning}.", 60))
    return figure


def _point(record: Record, is_baseline: bool, is_relative: bool) -> Point | None:
    keys = (
        ("difference", "interval_low", "interval_high")
        if is_relative
        else ("error", "error_low", "error_high")
    )
    value, low, high = (record[key] for key in keys)
    if value is None:
        return (0, 0, 0) if is_baseline and record["variant"] is None else None
    return (value, value, value) if low is None else (value, low, high)


def _papers_figure(record: Record, comparison: Comparison, is_relative: bool) -> float | None:
    error, baseline = record.get("paper_error"), ROWS.get(comparison.against or BASELINE)
    if error is None or not is_relative:
        return error
    return error - baseline.error if baseline and record["difference"] is not None else None


def _limits(points: list[Point]) -> tuple[float, float]:
    """Return the axis limits. An outlier is left off the scale, or it would flatten the rest."""
    values, lows, highs = np.array(points).T
    middle = np.quantile(values, 0.5, method="lower")
    reach = max(_LEAST_REACH, 4 * float(np.quantile(np.abs(values - middle), 0.5, method="lower")))
    is_near = np.abs(values - middle) <= reach
    left, right = lows[is_near].min(), highs[is_near].max()
    margin = 0.12 * (right - left) or 1
    return left - margin, right + margin


def _mark(
    axes: Axes, value: float, place: float, limits: tuple[float, float], colour: str, filled: bool
) -> None:
    """Draw a value. One that is off the scale becomes an arrow at the edge, with its number."""
    shown = float(np.clip(value, *limits))
    marker = "o" if shown == value else ">" if value > shown else "<"
    face = colour if filled else "white"
    axes.plot(
        shown, place, marker, color=colour, markerfacecolor=face, markeredgewidth=0.6, clip_on=False
    )
    if shown != value:
        offset, side = ((-3, 0), "right") if value > shown else ((3, 0), "left")
        style: dict[str, Any] = {"ha": side, "va": "center", "fontsize": 5.5, "color": colour}
        axes.annotate(f"{value:.1f}", (shown, place), offset, textcoords="offset points", **style)


def confusions(line: Line) -> Figure | None:
    counts: Counter[tuple[str, str]] = Counter()
    try:
        for run in line.finished:
            columns = run.folder.read_columns(TEST)
            for texts in zip(columns["reference"], columns["hypothesis"], strict=True):
                reference, hypothesis = (as_typed(text).split() for text in texts)
                swaps = (edit for edit in edits(reference, hypothesis) if edit.tag == "replace")
                counts.update(
                    (reference[edit.src_pos], hypothesis[edit.dest_pos]) for edit in swaps
                )
    except (UserError, KeyError) as error:
        log.warning("no confusions for %s: %s", line.name, error)
        return None
    if not (commonest := counts.most_common(_CONFUSIONS)):
        return None
    figure, axes = single(0.13 * len(commonest) + 1.2)
    places = range(len(commonest))
    axes.barh(places, [count / len(line.finished) for _, count in commonest], **FIRST)
    axes.set_yticks(
        places,
        [wrapped(f"{reference} → {hypothesis}", 24) for (reference, hypothesis), _ in commonest],
    )
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.invert_yaxis()
    axes.set(
        title=wrapped(line.name, 40),
        xlabel="Substitutions in the test set",
        ylabel="Reference → hypothesis",
    )
    return figure
