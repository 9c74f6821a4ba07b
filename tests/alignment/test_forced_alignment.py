import itertools

import numpy as np
import pytest
from scipy.special import log_softmax

from vinn_cli.alignment import boundaries, forced_alignment
from vinn_cli.alignment.graph import Costs, Origin, Spike, likeliest_spikes
from vinn_cli.alignment.misfits import misfits_among
from vinn_cli.alignment.phone_edges import KINDS, STEP_SECONDS, Edges
from vinn_cli.alignment.scores import fit_of
from vinn_cli.alignment.transcript import Role, Segment, Token, single_phones
from vinn_cli.alignment.unknown_words import shared_out
from vinn_cli.decoding.ctc import collapsed
from vinn_cli.decoding.label_spans import spans_of


def heard(labels, wrong_share=0.2, classes=30):
    """A spike in every fourth frame. Some are of another label, with the true one second."""
    random = np.random.default_rng(0)
    logits = random.standard_normal((4 * len(labels), classes))
    logits[:, 0] += 9
    spikes = 4 * np.arange(len(labels)) + 1
    logits[spikes, labels] += 14
    wrong = spikes[random.random(len(labels)) < wrong_share]
    logits[wrong, random.integers(1, classes, len(wrong))] += 18
    return log_softmax(logits, axis=1).astype(np.float32)


def some_labels(count, seed=1):
    return np.random.default_rng(seed).integers(1, 30, count).tolist()


def tokens_of(labels):
    return single_phones([Segment("", (label,)) for label in labels], starts_sentence=True)


def forced(labels, log_probs):
    return forced_alignment.forced(tokens_of(labels), log_probs, Costs())


def firsts_of(spikes, origin=Origin.GIVEN):
    return np.array([spike.first for spike in spikes if spike.origin is origin])


def test_the_cut_search_finds_what_the_whole_one_does():
    labels = some_labels(600)
    spikes = forced(labels, log_probs := heard(labels, wrong_share=0.1))
    assert len(list(forced_alignment._sections(tokens_of(labels), log_probs))) > 2
    assert spikes == likeliest_spikes(tokens_of(labels), log_probs, Costs())
    assert [[one.first, one.last] for one in spikes] == spans_of(labels, log_probs).tolist()
    assert not misfits_among(spikes, log_probs)


@pytest.mark.parametrize("is_right", [True, False])
def test_its_work_grows_with_the_length_and_not_its_square(is_right):
    def work(count):
        tokens = tokens_of(some_labels(count, 1 if is_right else 2))
        sections = forced_alignment._sections(tokens, heard(some_labels(count)))
        return sum(np.subtract(last, first).prod() for first, last in sections)

    assert work(32000) < 2 * 8 * work(4000)


@pytest.mark.parametrize("change", ["added", "replaced"])
def test_a_wrong_passage_is_flagged_and_the_rest_stays_in_place(change):
    labels = some_labels(900)
    given = labels[:300] + some_labels(200, seed=2) + labels[300 if change == "added" else 500 :]
    spikes = forced(given, log_probs := heard(labels, wrong_share=0.1))
    ((first, last),) = misfits_among(spikes, log_probs)
    wrong = firsts_of(spikes)[300:500]
    assert np.mean((first <= wrong) & (wrong < last)) > 0.75
    assert first > 4 * 250 and last < 4 * (350 if change == "added" else 550)
    assert np.array_equal(firsts_of(spikes)[:230], 4 * np.arange(230) + 1)
    assert np.array_equal(firsts_of(spikes)[-230:], 4 * np.arange(670, 900) + 1)


@pytest.mark.parametrize("start", [0, 300, 600])
@pytest.mark.parametrize("length", [30, 9000])
def test_omitted_speech_of_any_length_moves_nothing_and_is_no_misfit(start, length):
    labels, omitted = some_labels(600), some_labels(length, seed=3)
    log_probs = heard(labels[:start] + omitted + labels[start:], wrong_share=0.05)
    spikes, places = forced(labels, log_probs), np.arange(600)
    assert np.array_equal(firsts_of(spikes), 4 * (places + length * (places >= start)) + 1)
    assert len(firsts_of(spikes, Origin.OMITTED)) == pytest.approx(length, rel=0.1)
    assert not misfits_among(spikes, log_probs)


def test_unknown_words_side_by_side_share_no_phone():
    tokens, labels = [Token("Ab", [], Role.UNKNOWN)] * 3, [1, 2, 3, 4, 5, 6]
    log_probs = heard(labels, wrong_share=0).repeat(3, axis=0)
    spikes = shared_out(forced_alignment.forced(tokens, log_probs, Costs()), tokens)
    assert [(one.token, one.output) for one in spikes] == [((k - 1) // 2, k) for k in labels]


def test_an_unknown_word_does_not_pull_its_neighbour_into_omitted_speech():
    first, *rest = tokens_of(labels := some_labels(20))
    tokens = [first, Token("Abc", [], Role.UNKNOWN), *rest[3:]]
    log_probs = heard([labels[0], *some_labels(150, seed=3), *labels], wrong_share=0)
    assert firsts_of(forced_alignment.forced(tokens, log_probs, Costs()))[0] == 4 * 151 + 1


def test_a_model_that_is_unsure_gives_no_misfit_and_one_that_is_sure_of_others_does():
    labels = some_labels(40)
    for doubt, is_flagged in {3: False, 9: True}.items():
        logits = np.zeros((160, 30))
        logits[:, 0], spikes = 12, 4 * np.arange(40) + 1
        logits[spikes, labels], logits[spikes, np.array(labels) % 29 + 1] = 20 - doubt, 20
        log_probs = log_softmax(logits, axis=1)
        assert bool(misfits_among(forced(labels, log_probs), log_probs)) == is_flagged


def test_unknown_words_side_by_side_divide_at_the_pause_and_leave_a_long_surplus_out():
    def owners(texts, firsts):
        tokens = [Token(text, [], Role.UNKNOWN, not place) for place, text in enumerate(texts)]
        last = len(texts) - 1
        run = [Spike(1, f, f + 1, min(n, last), Origin.UNKNOWN) for n, f in enumerate(firsts)]
        return [s.token if s.origin is Origin.UNKNOWN else None for s in shared_out(run, tokens)]

    assert owners(["Abcd", "Efgh"], [0, 4, 8, 30, 34, 38, 42, 46]) == [0] * 3 + [1] * 5
    assert owners(["Abcdefghi", "Jkl"], range(0, 32, 4)) == [0] * 6 + [1] * 2
    assert owners(["Abcde"], [*range(0, 120, 4), 150, 154, 158, 162]) == [None] * 30 + [0] * 4


def test_the_score_is_the_labels_share_of_all_paths():
    log_probs = log_softmax(2 * np.random.default_rng(0).standard_normal((6, 4)), axis=1)
    chances = {}
    for path in itertools.product(range(4), repeat=6):
        labels = collapsed(np.array(path))
        chances[labels] = chances.get(labels, 0) + np.exp(log_probs[range(6), path].sum())
    options = {middle: chances[1, middle, 3] for middle in (1, 2, 3)}
    score, rival = fit_of(1, [1, 2, 3], spans_of([1, 2, 3], log_probs), log_probs)
    assert score == pytest.approx(options[2] / (sum(options.values()) + chances[1, 3]))
    assert rival == max((1, 3), key=options.get)


def test_boundaries_are_the_medians_over_all_orderings():
    random, times = np.random.default_rng(0), [0.30, 0.33, 0.37]
    edges = Edges(*random.standard_normal((2, 70, KINDS)), np.zeros(70))
    guesses = [boundaries._Guess(time, 0.03, kind, kind + 1) for kind, time in enumerate(times)]
    steps = np.arange(70)
    a, b, c = (
        np.exp(edges.ends[:, k] + edges.starts[:, k + 1] - 0.5 * ((steps / 100 - t) / 0.03) ** 2)
        for k, t in enumerate(times)
    )
    apart = steps[None] - steps[:, None] >= 2
    joint = np.einsum("a,b,c,ab,bc->abc", a, b, c, apart, apart)
    sums = [joint.sum(axis=others).cumsum() for others in ((1, 2), (0, 2), (0, 1))]
    medians = [np.interp(one[-1] / 2, one, steps + 0.5) * STEP_SECONDS for one in sums]
    assert boundaries._likeliest(guesses, edges) == pytest.approx(medians)
