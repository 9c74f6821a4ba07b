"""Simulate how often the report's 95% interval covers a true difference of zero.

Usage: python -m recipes.intervals > results/intervals.csv
"""

import itertools

import numpy as np

from vinn_cli.reporting.statistics import Estimate, crossed_interval, unit_rates
from vinn_cli.utils.spreadsheet import table_text

SEEDS = [(1, 1), (1, 2), (1, 3), (2, 2), (2, 3), (3, 3)]
# In points: how a method's effect varies between speakers, and between seeds.
SPREADS = [(1, 0.5), (2, 0.2), (0.3, 1), (0.5, 0.5)]


def coverage(
    seeds: tuple[int, int], speakers: int, by_speaker: float, by_seed: float, trials: int
) -> float:
    random, covered = np.random.default_rng(0), 0
    for _ in range(trials):
        labels, hardness = random.integers(1500, 6000, speakers), random.normal(34, 4, speakers)
        errors = []
        for count in seeds:
            effects = random.normal(0, by_speaker, speakers) + random.normal(0, by_seed, (count, 1))
            rates = hardness + effects + random.normal(0, 0.3, (count, speakers))
            errors.append(random.binomial(labels, rates / 100))
        low, high = crossed_interval(*(Estimate.of_rates(unit_rates(x, labels)) for x in errors))
        covered += low <= 0 <= high
    return 100 * covered / trials


def main() -> None:
    rows = [
        {
            "seeds": f"{seeds[0]} and {seeds[1]}",
            "speakers": speakers,
            "by_speaker": spread[0],
            "by_seed": spread[1],
            "covered": coverage(seeds, speakers, *spread, trials=4000),
        }
        for seeds, speakers, spread in itertools.product(SEEDS, (6, 40), SPREADS)
    ]
    print(table_text(rows, ","), end="")


if __name__ == "__main__":
    main()
