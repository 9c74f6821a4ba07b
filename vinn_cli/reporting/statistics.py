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
