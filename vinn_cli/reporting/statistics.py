"""Intervals, all at 95%."""

import functools
import math

import numpy as np
from scipy.special import stdtrit

_RESAMPLES = 2000


def seed_interval(mean: float, deviation: float, seeds: int) -> tuple[float, float]:
    """Student's t interval for the mean over seeds."""
    half = float(stdtrit(seeds - 1, 0.975)) * deviation / math.sqrt(seeds)
    return mean - half, mean + half


@functools.lru_cache(maxsize=4)
def _resample_counts(utterances: int) -> np.ndarray:
    """How often each utterance is drawn in each resample; fixed, so that a report repeats."""
    uniform = np.full(utterances, 1 / utterances)
    return np.random.default_rng(0).multinomial(utterances, uniform, _RESAMPLES).astype(np.float32)


def paired_interval(extra_errors: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Percentile bootstrap over test utterances of a difference in error rate, in points.

    `extra_errors` is, for each utterance, one system's errors minus the other's. Lines share their
    resamples, which `scipy.stats.bootstrap` would draw anew for each, after a slow import.
    """
    counts = _resample_counts(len(labels))
    differences = (
        100 * (counts @ extra_errors.astype(np.float32)) / (counts @ labels.astype(np.float32))
    )
    low, high = np.percentile(differences, [2.5, 97.5])
    return float(low), float(high)


def crossed_interval(
    ours: np.ndarray, theirs: np.ndarray, labels: np.ndarray
) -> tuple[float, float]:
    """Student's t interval of a difference in error rate, over units and seeds, in points.

    Each system's errors are [seeds, units], and a unit is a speaker or an utterance. A unit's
    variance already holds some of the seeds', so they add only the part that all units share.
    A system with one seed is taken to vary as the other does.
    """
    systems = [_unit_rates(errors, labels) for errors in (ours, theirs)]
    by_unit = systems[0].mean(axis=0) - systems[1].mean(axis=0)
    parts = [(by_unit.var(ddof=1) / len(labels), len(labels) - 1)]
    repeated = [rates for rates in systems if len(rates) > 1]
    for rates in repeated:
        draws = 1 / len(rates) + (len(repeated) == 1)
        parts.append((draws * _seed_variance(rates), len(rates) - 1))
    variance = sum(part for part, _ in parts)
    if not variance:
        return float(by_unit.mean()), float(by_unit.mean())
    freedom = variance**2 / sum(part**2 / degrees for part, degrees in parts)  # Satterthwaite's
    half = stdtrit(freedom, 0.975) * math.sqrt(variance)
    return float(by_unit.mean() - half), float(by_unit.mean() + half)


def _unit_rates(errors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Their plain mean is the error rate, though units differ in size."""
    rate = errors.sum(axis=1, keepdims=True) / labels.sum()
    return 100 * (rate + (errors - rate * labels) / labels.mean())


def _seed_variance(rates: np.ndarray) -> float:
    seeds, units = rates.shape
    by_seed = rates.mean(axis=1, keepdims=True)
    residuals = rates - by_seed - rates.mean(axis=0) + rates.mean()
    chance = np.square(residuals).sum() / ((seeds - 1) * (units - 1)) / units
    return max(0.0, by_seed.var(ddof=1) - chance)
