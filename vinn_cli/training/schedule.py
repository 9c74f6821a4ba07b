"""The schedules of the learning rate and of the complexity weight (KL warm-up)."""

from typing import NamedTuple

# The floor is above zero, so that a run extended beyond its schedule still learns.
_LEAST_RATE_SHARE = 0.02


class Schedule(NamedTuple):
    """The learning rate is constant for half of `length` epochs, and then decays linearly.

    With no `length`, it stays at `constant_share`. `skipped` starts the schedule that many epochs
    in.
    """

    length: int | None
    warmup: int = 0
    skipped: int = 0
    constant_share: float = 1.0

    def rate_share(self, epoch: int) -> float:
        if self.length is None:
            return self.constant_share
        return min(1.0, max(_LEAST_RATE_SHARE, 2 * (1 - (epoch + self.skipped - 1) / self.length)))

    def weight_share(self, epoch: int) -> float:
        """Return the factor on the complexity weight, which rises linearly to 1 at `warmup`."""
        return min(1.0, (epoch + self.skipped) / max(1, self.warmup))
