"""A search for one positive value, in few evaluations because each runs over validation data."""

import functools
import logging
import math
from collections.abc import Callable

log = logging.getLogger(__name__)


def minimise(
    loss: Callable[[float], float], first: float, factor: float, steps: int, name: str
) -> float:
    """Return the value with the lowest loss. A warning calls it `name`.

    The search walks downhill from `first`, by `factor` at a time and for at most `steps` steps. It
    ends at the vertex of the parabola through the lowest loss and its two neighbours.
    """

    @functools.cache
    def loss_at(step: int) -> float:
        return loss(first * factor**step)

    step, direction = 0, 1 if loss_at(1) < loss_at(0) else -1
    while loss_at(step + direction) < loss_at(step):
        step += direction
        if abs(step) == steps:
            limit = first * factor**step
            log.warning(
                "the search ended at its limit, a %s of %.4g, where the validation loss was still "
                "falling; check that the point estimate has converged",
                name,
                limit,
            )
            return limit
    below, lowest, above = (loss_at(step + offset) for offset in (-1, 0, 1))
    curvature = below - 2 * lowest + above
    shift = (below - above) / (2 * curvature) if 0 < curvature < math.inf else 0
    return first * factor ** (step + shift)
