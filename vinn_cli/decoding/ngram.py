"""An n-gram of labels with interpolated Kneser-Ney smoothing. Label 0 marks a start or an end."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

_DISCOUNT = 0.75
_PROBABILITIES_KEPT = 1_000_000

Context = tuple[int, ...]


class NGram:
    def __init__(self, table: np.ndarray, classes: int) -> None:
        """Each row of `table` holds `order` labels, and then their count."""
        self.table, self.order, self._classes = table, table.shape[1] - 1, classes
        # Only this many contexts are cached, because all of them would take gigabytes.
        self.contexts_kept = max(100, _PROBABILITIES_KEPT // classes)
        self.probabilities = functools.lru_cache(self.contexts_kept)(self._probabilities)

    @classmethod
    def counted(cls, sequences: Iterable[Sequence[int]], order: int, classes: int) -> Self:
        counts: Counter[Context] = Counter()
        for sequence in sequences:
            edged = (0,) * (order - 1) + (*sequence, 0)
            counts.update(edged[first : first + order] for first in range(len(sequence) + 1))
        return cls(np.array([(*gram, n) for gram, n in sorted(counts.items())], np.int32), classes)

    @functools.cached_property
    def _followers(self) -> dict[Context, Counter[int]]:
        """The counts after each context, built on first use, as most commands never need them."""
        followers: dict[Context, Counter[int]] = defaultdict(Counter)
        counts = Counter({tuple(gram): count for *gram, count in self.table.tolist()})
        for _ in range(self.order):
            for gram, count in counts.items():
                followers[gram[:-1]][gram[-1]] = count
            # Lower orders use continuation counts: the distinct labels that precede a gram.
            counts = Counter(gram[1:] for gram in counts)
        return followers

    def _probabilities(self, context: Context) -> np.ndarray:
        """Return the probability of each next label. Label 0 is the end of the sequence."""
        if context not in self._followers:
            return self.probabilities(context[1:])
        followers, uniform = self._followers[context], np.full(self._classes, 1 / self._classes)
        shorter = self.probabilities(context[1:]) if context else uniform
        masses = _DISCOUNT * len(followers) * shorter
        masses[list(followers)] += np.array(list(followers.values())) - _DISCOUNT
        return masses / followers.total()

    @functools.cached_property
    def nats_a_label(self) -> float:
        """The mean negative log probability of the labels that it was trained on."""
        grams = self.table[:, :-1].tolist()
        chances = [self.probabilities(tuple(context))[label] for *context, label in grams]
        return float(np.average(-np.log(chances), weights=self.table[:, -1]))
