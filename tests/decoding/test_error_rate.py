import functools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vinn_cli.decoding.calibration import confidence_ranking
from vinn_cli.decoding.error_rate import error_rate, score
from vinn_cli.decoding.voting import consensus, voted

phones = st.lists(st.sampled_from(["a", "aa", "ʃ"]), max_size=7).map(tuple)


@functools.cache
def distance(left, right):
    if not left or not right:
        return len(left + right)
    swap = distance(left[1:], right[1:]) + (left[0] != right[0])
    return min(swap, distance(left[1:], right) + 1, distance(left, right[1:]) + 1)


@given(phones, phones)
def test_errors_are_the_edit_distance(reference, hypothesis):
    scored = score("", reference, hypothesis)
    assert scored.errors == distance(reference, hypothesis)
    assert scored.insertions - scored.deletions == len(hypothesis) - len(reference)


def test_the_rate_is_pooled_over_phones():
    assert score("", "abcdef", "axcef")[3:6] == (1, 1, 0)
    assert error_rate([score("", "a", "b"), score("", "abc", "abc")]) == 25


def test_consensus():
    assert consensus([(1, 2)] * 3, sum) == ((1, 2), 1)
    assert consensus([(), ()], sum) == ((), 1)
    assert consensus([(3, 4), (1, 2), (1, 2), (1, 5)], sum) == ((1, 2), pytest.approx(0.5))


def test_a_tie_goes_to_the_likelier_in_either_order():
    for pair in ([(1, 2), (1, 5)], [(1, 5), (1, 2)]):
        assert consensus(pair, {(1, 2): -3.0, (1, 5): -1.0}.get) == ((1, 5), 0.5)


def test_confidence_ranking():
    scores = [score("", "abcd", hypothesis) for hypothesis in ("ab", "abcd", "a", "abc")]
    assert confidence_ranking(scores, [0.5, 0.9, 0.1, 0.7]) == {
        "confidence_correlation": pytest.approx(-1),
        "confident_half_error": 12.5,
        "doubtful_half_error": 62.5,
    }
    assert confidence_ranking(scores, [1] * 4)["confidence_correlation"] is None


def test_voting_mends_what_each_hypothesis_has_wrong():
    wrong = [(9, 2, 3, 4, 5, 6), (1, 2, 4, 5, 6), (1, 2, 3, 4, 5, 8, 6)]
    assert {voted(pivot, wrong) for pivot in wrong} == {(1, 2, 3, 4, 5, 6)}
    assert voted((1, 2), [(1, 2), (1, 3), (1, 4)]) == (1, 2)
    assert voted((), [(), (5, 6), (5, 6)]) == (5, 6)
