"""The metrics that a report can show. Importing this module is cheap, as `--help` lists them."""

import math
from typing import NamedTuple

from vinn_cli.utils.errors import UserError


class Ratio(NamedTuple):
    """A metric that is one sum over the units, divided by another."""

    amount: str  # the field of a Unit that is the numerator
    size: str  # the field that is the denominator
    scale: int = 1


class Metric(NamedTuple):
    title: str
    heading: str  # of its column
    decimals: int
    ratio: Ratio | None = None  # None if it ranks utterances, and so needs a bootstrap
    is_higher_better: bool = False
    most: float = math.inf  # its greatest possible value


METRICS = {
    "error": Metric("phone error, %", "Error, %", 1, Ratio("errors", "labels", scale=100)),
    "nll": Metric("nats a phone", "NLL", 3, Ratio("nats", "nll_labels")),
    "ece": Metric("calibration error", "ECE", 3, Ratio("miscalibration", "decoded"), most=1),
    "aurc": Metric("area under the risk-coverage curve, %", "AURC, %", 2),
    "auroc": Metric("area under the ROC curve", "AUROC", 3, is_higher_better=True, most=1),
}


def metrics_in(text: str) -> list[str]:
    """Return the metrics that a list such as `error,nll` names."""
    names = list(dict.fromkeys(name.strip().lower() for name in text.split(",")))
    if unknown := [name for name in names if name not in METRICS]:
        raise UserError(f"--metric takes any of {','.join(METRICS)}, and not {unknown[0]!r}")
    return names
