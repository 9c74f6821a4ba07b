"""AURC and AUROC, against their definitions and SciPy."""

import numpy as np
import pytest
from scipy import stats

from vinn_cli.decoding.calibration import confidence_ranking
from vinn_cli.decoding.error_rate import Scored
from vinn_cli.decoding.ranking import aurc, auroc


def utterances(seed, count=30, levels=6):
    """Confidences with many ties, errors and labels."""
    random = np.random.default_rng(seed)
    labels = random.integers(1, 40, count)
    return random.integers(0, levels, count) / levels, random.binomial(labels, 0.3), labels


def once(values):
    return np.ones((len(values), 1))


def by_definition(confidences, errors, labels):
    kept = [confidences >= own for own in confidences]
    return np.mean([100 * errors[mask].sum() / labels[mask].sum() for mask in kept])


def test_aurc_of_a_worked_example():
    confidences, errors, labels = np.array([[0.5, 0.9, 0.7], [6, 0, 1], [10, 5, 5]])
    assert aurc(confidences, errors, labels, once(labels)) == pytest.approx((0 + 10 + 35) / 3)


@pytest.mark.parametrize("levels", [1, 6, 10**6])
def test_aurc_is_its_definition_in_any_order_and_for_any_resample(levels):
    columns, random = np.array(utterances(levels, levels=levels)), np.random.default_rng(0)
    shuffled = random.permutation(columns, axis=1)
    assert aurc(*shuffled, once(columns[0])) == pytest.approx(by_definition(*columns))
    counts = random.multinomial(30, [1 / 30] * 30, size=20)
    expected = [by_definition(*columns.repeat(own, axis=1)) for own in counts]
    assert aurc(*columns, counts.T) == pytest.approx(expected)


@pytest.mark.parametrize("levels", [1, 6, 10**6])
def test_auroc_is_mann_and_whitneys_statistic_for_any_resample(levels):
    familiar, other = utterances(0, 30, levels)[0], utterances(1, 17, levels)[0]
    random = np.random.default_rng(0)
    counts = [random.multinomial(size, [1 / size] * size, size=20) for size in (30, 17)]
    expected = [
        stats.mannwhitneyu(familiar.repeat(ours), other.repeat(theirs)).statistic / (30 * 17)
        for ours, theirs in zip(*counts, strict=True)
    ]
    assert auroc(familiar, other, counts[0].T, counts[1].T) == pytest.approx(expected)


def test_the_rank_correlation_is_scipys():
    confidences, errors, labels = utterances(0)
    scores = [Scored("", "a" * n, "", e, 0, 0) for e, n in zip(errors, labels, strict=True)]
    found = confidence_ranking(scores, confidences.tolist())["confidence_correlation"]
    assert found == pytest.approx(stats.spearmanr(confidences, errors / labels).statistic)
