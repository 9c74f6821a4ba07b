import itertools
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from vinn_cli.decoding import ctc
from vinn_cli.decoding.ctc import best_path, prefix_search
from vinn_cli.networks.ctc import ctc_loss


@given(st.integers(1, 6), st.integers(2, 4), st.sampled_from([0.3, 1, 3]), st.integers(0, 99))
def test_prefix_search_matches_brute_force(frames, classes, scale, seed):
    logits = scale * np.random.default_rng(seed).standard_normal((frames, classes))
    p, totals = softmax(logits, axis=1), Counter()
    for path in itertools.product(range(classes), repeat=frames):
        totals[tuple(c for c, _ in itertools.groupby(path) if c)] += p[range(frames), path].prod()
    assert totals[prefix_search(logits, 1.0)] == pytest.approx(max(totals.values()))


def test_best_path_merges_repeats_then_drops_blanks():
    assert best_path(np.eye(3)[[1, 1, 0, 1, 2, 2, 0]]) == (1, 1, 2)


def test_sure_blanks_cut_the_search_into_sections():
    doubtful, blank = [[0.6, 0.4]] * 2, [[0.999, 0.001]]
    logits = np.log(doubtful + blank + doubtful)
    assert best_path(logits) == ()
    assert prefix_search(logits, 0.995) == (1, 1)
    assert prefix_search(logits, 1.0) == (1,)


def test_a_long_section_of_doubtful_phones_is_searched_to_its_end():
    phone, pause = [1e-9, 0.6, 0.2, 0.2, 1e-9], [0.99, 1e-9, 1e-9, 1e-9, 0.01]
    missed_by_the_best_path = [[0.6, 1e-9, 1e-9, 1e-9, 0.4]] * 2
    logits = np.log([phone, pause] * 30 + missed_by_the_best_path)
    assert prefix_search(logits, 0.995) == (1,) * 30 + (4,)


@pytest.mark.parametrize("frames", [30, 2000])
def test_the_work_is_bounded_on_an_untrained_network(frames, monkeypatch):
    calls, extend = [], ctc._extend
    monkeypatch.setattr(ctc, "_extend", lambda *a: calls.append(1) or extend(*a))
    logits = 0.1 * np.random.default_rng(0).standard_normal((frames, 40))
    found, greedy = (
        ctc_loss([torch.from_numpy(logits)], [np.array(labels)])
        for labels in (prefix_search(logits, 0.995), best_path(logits))
    )
    assert found <= greedy
    assert len(calls) <= min(1000, 50_000 // frames + 1) + frames
