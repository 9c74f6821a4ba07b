"""The figure of risk against coverage: the error of the utterances that a model is surest of."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from vinn_cli.decoding.ranking import risk_coverage
from vinn_cli.reporting.figures.style import add_legend, line_styles, single
from vinn_cli.runs.scorings import Utterances

# The error of the few surest utterances is mostly chance, and would set the scale.
_COVERAGE = np.linspace(0.02, 1, 197)


def risk_against_coverage(by_name: Mapping[str, Sequence[Utterances]]) -> Figure | None:
    """Draw a curve for each name, which is the mean over its seeds."""
    if not by_name:
        return None
    figure, axes = single(2.6)
    for seeds, style in zip(by_name.values(), line_styles(), strict=False):
        risks = np.mean([_risks(one) for one in seeds], axis=0)
        axes.plot(100 * _COVERAGE, risks, markevery=(16, 36), **style)
    axes.set(
        xlabel="Utterances kept, surest first, %", ylabel="Their phone error, %", xlim=(0, 100)
    )
    axes.set_ylim(bottom=0)
    add_legend(figure, axes.get_lines(), list(by_name))
    return figure


def _risks(utterances: Utterances) -> np.ndarray:
    """Return the error at the first threshold that keeps each share, as the AURC counts it."""
    coverage, risk = risk_coverage(*utterances.columns(), np.ones((len(utterances.labels), 1)))
    return risk[np.searchsorted(coverage[:, 0], _COVERAGE), 0]
