"""Each metric's value for a line's seeds, and how it varies with the choice of speakers."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from vinn_cli.decoding import ranking
from vinn_cli.reporting.scored.metrics import Ratio
from vinn_cli.reporting.statistics import Estimate, unit_rates
from vinn_cli.runs.scorings import Scoring, Utterances

RESAMPLES = 1000
_RESAMPLES_AT_ONCE = 20  # bounds the memory; results do not depend on it

Area = Callable[..., np.ndarray]  # from the utterances' counts in each resample to its area


def ratio_estimate(scorings: Sequence[Scoring], ratio: Ratio) -> Estimate:
    amounts, sizes = (
        np.array([[getattr(unit, field) for unit in one.units] for one in scorings])
        for field in (ratio.amount, ratio.size)
    )
    return Estimate.of_rates(ratio.scale * unit_rates(amounts, sizes))


def aurc_estimate(seeds: Sequence[Utterances], resamples: int = RESAMPLES) -> Estimate:
    areas = [partial(ranking.aurc, *one.columns()) for one in seeds]
    return _bootstrap(areas, [(one,) for one in seeds], [0], resamples)


def auroc_estimate(
    seeds: Sequence[tuple[Utterances, Utterances]], same_units: bool, resamples: int = RESAMPLES
) -> Estimate:
    """Estimate how well each seed's confidences tell its first set of speech from its second.

    With `same_units`, both sets are of the same speakers, as when one is the other in noise. A
    resample then takes the same speakers from both.
    """
    areas = [partial(ranking.auroc, *(np.array(one.confidences) for one in pair)) for pair in seeds]
    return _bootstrap(areas, seeds, [0, 0] if same_units else [0, 1], resamples)


def _bootstrap(
    areas: Sequence[Area],
    sets: Sequence[Sequence[Utterances]],
    streams: Sequence[int],
    resamples: int,
) -> Estimate:
    """Resample whole units, with one random stream for each set of speech.

    The streams are seeded alike for every model, so that the difference of two models is paired.
    """
    values, replicates = [], []
    for area, own_sets in zip(areas, sets, strict=True):
        values.append(area(*(np.ones((len(one.labels), 1)) for one in own_sets)).item())
        randoms = [np.random.default_rng(stream) for stream in streams]
        blocks = [
            area(*map(_resampled_counts, own_sets, randoms))
            for _ in range(resamples // _RESAMPLES_AT_ONCE)
        ]
        replicates.append(np.concatenate(blocks))
    units = min(len(one.per_unit) for one in sets[0])
    return Estimate.of_bootstrap(np.array(values), np.array(replicates), units)


def _resampled_counts(utterances: Utterances, random: np.random.Generator) -> np.ndarray:
    """Draw units with replacement, and return [utterances, resamples]: how often each occurs."""
    units = len(utterances.per_unit)
    counts = random.multinomial(units, np.full(units, 1 / units), _RESAMPLES_AT_ONCE)
    return counts.T.repeat(utterances.per_unit, axis=0)
