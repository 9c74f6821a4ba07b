"""Figures of a metric against a number that was swept, such as the complexity weight."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vinn_cli.reporting.comparison import Line
from vinn_cli.reporting.figures.style import WIDTH, add_legend, line_styles, wrapped
from vinn_cli.reporting.naming import value_text

_MOST_TICKS = 7
_LEAST_RANGE_FOR_LOG = 10  # the largest value over the smallest
_DODGE = 0.012  # between two curves' points, as a share of the axis, so that no bar hides another


class Point(NamedTuple):
    """A line's figures. Each is a value and its interval's ends, which may be None."""

    line: Line
    ensemble: int | None
    figures: Mapping[str, tuple[float | None, float | None, float | None]]  # by the axis's label


Curves = dict[str, dict[float, Point]]  # each curve's points, by the swept value


def against_swept(points: Sequence[Point], meaning: str) -> Iterator[tuple[str, Figure]]:
    """Yield each numeric setting in which lines of one method differ alone, with its figure."""
    for key in sorted({key for point in points for key in point.line.chosen} - {"repeat"}):
        if curves := _curves(points, key):
            yield key, _figure(key, curves, meaning)


def _curves(points: Sequence[Point], key: str) -> Curves:
    curves: Curves = defaultdict(dict)
    for point in points:
        line, value = point.line, point.line.settings.get(key)
        if (key, value) == ("trainer.complexity_weight", "auto"):
            value = line.example.complexity_weight
        if isinstance(value, int | float) and not isinstance(value, bool):
            rest = " ".join(f"{other}={x}" for other, x in line.chosen.items() if other != key)
            name = f"{line.method.name} ({rest})" if rest else line.method.name
            name += f", ensemble of {point.ensemble}" if point.ensemble else ""
            curves[name].setdefault(value, point)
    return {name: dict(sorted(curve.items())) for name, curve in curves.items() if len(curve) > 1}


def _figure(key: str, curves: Curves, meaning: str) -> Figure:
    points = [point for curve in curves.values() for point in curve.values()]
    labels = list(points[0].figures)
    figure = Figure((WIDTH, 1.6 + 1.15 * len(labels)), layout="constrained")
    panels = figure.subplots(len(labels), sharex=True, squeeze=False)[:, 0]
    swept = sorted({value for curve in curves.values() for value in curve})
    is_log = swept[0] > 0 and swept[-1] / swept[0] >= _LEAST_RANGE_FOR_LOG
    styles = line_styles([curve[min(curve)].line for curve in curves.values()])
    for axes, label in zip(panels, labels, strict=True):
        axes.set(xscale="log" if is_log else "linear", ylabel=label)
        for place, (curve, style) in enumerate(zip(curves.values(), styles, strict=True)):
            shift, xs = _DODGE * (place - (len(curves) - 1) / 2), np.array(list(curve), float)
            xs = xs * (swept[-1] / swept[0]) ** shift if is_log else xs + np.ptp(swept) * shift
            values, lows, highs = np.array([p.figures[label] for p in curve.values()], float).T
            axes.plot(xs, values, **style)
            # No metric is negative, though a wide interval may reach below zero.
            axes.vlines(xs, lows.clip(min=0), highs, color=style["color"], linewidth=0.6)
    _label_swept(panels[-1], swept)
    has_bars = any(low is not None for point in points for _, low, _ in point.figures.values())
    panels[-1].set_xlabel(wrapped(key, 50) + (f"\n{wrapped(meaning, 56)}" if has_bars else ""))
    figure.align_ylabels()
    add_legend(figure, panels[0].get_lines(), list(curves))
    return figure


def _label_swept(axes: Axes, swept: list[float]) -> None:
    """Put a tick at each value that was run, if their labels have room."""
    places = axes.xaxis.get_transform().transform(swept)
    if len(swept) <= _MOST_TICKS and np.diff(places).min() > np.ptp(places) / (_MOST_TICKS + 1):
        axes.set_xticks(swept, [value_text(float(f"{value:.3g}")) for value in swept])
        axes.minorticks_off()
