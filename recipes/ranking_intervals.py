"""Simulate how often the report's 95% intervals of AURC and AUROC cover the true value.

Two methods are alike on average, so their true difference is zero. A method's own true value is its
mean over many seeds and speakers.

Usage: python -m recipes.ranking_intervals > results/ranking-intervals.csv
"""

import functools
import itertools

import numpy as np
from scipy.special import expit

from vinn_cli.reporting.scored.estimates import aurc_estimate, auroc_estimate
from vinn_cli.reporting.statistics import Estimate, crossed_interval
from vinn_cli.runs.scorings import Utterances
from vinn_cli.utils.spreadsheet import table_text

UTTERANCES = 10  # of each speaker
RESAMPLES = 200
# In logits: how a method's effect varies between speakers, and between seeds.
SPREADS = [(0.3, 0.03), (0.1, 0.15)]

Spread = tuple[float, float]
Seed = tuple[Utterances, Utterances]  # one network's scorings of clean and of degraded speech


def difficulties(random: np.random.Generator, speakers: int) -> np.ndarray:
    """Return [speakers, utterances]. The utterances of one speaker are correlated."""
    return random.normal(0, 0.5, (speakers, 1)) + random.normal(0, 0.7, (speakers, UTTERANCES))


def method(
    random: np.random.Generator, difficulty: np.ndarray, seeds: int, spread: Spread
) -> list[Seed]:
    def scoring(shifted: np.ndarray) -> Utterances:
        labels = np.full(shifted.size, 40)
        return Utterances(
            per_unit=[UTTERANCES] * len(shifted),
            confidences=expit(random.normal(-shifted.ravel(), 0.5)).round(2).tolist(),
            errors=random.binomial(labels, expit(shifted.ravel() - 1.5)).tolist(),
            labels=labels.tolist(),
        )

    by_speaker = random.normal(0, spread[0], (2, len(difficulty), 1))
    shifts = [by_speaker + random.normal(0, spread[1], (2, 1, 1)) for _ in range(seeds)]
    return [(scoring(difficulty + a), scoring(difficulty + b + 1)) for a, b in shifts]


def estimate(metric: str, seeds: list[Seed], resamples: int = RESAMPLES) -> Estimate:
    if metric == "aurc":
        return aurc_estimate([clean for clean, _ in seeds], resamples)
    return auroc_estimate(seeds, same_units=True, resamples=resamples)


@functools.cache
def true_value(metric: str, spread: Spread, networks: int) -> float:
    random = np.random.default_rng(1)
    seeds = [method(random, difficulties(random, 100), 1, spread)[0] for _ in range(networks)]
    return estimate(metric, seeds, resamples=100).values.mean()


def coverage(metric: str, seeds: int, speakers: int, spread: Spread, trials: int) -> list[float]:
    """Return the coverage of a method's own value, and that of the difference, in percent."""
    random, truth, covered = np.random.default_rng(0), true_value(metric, spread, trials), []
    for _ in range(trials):
        difficulty = difficulties(random, speakers)
        ours, theirs = (estimate(metric, method(random, difficulty, seeds, spread)) for _ in "ab")
        (low, high), (least, most) = crossed_interval(ours), crossed_interval(ours, theirs)
        covered.append([low <= truth <= high, least <= 0 <= most])
    return (100 * np.mean(covered, axis=0)).round(1).tolist()


def main() -> None:
    rows = []
    for case in itertools.product(("aurc", "auroc"), (2, 3), (6, 40), SPREADS):
        metric, seeds, speakers, (by_speaker, by_seed) = case
        value, difference = coverage(*case, trials=1000)
        about = {"metric": metric, "seeds": seeds, "speakers": speakers}
        spreads = {"by_speaker": by_speaker, "by_seed": by_seed}
        rows.append(about | spreads | {"value_covered": value, "difference_covered": difference})
    print(table_text(rows, ","), end="")


if __name__ == "__main__":
    main()
