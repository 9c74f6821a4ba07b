"""The twin of `functional.linear` in 16-bit integers, of which x86 multiplies twice as many.

Each row of the inputs and of the weights is scaled to one length and rounded. By Cauchy and
Schwarz no sum can then overflow, and the error is a few ten-thousandths, whatever the outliers.
"""

from typing import NamedTuple

import numpy as np
import torch
from llvmlite import ir
from torch import Tensor
from torch.nn import functional

from vinn_cli.kernels import compiler
from vinn_cli.kernels.compiler import Kernel
from vinn_cli.kernels.ir import (
    FLOAT,
    WORD,
    Floats,
    Value,
    Variable,
    at_least,
    at_most,
    constant,
    current,
    loop,
)
from vinn_cli.kernels.matrices import rounded_up, vectors, zeros
from vinn_cli.kernels.programs import run

_LENGTH = 32_000.0
_SHORT = ir.IntType(16)
_TILE_ROWS = 6  # with two vectors of outputs, they fill sixteen registers
_BLOCK_ROWS = 16 * _TILE_ROWS  # the second-level cache holds them while the weights pass


class _Shorts(Floats):
    element, alignment, dtype = _SHORT, 2, "int16"


class _Pairs(Floats):
    """Two neighbours of a row, in one word."""

    element, alignment, dtype = WORD, 4, "int32"


class _Sizes(NamedTuple):
    inputs: int  # an even number
    outputs: int  # in whole panels


def is_faster() -> bool:
    target = compiler.target()
    return target == compiler.AVX2 or "+avx2" in target.features.split(",")


class RoundedLinear:
    """Any number of threads may call it at once."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        (self._outputs, inputs), width = weight.shape, _panel_width()
        self._sizes = _Sizes(rounded_up(inputs, 2), rounded_up(self._outputs, width))
        spare = self._sizes.outputs - self._outputs
        self._bias = functional.pad(bias, (0, spare)).numpy()
        shorts, self._steps = self._rounded(weight, self._sizes.outputs)
        panels = (
            shorts.view(np.int32).reshape(-1, width, self._sizes.inputs // 2).transpose(0, 2, 1)
        )
        self._panels = zeros(panels.size, np.int32).reshape(panels.shape)
        self._panels[:] = panels
        _multiply.address(self._sizes)  # compiled now, and not by two threads together

    def __call__(self, signal: Tensor) -> Tensor:
        rows = rounded_up(len(signal), _TILE_ROWS)
        shorts, steps = self._rounded(signal, rows)
        output = torch.empty(rows, self._sizes.outputs)
        weights = self._panels, self._steps, self._bias
        run(_multiply(self._sizes, rows, shorts.view(np.int32), steps, *weights, output.numpy()))
        return output[: len(signal), : self._outputs]

    def _rounded(self, matrix: Tensor, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """With rows of zeros up to so many; and what one step of each row is worth."""
        shorts, steps = np.zeros((rows, self._sizes.inputs), np.int16), np.zeros(rows, np.float32)
        run(_round(matrix.shape[1], len(matrix), matrix.contiguous().numpy(), shorts, steps))
        return shorts, steps


def _panel_width() -> int:
    return 2 * compiler.target().lanes


@Kernel
def _round(columns: int, rows: Value, matrix: Floats, shorts: _Shorts, steps: Floats) -> None:
    lanes = compiler.target().lanes
    for row in loop(0, rows):
        source, target = matrix + row * columns, shorts + row * rounded_up(columns, 2)
        squares, rest = Variable(constant(0.0, lanes)), constant(0.0)
        for column in loop(0, columns - columns % lanes, lanes):
            squares.value += (source + column).load(lanes) * (source + column).load(lanes)
        for column in range(columns - columns % lanes, columns):
            rest += source[column] * source[column]
        # A value that is not finite spoils its row's step, and so the row's results.
        steps[row] = step = at_least((squares.value.total() + rest).call("sqrt") / _LENGTH, 1e-20)
        for column, width in vectors(columns):
            whole = ((source + column).load(width) * (1.0 / step)).call("rint")
            (target + column).store(whole.converted(WORD).converted(_SHORT))


@Kernel
def _multiply(
    sizes: _Sizes,
    rows: Value,
    inputs: _Pairs,
    input_steps: Floats,
    panels: _Pairs,
    weight_steps: Floats,
    bias: Floats,
    outputs: Floats,
) -> None:
    """A panel is a few outputs' weights, as [pairs of inputs, outputs]."""
    lanes, depth = compiler.target().lanes, sizes.inputs // 2
    for block in loop(0, rows, _BLOCK_ROWS):
        for column in loop(0, sizes.outputs, _panel_width()):
            for first in loop(block, at_most(block + _BLOCK_ROWS, rows), _TILE_ROWS):
                sums = _tile(depth, inputs + first * depth, panels + column * depth)
                for (row, vector), total in sums.items():
                    place = column + vector * lanes
                    step = input_steps[first + row] * (weight_steps + place).load(lanes)
                    value = total.value.converted(FLOAT) * step + (bias + place).load(lanes)
                    (outputs + ((first + row) * sizes.outputs + place)).store(value)


def _tile(depth: int, inputs: _Pairs, panel: _Pairs) -> dict[tuple[int, int], Variable]:
    lanes = compiler.target().lanes
    cells = [(row, vector) for row in range(_TILE_ROWS) for vector in range(2)]
    sums = {cell: Variable(constant(0, lanes, WORD)) for cell in cells}
    for pair in loop(0, depth):
        weights = [(panel + (2 * pair + vector) * lanes).load(lanes) for vector in range(2)]
        for row, vector in cells:
            signal = inputs[row * depth + pair].splat(lanes)
            sums[row, vector].value += _paired_products(signal, weights[vector])
    return sums


def _paired_products(left: Value, right: Value) -> Value:
    """The sum of two products in each lane. LLVM knows this pattern as one instruction."""
    count = 2 * left.width
    wide = [
        Value(
            current.get().sext(
                side.cast(ir.VectorType(_SHORT, count)).code, ir.VectorType(WORD, count)
            )
        )
        for side in (left, right)
    ]
    products = wide[0] * wide[1]
    return products.shuffled(range(0, count, 2)) + products.shuffled(range(1, count, 2))
