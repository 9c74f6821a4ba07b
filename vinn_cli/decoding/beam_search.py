"""CTC prefix beam search, with an n-gram language model.

The libraries that have one lack wheels for Python 3.13 (flashlight-text) or NumPy 2 (pyctcdecode).
"""

import functools
import math

import numpy as np
from scipy.special import softmax

from vinn_cli.decoding.ctc import Labels
from vinn_cli.decoding.ngram import Context, NGram

_LEAST_PROBABILITY = 1e-4  # a less likely label is not tried in a frame

# This holds each prefix's probability, split into paths that end in a blank and in a label.
_Beam = dict[int, list[float]]


class _Prefixes:
    """A trie of numbered prefixes, so that extending one costs the same at any length."""

    def __init__(self, order: int) -> None:
        self.parents, self.last_labels, self.contexts = [0], [0], [(0,) * (order - 1)]
        self._numbers: dict[tuple[int, int], int] = {}

    def extended(self, prefix: int, label: int) -> int:
        number = self._numbers.setdefault((prefix, label), len(self.parents))
        if number == len(self.parents):
            self.parents.append(prefix)
            self.last_labels.append(label)
            self.contexts.append((*self.contexts[prefix], label)[1:])
        return number

    def labels(self, prefix: int) -> Labels:
        backwards = []
        while prefix:
            backwards.append(self.last_labels[prefix])
            prefix = self.parents[prefix]
        return tuple(reversed(backwards))


class BeamSearch:
    """Maximises log p(labels | audio) + weight * (log p(labels) + an insertion bonus per label).

    The bonus is the n-gram's mean cost of a label. Without it, a greater weight would favour
    deletions.
    """

    def __init__(self, ngram: NGram, weight: float, width: int) -> None:
        self._ngram, self._weight, self._width = ngram, weight, width
        self._factors = functools.lru_cache(ngram.contexts_kept)(self._factors_after)

    def _factors_after(self, context: Context) -> list[float]:
        bonus = math.exp(self._ngram.nats_a_label)
        return ((bonus * self._ngram.probabilities(context)) ** self._weight).tolist()

    def __call__(self, logits: np.ndarray) -> Labels:
        prefixes, beam = _Prefixes(self._ngram.order), {0: [1.0, 0.0]}
        frames = softmax(logits.astype(np.float64), axis=1)
        likeliest = np.argsort(-frames[:, 1:], kind="stable")[:, : self._width] + 1
        for p, labels in zip(frames.tolist(), likeliest.tolist(), strict=True):
            tried = [label for label in labels if p[label] >= _LEAST_PROBABILITY]
            following = self._after_frame(beam, prefixes, p, tried)
            best = sorted(following.items(), key=lambda item: -sum(item[1]))[: self._width]
            scale = sum(best[0][1]) or 1.0  # so that a long utterance does not underflow
            beam = {prefix: [blank / scale, label / scale] for prefix, (blank, label) in best}
        ends = {
            prefix: sum(beam[prefix]) * self._factors(prefixes.contexts[prefix])[0]
            for prefix in beam
        }
        return prefixes.labels(max(ends, key=ends.__getitem__))

    def _after_frame(
        self, beam: _Beam, prefixes: _Prefixes, p: list[float], tried: list[int]
    ) -> _Beam:
        last_labels = prefixes.last_labels
        following = {
            prefix: [(in_blank + in_label) * p[0], in_label * p[last_labels[prefix]]]
            for prefix, (in_blank, in_label) in beam.items()
        }
        if not tried:
            return following
        # A new prefix that is less likely than all of a full beam would be dropped at once.
        least = min(map(sum, following.values())) if len(beam) == self._width else 0.0
        extensions = {(prefixes.parents[prefix], last_labels[prefix]) for prefix in beam}
        for prefix, (in_blank, in_label) in beam.items():
            factors = self._factors(prefixes.contexts[prefix])
            for label in tried:
                ready = in_blank if label == last_labels[prefix] else in_blank + in_label
                arriving = ready * p[label] * factors[label]
                if arriving >= least or (prefix, label) in extensions:
                    following.setdefault(prefixes.extended(prefix, label), [0.0, 0.0])[1] += (
                        arriving
                    )
        return following
