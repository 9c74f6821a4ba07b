"""A Python version of constriction's range coder, for systems that lack it, such as Arm Linux.

It has only the calls that `weight_code` makes, and is about ten times slower.
"""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

import numpy as np

_PRECISION, _WORD = 24, 32  # bits
_ONE, _STATE = 1 << _PRECISION, 1 << 2 * _WORD


class Categorical:
    def __init__(self, perfect: bool) -> None:
        assert not perfect

    def edges(self, probabilities: np.ndarray) -> Iterator[Any]:
        """Yield each symbol's cumulative distribution in fixed point, from 0 up to `_ONE`."""
        sums, values = probabilities.cumsum(axis=1), probabilities.shape[1]
        scaled = (sums[:, :-1] * ((_ONE - values) / sums[:, -1:])).astype(np.int64)
        return ([0, *inner, _ONE] for inner in (scaled + np.arange(1, values)).tolist())


class Uniform:
    def edges(self, sizes: np.ndarray) -> Iterator[Any]:
        return map(_EvenEdges, sizes.tolist())


class _EvenEdges:
    """The edges of a uniform distribution, in which the last value takes the remainder."""

    def __init__(self, values: int) -> None:
        self._values = values

    def __len__(self) -> int:
        return self._values + 1

    def __getitem__(self, value: int) -> int:
        return _ONE if value == self._values else value * (_ONE // self._values)


class RangeDecoder:
    def __init__(self, code: np.ndarray) -> None:
        self._words, self._range = iter(code.tolist()), _STATE - 1
        self._offset = next(self._words, 0) << _WORD | next(self._words, 0)

    def decode(self, model: Categorical | Uniform, parameters: np.ndarray) -> np.ndarray:
        symbols = []
        for edges in model.edges(parameters):
            scale = self._range >> _PRECISION
            if (quantile := self._offset // scale) >= _ONE:
                raise AssertionError("the code is invalid")  # as constriction does
            symbol = bisect_right(edges, quantile) - 1
            symbols.append(symbol)
            self._offset -= scale * edges[symbol]
            self._range = scale * (edges[symbol + 1] - edges[symbol])
            if self._range >> _WORD == 0:
                self._range <<= _WORD
                self._offset = self._offset << _WORD | next(self._words, 0)
        return np.array(symbols, np.int32)


class RangeEncoder:
    def __init__(self) -> None:
        self._words: list[int] = []
        self._lower, self._range = 0, _STATE - 1

    def encode(
        self, symbols: np.ndarray, model: Categorical | Uniform, parameters: np.ndarray
    ) -> None:
        for symbol, edges in zip(symbols.tolist(), model.edges(parameters), strict=True):
            scale = self._range >> _PRECISION
            carry, self._lower = divmod(self._lower + scale * edges[symbol], _STATE)
            self._range, place = scale * (edges[symbol + 1] - edges[symbol]), -1
            while carry:
                carry, self._words[place] = divmod(self._words[place] + carry, 1 << _WORD)
                place -= 1
            if self._range >> _WORD == 0:
                word, self._lower = divmod(self._lower << _WORD, _STATE)
                self._words.append(word)
                self._range <<= _WORD

    def get_compressed(self) -> np.ndarray:
        return np.array([*self._words, *divmod(self._lower, 1 << _WORD)], np.uint32)
