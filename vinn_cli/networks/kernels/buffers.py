"""Memory for the kernels: aligned, padded to whole vectors, and kept between steps."""

import numpy as np

from vinn_cli.jit import compiled
from vinn_cli.networks.kernels.simd import LANES, advance, at, copy, transpose_block, whole_vectors

NO_WEIGHT = -1
_LINE = 16  # floats in a cache line


def row_stride(columns: int) -> int:
    """Long rows take an odd number of cache lines: an even one would crowd a few cache sets."""
    return whole_vectors(columns) if columns <= 56 else (-(-columns // _LINE) | 1) * _LINE


def aligned_zeros(rows: int, columns: int) -> np.ndarray:
    memory = np.zeros(rows * columns + _LINE, np.float32)
    start = -memory.ctypes.data // memory.itemsize % _LINE
    return memory[start : start + rows * columns].reshape(rows, columns)


class Rows:
    """A matrix that grows on demand; fresh pages at every step would cost more than the sums."""

    def __init__(self, columns: int) -> None:
        self._memory = aligned_zeros(0, columns)

    def take(self, count: int) -> np.ndarray:
        if count > len(self._memory):
            self._memory = aligned_zeros(count, self._memory.shape[1])
        return self._memory[:count]

    def zeros(self, count: int) -> np.ndarray:
        rows = self.take(count)
        rows.fill(0)
        return rows


class PackedMatrix:
    """Weights copied from the flat vector into a padded matrix, and that matrix's transpose."""

    def __init__(self, positions: np.ndarray, margin: int = 0) -> None:
        """[outputs, inputs] places in the flat vector; NO_WEIGHT stands for a zero.

        `margin` is spare columns, for vector loads that start between two vectors.
        """
        outputs, inputs = positions.shape
        self.outputs, self.inputs = whole_vectors(outputs), whole_vectors(inputs)
        self._by_output = aligned_zeros(self.outputs, row_stride(inputs + margin))
        self._by_input = aligned_zeros(self.inputs, row_stride(outputs))
        self.by_output, self.by_input = self._by_output[:outputs], self._by_input[:inputs]
        self.gradient = aligned_zeros(outputs, self._by_output.shape[1])

        # Runs of weights that are adjacent both here and in the flat vector.
        row, column = np.nonzero(positions != NO_WEIGHT)
        slots, places = row * self.gradient.shape[1] + column, positions[row, column]
        first = np.flatnonzero(
            (np.diff(slots, prepend=-2) != 1) | (np.diff(places, prepend=-2) != 1)
        )
        self._runs = np.column_stack(
            [places[first], slots[first], np.diff(first, append=len(slots))]
        )

    def pack(self, weights: np.ndarray) -> None:
        _pack(weights, self._runs, self._by_output, self._by_input)

    def unpack_gradient(self, gradient: np.ndarray) -> None:
        _unpack(self.gradient, self._runs, gradient)


@compiled
def _pack(
    weights: np.ndarray, runs: np.ndarray, matrix: np.ndarray, transposed: np.ndarray
) -> None:
    for run in range(len(runs)):
        copy(at(weights, runs[run, 0]), advance(at(matrix, 0), runs[run, 1]), runs[run, 2])
    for row in range(0, len(matrix), LANES):
        for column in range(0, len(transposed), LANES):
            corner, mirrored = (
                advance(at(matrix, row), column),
                advance(at(transposed, column), row),
            )
            transpose_block(corner, matrix.shape[1], mirrored, transposed.shape[1])


@compiled
def _unpack(matrix: np.ndarray, runs: np.ndarray, gradient: np.ndarray) -> None:
    for run in range(len(runs)):
        copy(advance(at(matrix, 0), runs[run, 1]), at(gradient, runs[run, 0]), runs[run, 2])
