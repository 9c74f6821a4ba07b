"""The learning rate and the complexity weight over the epochs."""

from typing import NamedTuple

# Not zero, so that a run extended beyond its schedule still moves.
_LEAST_RATE_SHARE = 0.02


class Schedule(NamedTuple):
    """The whole rate for half of `length`, then a straight line down; without one, constant."""

    length: int | None
    warmup: int = 0
    skipped: int = 0

    def rate_share(self, epoch: int) -> float:
        if self.length is None:
            return 1.0
        return min(1.0, max(_LEAST_RATE_SHARE, 2 * (1 - (epoch + self.skipped - 1) / self.length)))

    def weight_share(self, epoch: int) -> float:
        """Of the complexity weight: it rises in a straight line, and is whole in epoch `warmup`."""
        return min(1.0, (epoch + self.skipped) / max(1, self.warmup))
