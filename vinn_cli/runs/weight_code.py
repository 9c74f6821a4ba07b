"""Weights as whole multiples of a step, and the adaptive code of those multiples.

A matrix is coded one anti-diagonal at a time, so that each weight's code can depend on how large
the weights before it are in its row and in its column. A reader must repeat every probability bit
for bit, so they come from sums, products and quotients alone, which all processors round alike.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from vinn_cli.runs import range_coder

# A magnitude is coded as its bucket, and then its place in the bucket together with its sign.
_BUCKETS = np.array([0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 48, *(2 ** np.arange(6, 22))])
_PLACES = (2 * np.diff(_BUCKETS)).astype(np.int32)
_PLACE_BITS = np.r_[0, np.log2(_PLACES[1:])]
# The contexts are ranges of the expected magnitude.
_CONTEXT_EDGES = np.cumprod(np.r_[0.01, np.full(33, 1.35)])
_BORROWED = 2  # weights of its matrix's mean magnitude, with which a row or a column starts
_HALF_OCTAVE = math.sqrt(2)


class Grid(NamedTuple):
    """A matrix's quantisation step, which each row and column scales by some half octaves."""

    step: float
    row_levels: np.ndarray
    column_levels: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_levels), len(self.column_levels)

    def steps(self) -> np.ndarray:
        levels = self.row_levels[:, None].astype(int) + self.column_levels
        return np.ldexp(self.step * np.where(levels % 2, _HALF_OCTAVE, 1), levels // 2)


class _Diagonal(NamedTuple):
    matrix: int
    rows: np.ndarray
    columns: np.ndarray
    probabilities: np.ndarray  # [weights, buckets]


def matrix_shape(shape: Sequence[int]) -> tuple[int, int]:
    """Return a block's shape as a matrix. A vector is folded near square, for few diagonals."""
    size = math.prod(shape)
    if len(shape) > 1 and 1 < shape[0] < size:
        return shape[0], size // shape[0]
    rows = max(n for n in range(1, math.isqrt(size) + 1) if size % n == 0)
    return rows, size // rows


def encode(
    targets: Sequence[np.ndarray], stiffnesses: Sequence[np.ndarray], bit_price: float
) -> tuple[list[np.ndarray], np.ndarray]:
    """Quantise and entropy-code the targets. Return the integers and their code.

    Each target gets the integer q that minimises stiffness * (q - target)^2 + bit_price * bits,
    among zero and its nearest few integers.
    """
    queue, model = _coder()
    encoder, categorical = queue.RangeEncoder(), model.Categorical(perfect=False)

    def choose(at: _Diagonal) -> np.ndarray:
        target, each = targets[at.matrix][at.rows, at.columns], np.arange(len(at.rows))
        size = np.abs(target).clip(max=_BUCKETS[-1] - 1)
        options = np.stack([0 * size, (size - 1).clip(0), size, np.ceil(size)]).astype(np.int64)
        buckets = _BUCKETS.searchsorted(options, "right") - 1
        bits = _PLACE_BITS[buckets] - np.log2(at.probabilities[each, buckets])
        errors = stiffnesses[at.matrix][at.rows, at.columns] * np.square(options - size)
        best = (errors + bit_price * bits).argmin(axis=0)
        magnitude, bucket = options[best, each], buckets[best, each]
        place = 2 * (magnitude - _BUCKETS[bucket]) + (target < 0)
        encoder.encode(bucket.astype(np.int32), categorical, at.probabilities)
        places = place[bucket > 0].astype(np.int32)
        encoder.encode(places, model.Uniform(), _PLACES[bucket[bucket > 0]])
        return np.where(target < 0, -magnitude, magnitude)

    multiples = list(_adaptively([target.shape for target in targets], choose))
    return multiples, encoder.get_compressed()


def decode(code: np.ndarray, shapes: Sequence[tuple[int, int]]) -> list[np.ndarray]:
    queue, model = _coder()
    decoder, categorical = queue.RangeDecoder(code), model.Categorical(perfect=False)

    def read(at: _Diagonal) -> np.ndarray:
        bucket = decoder.decode(categorical, at.probabilities)
        place = np.zeros_like(bucket)
        place[bucket > 0] = decoder.decode(model.Uniform(), _PLACES[bucket[bucket > 0]])
        return (_BUCKETS[bucket] + place // 2) * (1 - 2 * (place % 2))

    return list(_adaptively(shapes, read))


def _adaptively(
    shapes: Sequence[Sequence[int]], multiples_at: Callable[[_Diagonal], np.ndarray]
) -> Iterator[np.ndarray]:
    """Yield each matrix. The encoder and the decoder share this order and these probabilities."""
    means = np.r_[_CONTEXT_EDGES, _CONTEXT_EDGES[-1]][:, None]
    counts = -3 * np.diff(np.square(means / (means + _BUCKETS)), axis=1)  # a first guess
    seen = np.full(len(counts), 3.0)
    for number, (height, width) in enumerate(shapes):
        matrix = np.zeros((height, width), np.int64)
        row_sums, column_sums, total, done = np.zeros(height), np.zeros(width), 1, 1
        for diagonal in range(height + width - 1):
            rows = np.arange(max(0, diagonal - width + 1), min(height, diagonal + 1))
            columns, mean = diagonal - rows, total / done
            in_row = (row_sums[rows] + _BORROWED * mean) / (columns + _BORROWED)
            in_column = (column_sums[columns] + _BORROWED * mean) / (rows + _BORROWED)
            contexts = _CONTEXT_EDGES.searchsorted(in_row * in_column / mean)
            at = _Diagonal(number, rows, columns, counts[contexts] / seen[contexts, None])
            matrix[rows, columns] = multiples_at(at)
            magnitudes = np.abs(matrix[rows, columns])
            np.add.at(counts, (contexts, _BUCKETS.searchsorted(magnitudes, "right") - 1), 1.0)
            np.add.at(seen, contexts, 1.0)
            row_sums[rows] += magnitudes
            column_sums[columns] += magnitudes
            total, done = total + int(magnitudes.sum()), done + len(rows)
        yield matrix


def _coder() -> tuple[Any, Any]:
    """Return the modules that hold the range coder and its models."""
    try:
        import constriction
    except ImportError:
        return range_coder, range_coder
    return constriction.stream.queue, constriction.stream.model
