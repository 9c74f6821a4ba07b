"""A faster copy of the refit of a Laplace prior to a delta posterior."""

import numpy as np

from vinn_cli.variational.priors import LaplacePrior

_WINDOW = 0.02  # of b, on each side of the last median


def refitted(
    prior: LaplacePrior, weights: np.ndarray, centre: float, b: float
) -> tuple[float, float]:
    """Return the prior's next centre and scale, starting from the last ones."""
    if prior.adapts_mean and len(weights):
        centre = median(weights, centre - _WINDOW * b, centre + _WINDOW * b)
    if prior.adapts_width and len(weights):
        b = max(float(np.abs(weights - np.float32(centre)).mean()), prior.least_width)
    return centre, b


def median(values: np.ndarray, low: float, high: float) -> float:
    """Return the lower median. An update hardly moves it, so it is usually within low to high."""
    middle, is_below = (len(values) - 1) // 2, values < low
    near = values.compress((values <= high) ^ is_below)
    place = middle - int(np.count_nonzero(is_below))
    if 0 <= place < len(near):
        return float(np.partition(near, place)[place])
    return float(np.partition(values, middle)[middle])
