"""Confidence intervals, all at 95%."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

_MIN_SEEDS_FOR_VARIANCE = 3


class _Variance(NamedTuple):
    size: float
    freedom: float  # its degrees of freedom


def seed_interval(mean: float, deviation: float, seeds: int) -> tuple[float, float]:
    """Return Student's t interval for the mean over seeds."""
    half = float(stdtrit(seeds - 1, 0.975)) * deviation / math.sqrt(seeds)
    return mean - half, mean + half


def crossed_interval(ours: np.ndarray, theirs: np.ndarray) -> tuple[float, float]:
    """Return Student's t interval of the difference between two systems, over units and seeds.

    Each system is given by its `unit_rates`. With one seed on each side, the interval is over the
    units alone.
    """
    systems, units = [ours, theirs], ours.shape[1]
    by_unit = systems[0].mean(axis=0) - systems[1].mean(axis=0)
    of_units = _Variance(by_unit.var(ddof=1) / units, units - 1)
    if min(map(len, systems)) >= _MIN_SEEDS_FOR_VARIANCE:
        half = _satterthwaite_half_width([of_units, *map(_shared_by_all_units, systems)])
    elif max(map(len, systems)) > 1:
        # This is Banerjee's sum. Satterthwaite's would trust a variance that is small by chance.
        half = math.hypot(_half_width(of_units), _half_width(_pooled_over_seeds(systems)))
    else:
        half = _half_width(of_units)
    return float(by_unit.mean() - half), float(by_unit.mean() + half)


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


def _shared_by_all_units(rates: np.ndarray) -> _Variance:
    """Return the variance of the mean over seeds that is due to an effect shared by all units.

    The variance between units already includes the rest of the variance between seeds.
    """
    seeds, units = rates.shape
    by_seed = rates.mean(axis=1, keepdims=True)
    residuals = rates - by_seed - rates.mean(axis=0) + rates.mean()
    chance = np.square(residuals).sum() / ((seeds - 1) * (units - 1)) / units
    return _Variance(max(0.0, by_seed.var(ddof=1) - chance) / seeds, seeds - 1)


def _pooled_over_seeds(systems: list[np.ndarray]) -> _Variance:
    """Return the variance of the difference, assuming that both systems vary alike over seeds.

    This is for systems that have too few seeds to estimate a variance for each.
    """
    freedom = sum(len(rates) - 1 for rates in systems)
    pooled = sum(len(rates) * rates.mean(axis=1).var() for rates in systems) / freedom
    return _Variance(pooled * sum(1 / len(rates) for rates in systems), freedom)
