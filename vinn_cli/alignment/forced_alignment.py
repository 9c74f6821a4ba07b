"""Forced alignment for recordings of any length, by cutting the search into sections."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from vinn_cli.alignment.graph import Costs, Origin, Spike, likeliest_spikes
from vinn_cli.alignment.transcript import Role, Token
from vinn_cli.decoding.label_spans import best_path_spans

# A section's size is its frames times its phones. One that is over the first limit is cut where the
# model surely hears the text. One that is over the second is cut in any case.
_QUICK_SIZE, _GREATEST_SIZE = 200_000, 4_000_000
_SURE_MARGIN = 6  # so many phones on each side of a cut do not match by chance
_NGRAM = 3


class _Cut(NamedTuple):
    token: int
    frame: int


def forced(tokens: Sequence[Token], log_probs: np.ndarray, costs: Costs) -> list[Spike]:
    """Return the phones of the tokens in order, with those that their wildcards took."""
    spikes = []
    for first, last in _sections(tokens, log_probs):
        own, frames = tokens[first.token : last.token], log_probs[first.frame : last.frame]
        ends_sentence = last.token == len(tokens) or tokens[last.token].starts_sentence
        found = likeliest_spikes(own, frames, costs, ends_sentence)
        spikes += [
            spike._replace(
                token=first.token + spike.token,
                first=first.frame + spike.first,
                last=first.frame + spike.last,
            )
            for spike in (_spread_evenly(own, frames) if found is None else found)
        ]
    return spikes


def _sections(tokens: Sequence[Token], log_probs: np.ndarray) -> Iterator[tuple[_Cut, _Cut]]:
    """Yield the sections in order. Their total size grows only in proportion to the recording."""
    phones_before = np.cumsum([0, *(len(token.usual_outputs) or 1 for token in tokens)])
    frames, margins = _anchors(tokens, log_probs)
    first, ends = _Cut(0, 0), [_Cut(len(tokens), len(log_probs))]
    while ends:
        last = ends[-1]
        size = (phones_before[last.token] - phones_before[first.token]) * (last.frame - first.frame)
        inner = np.arange(first.token + 1, last.token)
        middle = _Cut((first.token + last.token) // 2, (first.frame + last.frame) // 2)
        margin = margins[inner].max(initial=0)
        if margin and size > (_QUICK_SIZE if margin == _SURE_MARGIN else _GREATEST_SIZE):
            surest = inner[margins[inner] == margin]
            token = surest[np.abs(surest - middle.token).argmin()]
            ends.append(_Cut(int(token), int(frames[token])))
        elif len(inner) and size > _GREATEST_SIZE:  # nothing here is heard as it was written
            ends.append(middle)
        else:
            yield first, last
            first = ends.pop()


def _anchors(tokens: Sequence[Token], log_probs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the frame at which the best path seems to start each token, and a margin for each.

    The margin is the number of phones that match on both sides of that start, up to a limit. Single
    phones would match all over any speech that the text omits, so n-grams are compared.
    """
    each = [token.usual_outputs or [-1] * (token.role is Role.UNKNOWN) for token in tokens]
    given, (decoded, spans) = list(itertools.chain(*each)), best_path_spans(log_probs)
    frames, margins = np.zeros((2, len(given) + 1), int)
    edits = Levenshtein.opcodes(_ngrams(given), _ngrams(decoded.tolist()))
    for block in edits.as_matching_blocks():
        steps = np.arange(1, block.size + 1)
        frames[block.a + steps] = spans[block.b + steps, 0]
        margins[block.a + steps] = np.minimum(steps, block.size + _NGRAM - 1 - steps)
    starts = np.cumsum([0, *map(len, each[:-1])])
    is_said = np.array([bool(outputs) for outputs in each])
    return frames[starts], margins[starts].clip(max=_SURE_MARGIN) * is_said


def _ngrams(labels: list[int]) -> list[tuple[int, ...]]:
    return list(zip(*(labels[offset:] for offset in range(_NGRAM)), strict=False))


def _spread_evenly(tokens: Sequence[Token], log_probs: np.ndarray) -> list[Spike]:
    """Place tokens that have more phones than there are frames, so that some were never said."""
    spikes, any_phone = [], int(log_probs[:, 1:].max(axis=0).argmax()) + 1
    for place, token in enumerate(tokens):
        spikes += [
            Spike(output, 0, 0, place, Origin.GIVEN, None if number else segment)
            for segment in token.usual_segments
            for number, output in enumerate(segment.outputs)
        ]
        if token.role is Role.UNKNOWN and not token.forms:
            spikes.append(Spike(any_phone, 0, 0, place, Origin.UNKNOWN))
    firsts = [number * len(log_probs) // len(spikes) for number in range(len(spikes))]
    pairs = zip(spikes, firsts, strict=True)
    return [spike._replace(first=first, last=first + 1) for spike, first in pairs]
