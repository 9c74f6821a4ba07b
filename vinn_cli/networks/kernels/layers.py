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
from vinn_cli.networks.kernels.scan import Sizes, scan_backward, scan_forward, scratch_rows
from vinn_cli.networks.kernels.simd import LANES, whole_vectors
from vinn_cli.networks.kernels.wavefronts import Wavefronts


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
            gradient[self._bias] = d_outputs.sum(axis=0)[: len(self._bias)]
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
    """The weights of directions that share vector lanes, and what their scan leaves behind."""

    def __init__(self, sizes: Sizes, directions: Sequence[Direction]) -> None:
        gates, size, inputs = cells.GATES[sizes.cell], sizes.cells, sizes.inputs
        units, lanes = len(directions) * size, sizes.columns // gates
        axes = directions[0].recurrent.shape[1] // size
        recurrent = np.full((gates, lanes, axes, units), NO_WEIGHT)
        inward = np.full((gates, lanes, len(directions) * inputs + 1), NO_WEIGHT)
        peepholes = np.full((4, lanes), NO_WEIGHT)
        for index, direction in enumerate(directions):
            own = slice(index * size, (index + 1) * size)
            own_inputs = slice(index * inputs, (index + 1) * inputs)
            recurrent[:, own, :, own] = direction.recurrent.reshape(gates, size, axes, size)
            inward[:, own, own_inputs] = direction.input.reshape(gates, size, inputs)
            inward[:, own, -1] = direction.bias.reshape(gates, size)
            if direction.peephole is not None:
                peepholes[:, own] = direction.peephole.reshape(4, size)
        blocks = [block.reshape(sizes.columns, -1) for block in (recurrent, inward)]
        self.weights = PackedMatrix(np.hstack(blocks), margin=LANES)
        self.peepholes = PackedMatrix(peepholes.reshape(1, -1))
        self.matrices = [self.weights] + [self.peepholes] * (sizes.cell == cells.MDLSTM)
        self.sources = Rows(row_stride(self.weights.inputs))
        self.gates = Rows(row_stride(sizes.columns))
        self.states = Rows(lanes)


class Recurrent:
    """All scan directions of one layer; their outputs lie side by side."""

    def __init__(
        self, cell: int, directions: Sequence[Direction], clip: float | None = None
    ) -> None:
        size, inputs = len(directions[0].bias) // cells.GATES[cell], directions[0].input.shape[1]
        # Narrow directions share a vector: four of two cells fill one.
        together = min(len(directions), 4 if size <= 2 else 2 if size <= 4 else 1)
        lanes = whole_vectors(together * size)
        self._sizes = Sizes(cell, together, size, inputs, cells.GATES[cell] * lanes)
        self._bundles = {
            first: _Bundle(self._sizes, directions[first : first + together])
            for first in range(0, len(directions), together)
        }
        self._clip = math.inf if clip is None else float(clip)
        self._grid, self._d_inputs = Rows(len(directions) * size), Rows(whole_vectors(inputs))
        self._outputs, self._d_states = Rows(lanes), Rows(lanes)
        self._scratch = Rows(self._bundles[0].weights.inputs + LANES)

    def forward(self, weights: np.ndarray, inputs: np.ndarray, plan: Wavefronts) -> np.ndarray:
        self._plan, count = plan, len(inputs)
        grid, outputs = self._grid.take(count), self._outputs.take(count + 1)
        for first, bundle in self._bundles.items():
            for matrix in bundle.matrices:
                matrix.pack(weights)
            scan_forward(
                self._sizes,
                *(plan.starts, plan.before, plan.points[first:]),
                *(bundle.weights.by_input, bundle.peepholes.by_output, inputs),
                *(bundle.sources.take(count), bundle.gates.take(count)),
                *(bundle.states.take(count + 1), outputs, grid),
                grid_column=first * self._sizes.cells,
            )
        return grid

    def backward(self, d_grid: np.ndarray, gradient: np.ndarray, to_inputs: bool) -> np.ndarray:
        """Returns the inputs' gradient, if asked: the first layer has no use for it."""
        plan, count = self._plan, len(d_grid)
        d_inputs = self._d_inputs.zeros(count if to_inputs else 0)
        # The outputs live on in `sources`, so their room takes their gradient.
        d_states, d_outputs = self._d_states.take(count + 1), self._outputs.take(count + 1)
        scratch = self._scratch.take(scratch_rows(plan.widest))
        for first, bundle in self._bundles.items():
            scan_backward(
                self._sizes,
                *(plan.starts, plan.before, plan.points[first:]),
                *(bundle.weights.by_output, bundle.peepholes.by_output),
                *(bundle.weights.gradient, bundle.peepholes.gradient),
                *(bundle.sources.take(count), bundle.gates.take(count)),
                *(bundle.states.take(count + 1), d_states, d_outputs, scratch, d_grid),
                grid_column=first * self._sizes.cells,
                d_inputs=d_inputs,
                clip=self._clip,
            )
            for matrix in bundle.matrices:
                matrix.unpack_gradient(gradient)
        return d_inputs
