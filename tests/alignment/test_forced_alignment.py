import itertools

import numpy as np
import pytest
from scipy.special import log_softmax

from vinn_cli.alignment import boundaries, forced_alignment
from vinn_cli.alignment.phone_edges import KINDS, STEP_SECONDS, Edges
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


def test_the_cut_search_finds_what_the_whole_one_does():
    labels = some_labels(600)
    found = forced_alignment.forced(labels, log_probs := heard(labels))
    assert np.array_equal(found.spans, spans_of(labels, log_probs)) and not found.misfits


@pytest.mark.parametrize("is_right", [True, False])
def test_its_work_grows_with_the_length_and_not_its_square(is_right, monkeypatch):
    cells = []
    monkeypatch.setattr(forced_alignment, "_MOST_CELLS", 20_000)
    monkeypatch.setattr(
        forced_alignment, "spans_of", lambda a, b: cells.append(len(a) * len(b)) or spans_of(a, b)
    )

    def work(count):
        cells.clear()
        forced_alignment.forced(some_labels(count, 1 if is_right else 2), heard(some_labels(count)))
        return sum(cells)

    assert work(4000) < 2 * 8 * work(500)


@pytest.mark.parametrize("change", ["added", "left out", "replaced"])
def test_a_wrong_passage_is_flagged_and_the_rest_stays_in_place(change):
    labels, other = some_labels(900), some_labels(200, seed=2)
    given = (
        labels[:300] + other * (change != "left out") + labels[300 if change == "added" else 500 :]
    )
    spans, ((first, last),) = forced_alignment.forced(given, heard(labels))
    assert first == pytest.approx(4 * 300, abs=80)
    assert last == pytest.approx(4 * (300 if change == "added" else 500), abs=80)
    assert np.array_equal(spans[:250, 0], 4 * np.arange(250) + 1)
    assert np.array_equal(spans[-250:, 0], 4 * np.arange(650, 900) + 1)


def test_the_score_is_the_labels_share_of_all_paths():
    log_probs = log_softmax(2 * np.random.default_rng(0).standard_normal((6, 4)), axis=1)
    chances = {}
    for path in itertools.product(range(4), repeat=6):
        labels = collapsed(np.array(path))
        chances[labels] = chances.get(labels, 0) + np.exp(log_probs[range(6), path].sum())
    options = {middle: chances[1, middle, 3] for middle in (1, 2, 3)}
    score, rival = forced_alignment.fit_of(1, [1, 2, 3], spans_of([1, 2, 3], log_probs), log_probs)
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
