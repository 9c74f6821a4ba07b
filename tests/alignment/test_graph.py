"""The search through the graph, against every path that a regular expression allows."""

import functools
import itertools
import re

import numpy as np
import pytest
from scipy.special import log_softmax

from vinn_cli.alignment.graph import Costs, Origin, likeliest_spikes
from vinn_cli.alignment.transcript import Role, Segment, Token

FRAMES, COSTS = 6, Costs(0.5, 0.2, 0.7, 1.3, 0.9, 0.4)
# In a path, - is the blank, and a and b are given phones. The wildcards are E for speech omitted at
# an edge, o for that in a sentence, n for a note, and U and then u for an unknown word.
EDGE, GAP = "(E+|-*)", "(o+|-*)"


def token(*words, role=Role.WORD):
    """Each word is its pronunciations, divided by |."""
    form = [
        [tuple(Segment(sign, ("-ab".index(sign),)) for sign in one) for one in word.split("|")]
        for word in words
    ]
    return Token("word", [form] if form else [], role)


CASES = {
    "variants": ([token("ab|b|aa")], "(a+-*b+|b+|a+-+a+)", ""),
    "a repeat across words": ([token("a"), token("ab")], "a+(o+|-+)a+-*b+", ""),
    "an unknown word": ([token("a"), token(role=Role.UNKNOWN)], f"a+{GAP}U+u*", ""),
    "a note": (
        [token("a"), token(role=Role.NOTE), token("b")],
        f"a+{GAP}n*{GAP}b+",
        "",
    ),
    "a name": ([token("a", role=Role.OPTIONAL), token("b")], f"a*{GAP}b+", "a"),
    "a number": ([token("a", "b", role=Role.UNKNOWN)], "(a+-*b+|U+u*)", "U"),
}


@functools.cache
def paths_of(pattern):
    whole = re.compile(EDGE + pattern + EDGE)
    signs = [sign for sign in "-abEonUu" if sign in whole.pattern]
    return list(filter(whole.fullmatch, map("".join, itertools.product(signs, repeat=FRAMES))))


def score_of(path, log_probs, costly):
    any_phone = log_probs[:, 1:].max(axis=1) - COSTS.wildcard
    columns = dict(zip("-ab", log_probs.T, strict=False), U=any_phone)
    omitted = np.maximum(log_probs[:, 1:].max(axis=1) - COSTS.omitted_phone, log_probs[:, 0])
    columns |= dict.fromkeys("Eo", omitted)
    anything = np.maximum(any_phone, log_probs[:, 0])
    once = {"E": COSTS.omission_between_sentences, "o": COSTS.omission_in_a_sentence}
    once[costly] = COSTS.optional_word if costly == "a" else COSTS.other_form
    frames = sum(columns.get(sign, anything)[frame] for frame, sign in enumerate(path))
    return frames - sum(once.get(sign, 0) for sign, _ in itertools.groupby(path))


def outline_of(path):
    """Its given phones with their frames, and whether it has an unknown word."""
    return [(run[0][0], *run.span()) for run in re.finditer("a+|b+", path)], "U" in path


@pytest.mark.parametrize("case", CASES)
def test_it_finds_the_best_of_all_paths(case):
    (first, *others), pattern, costly = CASES[case]
    tokens, random = [first._replace(starts_sentence=True), *others], np.random.default_rng(0)
    for _ in range(12):
        log_probs = log_softmax(2 * random.standard_normal((FRAMES, 4)), axis=1)
        scores = {path: score_of(path, log_probs, costly) for path in paths_of(pattern)}
        least = max(scores.values()) - 1e-9  # two paths may tie
        best = [outline_of(path) for path, score in scores.items() if score > least]
        spikes = likeliest_spikes(tokens, log_probs, COSTS)
        given = [("-ab"[s.output], s.first, s.last) for s in spikes if s.origin is Origin.GIVEN]
        assert (given, any(spike.origin is Origin.UNKNOWN for spike in spikes)) in best


def test_phones_that_need_more_frames_than_there_are_have_no_path():
    assert likeliest_spikes([token("aa")], np.log(np.full((2, 4), 0.25)), COSTS) is None
