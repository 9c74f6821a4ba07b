import itertools
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from vinn_cli.decoding.beam_search import BeamSearch
from vinn_cli.decoding.ngram import NGram

sequences = st.lists(st.lists(st.integers(1, 2), min_size=1, max_size=6), min_size=1, max_size=5)


def test_a_bigram_has_kneser_neys_probabilities():
    # The bigrams are 01 twice, 12, 20 and 10. Two labels precede the end, and one each other.
    ngram = NGram.counted([[1, 2], [1]], order=2, classes=4)
    continuing = (np.array([2, 1, 1, 0.75]) - 0.75 + 0.75 * 3 / 4) / 4
    np.testing.assert_allclose(ngram.probabilities((3,)), continuing)
    np.testing.assert_allclose(ngram.probabilities((0,)), ([0, 1.25, 0, 0] + 0.75 * continuing) / 2)
    np.testing.assert_allclose(
        ngram.probabilities((1,)), ([0.25, 0, 0.25, 0] + 1.5 * continuing) / 2
    )


@given(sequences, st.integers(1, 4))
def test_every_context_gives_a_distribution(training, order):
    ngram = NGram.counted(training, order, classes=4)
    for context in itertools.product(range(4), repeat=order - 1):
        p = ngram.probabilities(context)
        assert p.min() > 0 and p.sum() == pytest.approx(1)


@given(
    sequences,
    st.integers(1, 3),
    st.integers(1, 6),
    st.sampled_from([0, 0.5, 2]),
    st.integers(0, 99),
)
def test_a_wide_beam_matches_brute_force(training, order, frames, weight, seed):
    ngram, totals = NGram.counted(training, order, classes=3), Counter()
    logits = np.random.default_rng(seed).standard_normal((frames, 3))
    p = softmax(logits, axis=1)
    for path in itertools.product(range(3), repeat=frames):
        totals[tuple(c for c, _ in itertools.groupby(path) if c)] += p[range(frames), path].prod()

    def score(labels):
        edged = (0,) * (order - 1) + (*labels, 0)
        grams = [edged[first : first + order] for first in range(len(labels) + 1)]
        language = sum(math.log(ngram.probabilities(gram[:-1])[gram[-1]]) for gram in grams)
        return math.log(totals[labels]) + weight * (language + ngram.nats_a_label * len(labels))

    found = BeamSearch(ngram, weight, width=200)(logits)
    assert score(found) == pytest.approx(max(map(score, totals)))


def test_a_long_utterance_does_not_underflow():
    logits = np.tile(3 * np.eye(3)[[1, 0, 2, 0]], (3000, 1))
    assert BeamSearch(NGram.counted([[1, 2] * 5], 2, 3), 0.5, 4)(logits) == (1, 2) * 3000
