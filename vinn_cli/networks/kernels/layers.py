"""Dense and recurrent layers over the kernels.

A layer is built from the positions of its weights in the flat vector. `backward` must follow its
own `forward`: it reads what that left in the layer's buffers, and writes the layer's part of the
flat gradient. Returned matrices may have spare columns, and last until the layer's next call.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vinn_cli.networks.kernels import cells
from vinn_cli.networks.kernels.buffers import NO_WEIGHT, PackedMatrix, Rows, row_stride
from vinn_cli.networks.kernels.matmul import multiply, multiply_transposed
from vinn_cli.networks.kernels.scan import scan_backward, scan_forward
from vinn_cli.networks.kernels.simd import LANES, whole_vectors
from vinn_cli.networks.kernels.wavefronts import Wavefronts, gather, scatter_add


class Dense:
    """inputs @ weight.T + bias."""

    def __init__(self, weight: np.ndarray, bias: np.ndarray | None = None) -> None:
        self._matrix = PackedMatrix(weight)
        self._bias = bias
        self._outputs = Rows(self._matrix.outputs)
        self._d_inputs = Rows(self._matrix.inputs)

    def forward(self, weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        self._inputs = _in_whole_vectors(inputs)
        self._matrix.pack(weights)
        outputs = self._outputs.take(len(inputs))
        multiply(inputs, self._matrix.by_input, outputs, self._matrix.outputs)
        if self._bias is not None:
            outputs[:, : len(self._bias)] += weights[self._bias]
        return outputs

    def backward(self, d_outputs: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        multiply_transposed(d_outputs, self._inputs, self._matrix.gradient, self._matrix.inputs)
        self._matrix.unpack_gradient(gradient)
        if self._bias is not None:
            gradient[self._bias] = d_outputs[:, : len(self._bias)].sum(axis=0)
        d_inputs = self._d_inputs.take(len(d_outputs))
        multiply(d_outputs, self._matrix.by_output, d_inputs, self._matrix.inputs)
        return d_inputs


def _in_whole_vectors(matrix: np.ndarray) -> np.ndarray:
    spare = -matrix.shape[1] % LANES
    return np.pad(matrix, ((0, 0), (0, spare))) if spare else matrix


class Direction(NamedTuple):
    """The positions of one scan direction's weights."""

    input: np.ndarray  # [gate * cells, inputs]
    recurrent: np.ndarray  # [gate * cells, axis * cells]
    bias: np.ndarray  # [gate * cells]
    peephole: np.ndarray | None = None  # [4 * cells]


class _Bundle:
    """Directions that share vector lanes, run as one layer with block-diagonal weights."""

    def __init__(self, cell: int, directions: Sequence[Direction], first: int) -> None:
        count, gates = len(directions), cells.GATES[cell]
        self._cell = cell
        self._directions = slice(first, first + count)
        self._cells = size = len(directions[0].bias) // gates
        self._inputs = inputs = directions[0].input.shape[1]
        self._units = units = count * size
        self._input_columns = np.zeros(count, np.int64)
        self._output_columns = np.arange(first, first + count) * size
        lanes, axes = whole_vectors(units), directions[0].recurrent.shape[1] // size

        # The bias is the weight of one more input, which is always 1.
        projection = np.full((gates, lanes, count * inputs + 1), NO_WEIGHT)
        recurrent = np.full((gates, lanes, axes, units), NO_WEIGHT)
        peepholes = np.full((4, lanes), NO_WEIGHT)
        for index, direction in enumerate(directions):
            own = slice(index * size, (index + 1) * size)
            own_inputs = slice(index * inputs, (index + 1) * inputs)
            projection[:, own, own_inputs] = direction.input.reshape(gates, size, inputs)
            projection[:, own, -1] = direction.bias.reshape(gates, size)
            recurrent[:, own, :, own] = direction.recurrent.reshape(gates, size, axes, size)
            if direction.peephole is not None:
                peepholes[:, own] = direction.peephole.reshape(4, size)
        self._projection = PackedMatrix(projection.reshape(gates * lanes, -1))
        self._recurrent = PackedMatrix(recurrent.reshape(gates * lanes, -1))
        self._peepholes = PackedMatrix(peepholes.reshape(1, -1))
        self._matrices = [self._projection, self._recurrent]
        if cell == cells.MDLSTM:
            self._matrices.append(self._peepholes)

        feedback = whole_vectors((axes - 1) * units + lanes)
        self._rows = Rows(self._projection.inputs, fill=1)  # gathering leaves the bias's 1 alone
        self._d_rows = Rows(self._projection.inputs)
        self._gates = Rows(row_stride(gates * lanes))
        self._feedback, self._d_feedback = Rows(feedback), Rows(feedback)
        self._states, self._d_states = Rows(lanes), Rows(lanes)
        self._outputs = Rows(lanes)

    def forward(
        self, weights: np.ndarray, inputs: np.ndarray, plan: Wavefronts, grid: np.ndarray
    ) -> None:
        for matrix in self._matrices:
            matrix.pack(weights)
        count, points, columns = len(inputs), plan.points[self._directions], self._recurrent.outputs
        rows, gates = self._rows.take(count), self._gates.take(count)
        states, outputs = self._states.take(count + 1), self._outputs.take(count + 1)
        states[-1] = outputs[-1] = 0
        gather(inputs, points, self._input_columns, self._inputs, rows)
        multiply(rows, self._projection.by_input, gates, columns)
        scan_forward(
            *(self._cell, self._units, plan.starts, plan.before),
            *(self._recurrent.by_input, self._peepholes.by_output),
            *(gates, self._feedback.take(count), states, outputs, columns),
        )
        scatter_add(outputs, points, self._output_columns, self._cells, grid)

    def backward(
        self, d_grid: np.ndarray, plan: Wavefronts, clip: float, gradient: np.ndarray
    ) -> None:
        count, points = len(d_grid), plan.points[self._directions]
        gates = self._gates.take(count)
        d_outputs = self._outputs.zeros(count + 1)  # the outputs live on in the feedback
        gather(d_grid, points, self._output_columns, self._cells, d_outputs)
        self._peepholes.gradient.fill(0)
        scan_backward(
            *(self._cell, self._units, plan.starts, plan.before),
            *(self._recurrent.by_output, self._peepholes.by_output, self._peepholes.gradient),
            *(gates, self._states.take(count + 1), self._d_states.zeros(count + 1), d_outputs),
            *(self._d_feedback.zeros(plan.widest), clip),
        )
        for matrix, inputs in ((self._recurrent, self._feedback), (self._projection, self._rows)):
            multiply_transposed(gates, inputs.take(count), matrix.gradient, matrix.inputs)
        for matrix in self._matrices:
            matrix.unpack_gradient(gradient)

    def add_input_gradient(self, plan: Wavefronts, d_inputs: np.ndarray) -> None:
        count, matrix = len(d_inputs), self._projection
        d_rows = self._d_rows.take(count)
        multiply(self._gates.take(count), matrix.by_output, d_rows, matrix.inputs)
        points = plan.points[self._directions]
        scatter_add(d_rows, points, self._input_columns, self._inputs, d_inputs)


class Recurrent:
    """All scan directions of one layer; their outputs lie side by side."""

    def __init__(
        self, cell: int, directions: Sequence[Direction], clip: float | None = None
    ) -> None:
        size = len(directions[0].bias) // cells.GATES[cell]
        together = max(1, min(LANES // size, len(directions)))
        self._bundles = [
            _Bundle(cell, directions[first : first + together], first)
            for first in range(0, len(directions), together)
        ]
        self._clip = math.inf if clip is None else float(clip)
        self._outputs = Rows(len(directions) * size)
        self._d_inputs = Rows(whole_vectors(directions[0].input.shape[1]))

    def forward(self, weights: np.ndarray, inputs: np.ndarray, plan: Wavefronts) -> np.ndarray:
        self._plan = plan
        outputs = self._outputs.zeros(len(inputs))
        for bundle in self._bundles:
            bundle.forward(weights, inputs, plan, outputs)
        return outputs

    def backward(self, d_outputs: np.ndarray, gradient: np.ndarray) -> None:
        for bundle in self._bundles:
            bundle.backward(d_outputs, self._plan, self._clip, gradient)

    def input_gradient(self) -> np.ndarray:
        """Follows `backward`. The first layer has no use for it."""
        d_inputs = self._d_inputs.zeros(len(self._plan.before))
        for bundle in self._bundles:
            bundle.add_input_gradient(self._plan, d_inputs)
        return d_inputs
