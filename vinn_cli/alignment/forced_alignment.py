"""CTC forced alignment for recordings of any length, and scores of how well the labels fit."""

import bisect
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from rapidfuzz.distance import Levenshtein

from vinn_cli.decoding.label_spans import best_path_spans, spans_of

_SURE_MATCH = 8  # this many labels in a row do not match by chance
_MOST_CELLS = 2_000_000  # frames times labels, in one exact search
_FEW_FRAMES = 250
_RIVALS = 12
# A stretch fits badly if so small a share of so many labels is decoded as given.
_POOR_SHARE, _LEAST_POOR_STRETCH, _MATCH_THAT_ENDS_IT = 0.3, 20, 3


class _Match(NamedTuple):
    """A run of given labels that the best path has too."""

    given: int  # the first one's place
    decoded: int
    size: int


class Forced(NamedTuple):
    spans: np.ndarray  # each label's first frame, and the one after its last
    misfits: list[tuple[int, int]]  # likewise, for the stretches that do not fit


def forced(labels: Sequence[int], log_probs: np.ndarray) -> Forced:
    """Align the labels with the frames, and find the stretches that do not fit.

    The search is cut where the best path agrees with the labels, so its cost stays linear.
    """
    decoded, decoded_spans = best_path_spans(log_probs)
    blocks = Levenshtein.opcodes(list(labels), decoded.tolist()).as_matching_blocks()
    matches = [_Match(block.a, block.b, block.size) for block in blocks if block.size]
    cuts = [(0, 0), (len(labels), len(log_probs))]
    for given, found, size in sorted(matches, key=lambda match: -match.size):
        cut = given + size // 2, int(decoded_spans[found + size // 2, 0])
        place = bisect.bisect(cuts, cut)
        count, frames = np.subtract(cuts[place], cuts[place - 1])
        is_useful = (size >= _SURE_MATCH and frames > _FEW_FRAMES) or count * frames > _MOST_CELLS
        if is_useful and cut[0] > cuts[place - 1][0] and cut[1] > cuts[place - 1][1]:
            cuts.insert(place, cut)
    spans = [
        first_frame + _spans_in(labels[first:last], log_probs[first_frame:last_frame])
        for (first, first_frame), (last, last_frame) in itertools.pairwise(cuts)
    ]
    misfits = _misfits(matches, len(labels), decoded_spans, len(log_probs))
    return Forced(np.concatenate(spans), misfits)


def _spans_in(labels: Sequence[int], log_probs: np.ndarray) -> np.ndarray:
    count, frames = len(labels), len(log_probs)
    if count + np.count_nonzero(np.diff(labels) == 0) > frames:  # some were never said
        starts = np.arange(count) * frames // count
        return np.c_[starts, starts + 1]
    if count * frames > 10 * _MOST_CELLS and count > 1:  # nothing here is decoded as given
        early = _spans_in(labels[: count // 2], log_probs[: frames // 2])
        return np.r_[early, frames // 2 + _spans_in(labels[count // 2 :], log_probs[frames // 2 :])]
    return spans_of(labels, log_probs)


def _misfits(
    matches: list[_Match], count: int, decoded_spans: np.ndarray, frames: int
) -> list[tuple[int, int]]:
    def is_poor(inner: list[_Match], labels: int) -> bool:
        return sum(match.size for match in inner) < _POOR_SHARE * labels

    if is_poor(matches, max(count, len(decoded_spans))):
        return [(0, frames)]
    edged = [_Match(0, 0, 0), *matches, _Match(count, len(decoded_spans), 0)]
    good = [place for place, match in enumerate(edged) if not 0 < match.size < _MATCH_THAT_ENDS_IT]
    ends, starts, found = [1, *decoded_spans[:, 1]], [*decoded_spans[:, 0], frames - 1], []
    for first, last in itertools.pairwise(good):
        before, after = edged[first], edged[last]
        labels = max(after.given - before.given, after.decoded - before.decoded) - before.size
        if labels >= _LEAST_POOR_STRETCH and is_poor(edged[first + 1 : last], labels):
            found.append(
                (int(ends[before.decoded + before.size]) - 1, int(starts[after.decoded]) + 1)
            )
    return found


def option_probabilities(
    options: Sequence[Sequence[int]],
    place: slice,
    labels: Sequence[int],
    spans: np.ndarray,
    log_probs: np.ndarray,
) -> np.ndarray:
    """Return each option's probability in that place among the labels. Its neighbours may move."""
    before, after = (
        labels[max(0, place.start - 1) : place.start],
        labels[place.stop : place.stop + 1],
    )
    frames = torch.from_numpy(log_probs[_room_of(place, spans, len(log_probs))]).double()
    if not len(frames):
        return np.zeros(len(options))
    sequences = [[*before, *option, *after] for option in options]
    losses = torch.nn.functional.ctc_loss(
        frames[:, None].expand(-1, len(options), -1),
        torch.tensor([label for sequence in sequences for label in sequence]),
        [len(frames)] * len(options),  # type: ignore[arg-type]
        list(map(len, sequences)),  # type: ignore[arg-type]
        reduction="none",
    )
    return (-losses).softmax(dim=0).nan_to_num(0).numpy()  # all are infinite where none fits


def _room_of(place: slice, spans: np.ndarray, frames: int) -> slice:
    """Return the frames between the labels that lie two places before and two places after."""
    first = spans[place.start - 2, 1] if place.start >= 2 else 0
    return slice(first, spans[place.stop + 1, 0] if place.stop + 1 < len(spans) else frames)


def fit_of(
    place: int, labels: Sequence[int], spans: np.ndarray, log_probs: np.ndarray
) -> tuple[float, int | None]:
    """Return a label's probability against its rivals and a deletion, and the likeliest rival."""
    own = slice(place, place + 1)
    peaks = log_probs[_room_of(own, spans, len(log_probs))].max(axis=0, initial=-np.inf)
    ranked = np.argsort(-peaks, kind="stable")[: _RIVALS + 2].tolist()
    rivals = [label for label in ranked if label not in (0, labels[place])]
    options = [[labels[place]], [], *([rival] for rival in rivals)]
    shares = option_probabilities(options, own, labels, spans, log_probs)
    return float(shares[0]), rivals[shares[2:].argmax()] if rivals else None
