"""Confidence intervals, all at 95%."""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtrit

_MIN_SEEDS_FOR_VARIANCE = 3


class _Variance(NamedTuple):
    size: float
    freedom: float  # its degrees of freedom


class Estimate(NamedTuple):
    """A figure for each seed of a system, and how it varies with the choice of test units.

    A unit is a speaker or an utterance. The dot product of two rows of deviations is the covariance
    of their figures, so deviations can be averaged and subtracted as the figures are.
    """

    values: np.ndarray  # [seeds]
    deviations: np.ndarray  # [seeds, units or resamples]
    units: int

    @classmethod
    def of_rates(cls, rates: np.ndarray) -> Self:
        """Return the estimate of a ratio, given its `unit_rates` for two or more units."""
        values, units = rates.mean(axis=1), rates.shape[1]
        return cls(values, (rates - values[:, None]) / math.sqrt(units * (units - 1)), units)

    @classmethod
    def of_bootstrap(cls, values: np.ndarray, replicates: np.ndarray, units: int) -> Self:
        """Return the estimate of any figure, given its replicates as [seeds, resamples]."""
        # A bootstrap of n units understates a variance by the factor (n - 1) / n.
        scale = math.sqrt(units / (units - 1) / (replicates.shape[1] - 1))
        return cls(values, scale * (replicates - replicates.mean(axis=1, keepdims=True)), units)

    @property
    def seeds(self) -> int:
        return len(self.values)

    def less(self, other: Self) -> Self:
        """Return the differences from a system whose seeds correspond to these, one to one."""
        return self._replace(
            values=self.values - other.values, deviations=self.deviations - other.deviations
        )


def seed_interval(mean: float, deviation: float, seeds: int) -> tuple[float, float]:
    """Return Student's t interval for the mean over seeds."""
    half = float(stdtrit(seeds - 1, 0.975)) * deviation / math.sqrt(seeds)
    return mean - half, mean + half


def crossed_interval(ours: Estimate, theirs: Estimate | None = None) -> tuple[float, float]:
    """Return Student's t interval of a system's mean, or of its difference from another system's.

    The interval is over units and seeds. With one seed on each side, it is over the units alone.
    """
    systems = [ours] if theirs is None else [ours, theirs]
    centre, deviations = ours.values.mean(), ours.deviations.mean(axis=0)
    if theirs is not None:
        centre -= theirs.values.mean()
        deviations -= theirs.deviations.mean(axis=0)
    of_units = _Variance(np.square(deviations).sum(), ours.units - 1)
    seeds = [system.seeds for system in systems]
    if min(seeds) >= _MIN_SEEDS_FOR_VARIANCE:
        half = _satterthwaite_half_width([of_units, *map(_shared_by_all_units, systems)])
    elif max(seeds) > 1:
        # This is Banerjee's sum. Satterthwaite's would trust a variance that is small by chance.
        half = math.hypot(_half_width(of_units), _half_width(_pooled_over_seeds(systems)))
    else:
        half = _half_width(of_units)
    return float(centre - half), float(centre + half)


def _half_width(variance: _Variance) -> float:
    return float(stdtrit(variance.freedom, 0.975)) * math.sqrt(variance.size)


def _satterthwaite_half_width(parts: list[_Variance]) -> float:
    if not (size := sum(part.size for part in parts)):
        return 0.0
    return _half_width(
        _Variance(size, size**2 / sum(part.size**2 / part.freedom for part in parts))
    )


def unit_rates(amounts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return a linearised rate for each seed and unit, where a unit is a speaker or an utterance.

    The unweighted mean of these rates is the rate over all units, although units differ in size.

    Args:
        amounts: The numerators, such as each unit's errors, as [seeds, units].
        sizes: The denominators, such as each unit's number of phones.
    """
    rate = amounts.sum(axis=-1, keepdims=True) / sizes.sum(axis=-1, keepdims=True)
    return rate + (amounts - rate * sizes) / sizes.mean(axis=-1, keepdims=True)


def _shared_by_all_units(system: Estimate) -> _Variance:
    """Return the variance of the mean over seeds that is due to an effect shared by all units.

    The variance between units already includes the rest of the variance between seeds.
    """
    chance = system.deviations.var(axis=0, ddof=1).sum()
    return _Variance(max(0.0, system.values.var(ddof=1) - chance) / system.seeds, system.seeds - 1)


def _pooled_over_seeds(systems: list[Estimate]) -> _Variance:
    """Return the variance of the difference, assuming that both systems vary alike over seeds.

    This is for systems that have too few seeds to estimate a variance for each.
    """
    freedom = sum(system.seeds - 1 for system in systems)
    pooled = sum(system.seeds * system.values.var() for system in systems) / freedom
    return _Variance(pooled * sum(1 / system.seeds for system in systems), freedom)
