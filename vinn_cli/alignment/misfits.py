"""Finding where a transcript does not fit the audio.

A given phone costs its negative log probability at its spike. A model that hears another language
is unsure, so the right phones have a moderate cost. Under a wrong text it is sure of other phones.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from vinn_cli.alignment.graph import Origin, Spike
from vinn_cli.decoding.label_spans import best_path_spans

# These are in nats. They were chosen on validation speech (recipes/alignment/tune.py).
_GREATEST_COST = 12  # of a phone, and that of each heard phone which the text has no room for
_LIMIT, _ALLOWANCE = 4.2, 7  # n phones may cost _LIMIT + _ALLOWANCE / sqrt(n) on average
_LOCAL_LIMIT, _LOCAL_EXCESS = 6, 50  # a stretch may exceed this cost per phone by so much in all
# A wrong text escapes some cost through omissions, so each counts as up to this many heard phones.
_PHONES_OF_AN_OMISSION = 2


def misfits_among(spikes: list[Spike], log_probs: np.ndarray) -> list[tuple[int, int]]:
    """Return the first frame of each stretch that does not fit, and the one after its last."""
    given = [spike for spike in spikes if spike.origin is Origin.GIVEN]
    peaks = [log_probs[spike.first : spike.last, spike.output].max() for spike in given]
    costs = np.minimum(-np.array(peaks), _GREATEST_COST)
    stretches = list(_poor_stretches(costs))
    is_outside = np.ones(len(costs), bool)
    for first, last in stretches:
        is_outside[first:last] = False
    # Phones that were heard and not aligned most likely lie in a poor stretch, if there is one.
    surplus = 0 if stretches else _surplus_phones(spikes, log_probs)
    if count := int(is_outside.sum()):
        mean = (costs[is_outside].sum() + _GREATEST_COST * surplus) / (count + surplus)
        if mean > _LIMIT + _ALLOWANCE / math.sqrt(count):
            return [(0, len(log_probs))]
    return [(given[first].first, given[last - 1].last) for first, last in stretches]


def _surplus_phones(spikes: list[Spike], log_probs: np.ndarray) -> int:
    """Return how many more phones the model hears than the transcript accounts for."""
    runs = itertools.groupby(spikes, key=lambda spike: spike.origin)
    omitted = [len(list(run)) for origin, run in runs if origin is Origin.OMITTED]
    unaligned = max(0, len(best_path_spans(log_probs)[0]) - len(spikes))
    return unaligned + sum(min(phones, _PHONES_OF_AN_OMISSION) for phones in omitted)


def _poor_stretches(costs: np.ndarray) -> Iterator[tuple[int, int]]:
    """Yield the stretches over which the excess cost adds up to too much, by a CUSUM test."""
    first, last, excess, greatest = 0, 0, 0.0, 0.0
    for place, cost in enumerate([*costs.tolist(), -math.inf], start=1):
        excess += cost - _LOCAL_LIMIT
        if excess > greatest:
            last, greatest = place, excess
        if excess <= max(0, greatest - _LOCAL_EXCESS):
            if greatest > _LOCAL_EXCESS:
                yield first, last
            first, excess, greatest = place, 0.0, 0.0
