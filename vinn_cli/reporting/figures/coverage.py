"""The figure of risk against coverage: the error of the utterances that a model is surest of."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from vinn_cli.decoding.ranking import risk_coverage
from vinn_cli.reporting.figures.style import add_legend, line_styles, single
from vinn_cli.runs.scorings import Utterances

# The error of the few surest utterances is mostly chance, and would set the scale.
_COVERAGE = np.linspace(0.02, 1, 197)


class Curve(NamedTuple):
    name: str
    seeds: Sequence[Utterances]
    method: Hashable = None  # the same for single runs and for their ensemble


def risk_against_coverage(curves: Sequence[Curve]) -> Figure | None:
    """Draw each curve as the mean over its seeds."""
    if not curves:
        return None
    figure, axes = single(2.6)
    for curve, style in zip(curves, line_styles([one.method for one in curves]), strict=True):
        risks = np.mean([_risks(one) for one in curve.seeds], axis=0)
        axes.plot(100 * _COVERAGE, risks, markevery=(16, 36), **style)
    axes.set(
        xlabel="Utterances kept, surest first, %", ylabel="Their phone error, %", xlim=(0, 100)
    )
    axes.set_ylim(bottom=0)
    add_legend(figure, axes.get_lines(), [curve.name for curve in curves])
    return figure


def _risks(utterances: Utterances) -> np.ndarray:
    """Return the error at the first threshold that keeps each share, as the AURC counts it."""
    coverage, risk = risk_coverage(*utterances.columns(), np.ones((len(utterances.labels), 1)))
    return risk[np.searchsorted(coverage[:, 0], _COVERAGE), 0]
