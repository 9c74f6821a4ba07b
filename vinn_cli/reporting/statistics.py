"""Intervals, all at 95%."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

_SEEDS_FOR_A_VARIANCE = 3


class _Variance(NamedTuple):
    size: float
    freedom: float  # its degrees of freedom


def seed_interval(mean: float, deviation: float, seeds: int) -> tuple[float, float]:
    """Student's t interval for the mean over seeds."""
    half = float(stdtrit(seeds - 1, 0.975)) * deviation / math.sqrt(seeds)
    return mean - half, mean + half


def crossed_interval(ours: np.ndarray, theirs: np.ndarray) -> tuple[float, float]:
    """Student's t interval of the difference between two systems, over units and seeds.

    Each is given by its `unit_rates`. With one seed on each side, it is over the units alone.
    """
    systems, units = [ours, theirs], ours.shape[1]
    by_unit = systems[0].mean(axis=0) - systems[1].mean(axis=0)
    of_units = _Variance(by_unit.var(ddof=1) / units, units - 1)
    if min(map(len, systems)) >= _SEEDS_FOR_A_VARIANCE:
        half = _satterthwaites_half([of_units, *map(_shared_by_all_units, systems)])
    elif max(map(len, systems)) > 1:
        # Banerjee's sum: Satterthwaite's would trust a variance that is small by chance.
        half = math.hypot(_half(of_units), _half(_pooled_over_seeds(systems)))
    else:
        half = _half(of_units)
    return float(by_unit.mean() - half), float(by_unit.mean() + half)


def _half(variance: _Variance) -> float:
    return float(stdtrit(variance.freedom, 0.975)) * math.sqrt(variance.size)


def _satterthwaites_half(parts: list[_Variance]) -> float:
    if not (size := sum(part.size for part in parts)):
        return 0.0
    return _half(_Variance(size, size**2 / sum(part.size**2 / part.freedom for part in parts)))


def unit_rates(amounts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """[seeds, units], where a unit is a speaker or an utterance, such as its errors and its phones.

    Their plain mean is the rate over all units, though those differ in size.
    """
    rate = amounts.sum(axis=-1, keepdims=True) / sizes.sum(axis=-1, keepdims=True)
    return rate + (amounts - rate * sizes) / sizes.mean(axis=-1, keepdims=True)


def _shared_by_all_units(rates: np.ndarray) -> _Variance:
    """Of the mean over seeds. The units' variance already holds the rest of the seeds'."""
    seeds, units = rates.shape
    by_seed = rates.mean(axis=1, keepdims=True)
    residuals = rates - by_seed - rates.mean(axis=0) + rates.mean()
    chance = np.square(residuals).sum() / ((seeds - 1) * (units - 1)) / units
    return _Variance(max(0.0, by_seed.var(ddof=1) - chance) / seeds, seeds - 1)


def _pooled_over_seeds(systems: list[np.ndarray]) -> _Variance:
    """Of the difference. With too few seeds for a variance each, both are taken to vary alike."""
    freedom = sum(len(rates) - 1 for rates in systems)
    pooled = sum(len(rates) * rates.mean(axis=1).var() for rates in systems) / freedom
    return _Variance(pooled * sum(1 / len(rates) for rates in systems), freedom)
