"""The pruning rules: what is compared with the threshold to decide whether a weight is removed."""

import math
from typing import NamedTuple

from torch import Tensor


class PruningRule(NamedTuple):
    """What pruning compares with its threshold."""

    removes: str
    thresholds: tuple[float, ...]  # the thresholds that are tried by default
    most: float = math.inf  # the largest valid threshold


BY_MAGNITUDE = PruningRule("abs(w) below", (0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3))
BY_SIGNAL_TO_NOISE = PruningRule("abs(mu/sigma) below", (0, 0.1, 0.2, 0.5, 0.83, 1, 1.25, 1.5, 2))
# The spike-and-slab posterior applies this one itself, as it removes whole groups of weights.
BY_SPIKE_PROBABILITY = PruningRule(
    "spike probability above", (1, 0.99, 0.9, 0.5, 0.1, 0.01), most=1
)


def survives(mean: Tensor, sigma: Tensor | None, threshold: float) -> Tensor:
    """Return whether abs(mean / sigma) reaches the threshold, or abs(mean) without a sigma."""
    return mean.abs() >= (threshold if sigma is None else threshold * sigma)
