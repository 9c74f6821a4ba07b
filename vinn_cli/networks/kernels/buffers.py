"""Memory for the kernels: aligned, padded to whole vectors, and kept between steps."""

import numpy as np

from vinn_cli.jit import compiled
from vinn_cli.networks.kernels.simd import LANES, advance, at, copy, transpose_block, whole_vectors

NO_WEIGHT = -1
_LINE = 16  # floats in a cache line


def row_stride(columns: int) -> int:
    """Whole vectors, and no multiple of 256 bytes, which would crowd a few cache sets."""
    stride = whole_vectors(columns)
    return stride if stride % 64 else stride + _LINE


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
        self._slots, self._places = slots[first], places[first]
        self._lengths = np.diff(first, append=len(slots))

    def pack(self, weights: np.ndarray) -> None:
        _copy_runs(weights, self._places, self._by_output, self._slots, self._lengths)
        _transpose(self._by_output, self._by_input)

    def unpack_gradient(self, gradient: np.ndarray) -> None:
        _copy_runs(self.gradient, self._slots, gradient, self._places, self._lengths)


@compiled
def _copy_runs(
    source: np.ndarray, froms: np.ndarray, target: np.ndarray, tos: np.ndarray, lengths: np.ndarray
) -> None:
    for run in range(len(lengths)):
        copy(advance(at(source, 0), froms[run]), advance(at(target, 0), tos[run]), lengths[run])


@compiled
def _transpose(source: np.ndarray, target: np.ndarray) -> None:
    for row in range(0, len(source), LANES):
        for column in range(0, len(target), LANES):
            corner, mirrored = advance(at(source, row), column), advance(at(target, column), row)
            transpose_block(corner, source.shape[1], mirrored, target.shape[1])
