"""Figures of one run, for `vinn evaluate` and `vinn prune`."""

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure

from vinn_cli.reporting.figures.style import FIRST, GREY, GUIDE, MARKED, WIDTH, single


def reliability(bins: Sequence[dict[str, Any]]) -> Figure:
    confidences, accuracies, phones = (
        [one_bin[key] for one_bin in bins] for key in ("confidence", "accuracy", "phones")
    )
    figure = Figure((WIDTH, 3.6), layout="constrained")
    upper, lower = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    upper.plot([0, 1], [0, 1], label="calibrated", **GUIDE)
    upper.plot(confidences, accuracies, marker="o", label="this run", clip_on=False, **FIRST)
    upper.set(xlim=(0, 1), ylim=(0, 1), ylabel="Share that are right")
    upper.legend()
    lower.bar(
        [min(9, int(10 * level)) / 10 + 0.05 for level in confidences], phones, 0.09, color=GREY
    )
    lower.set(xlabel="Confidence of the decoded phones", ylabel="Phones")
    return figure


def pruning(records: Sequence[dict[str, Any]]) -> Figure:
    figure, axes = single(2.6)
    records = sorted(records, key=lambda record: record["share"])
    shares = [100 * record["share"] for record in records]
    for key, label, style in (
        ("error", "by the posterior's rule", MARKED[0]),
        ("magnitude_error", "by magnitude", MARKED[1]),
        ("retrained_error", "then retrained", MARKED[2]),
    ):
        if key in records[0]:
            axes.plot(shares, [record[key] for record in records], label=label, **style)
    axes.set(xlabel="Weights left, %", ylabel="Test phone error, %", xlim=(0, 103))
    axes.legend()
    return figure
