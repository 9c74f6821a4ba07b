"""Matrix products from register tiles.

A recurrence multiplies a handful of rows at a time, thousands of times an utterance. At that size
a BLAS call spends longer on dispatch and packing than on arithmetic.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from vinn_cli.jit import compiled
from vinn_cli.networks.kernels.simd import (
    LANES,
    VECTOR_IR,
    Pointer,
    advance,
    at,
    emit_address,
    emit_splat,
)

# Vectors across a tile of 1, 2, 3 and 4 rows: as many as leave its sums in 16 registers.
_TILE_VECTORS = (8, 5, 3, 3)
_TILE_ROWS = len(_TILE_VECTORS)
# A block of the right operand stays in the first-level cache while the rows pass over it.
_DEPTH_BLOCK = 128
_ROW_BLOCK = 96


def _emit_tile(builder: Any, rows: int, vectors: int, arguments: Any) -> None:
    depth, add, left, left_row, left_column, right, right_row, out, out_row = arguments
    index = depth.type
    cells = [(row, vector) for row in range(rows) for vector in range(vectors)]
    targets, sums = {}, {}
    for row, vector in cells:
        offset = builder.add(builder.mul(out_row, index(row)), index(vector * LANES))
        targets[row, vector] = emit_address(builder, out, offset)
        present = builder.load(targets[row, vector], align=4, typ=VECTOR_IR)
        start = builder.select(add, present, VECTOR_IR(None))
        sums[row, vector] = cgutils.alloca_once_value(builder, start)
    with cgutils.for_range(builder, depth) as loop:
        left_k = builder.gep(left, [builder.mul(loop.index, left_column)])
        right_k = builder.gep(right, [builder.mul(loop.index, right_row)])
        for row, vector in cells:
            scalar = builder.load(builder.gep(left_k, [builder.mul(left_row, index(row))]))
            address = emit_address(builder, right_k, index(vector * LANES))
            operand = builder.load(address, align=4, typ=VECTOR_IR)
            product = builder.fmul(emit_splat(builder, scalar), operand, flags=["contract"])
            total = builder.fadd(builder.load(sums[row, vector]), product, flags=["contract"])
            builder.store(total, sums[row, vector])
    for cell in cells:
        builder.store(builder.load(sums[cell]), targets[cell], align=4)


@intrinsic
def _tile(_: Any, rows: Any, vectors: Any, operands: Any) -> Any:
    """Jump to the unrolled loop for a tile of this shape."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        index = arguments[0].type
        values = cgutils.unpack_tuple(builder, arguments[2])
        done = builder.append_basic_block("done")
        shape = builder.add(builder.mul(arguments[0], index(16)), arguments[1])
        switch = builder.switch(shape, done)
        for tile_rows, widest in enumerate(_TILE_VECTORS, start=1):
            for tile_vectors in range(1, widest + 1):
                block = builder.append_basic_block("tile")
                switch.add_case(index(tile_rows * 16 + tile_vectors), block)
                builder.position_at_end(block)
                _emit_tile(builder, tile_rows, tile_vectors, values)
                builder.branch(done)
        builder.position_at_end(done)
        return context.get_dummy_value()

    return types.void(types.intp, types.intp, operands), emit


@compiled
def multiply_rows(
    shape: tuple[int, int, int],
    left: tuple[Pointer, int, int],
    right: tuple[Pointer, int],
    out: tuple[Pointer, int],
    add: bool | np.bool_,
) -> None:
    """out (+)= left @ right, for shape (rows, depth, columns); operands come with their strides."""
    rows, depth, columns = shape
    left_start, left_row, left_column = left
    right_start, right_row = right
    out_start, out_row = out
    widest = _TILE_VECTORS[min(rows, _TILE_ROWS) - 1]
    for k in range(0, depth, _DEPTH_BLOCK):
        for column in range(0, columns, widest * LANES):
            vectors = min(widest, (columns - column) // LANES)
            for row in range(0, rows, _TILE_ROWS):
                operands = (
                    min(_DEPTH_BLOCK, depth - k),
                    add or k > 0,
                    advance(left_start, row * left_row + k * left_column),
                    left_row,
                    left_column,
                    advance(right_start, k * right_row + column),
                    right_row,
                    advance(out_start, row * out_row + column),
                    out_row,
                )
                _tile(min(_TILE_ROWS, rows - row), vectors, operands)


@compiled
def multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray, columns: int) -> None:
    """out = left @ right, over the first `columns` columns, which must fill whole vectors."""
    for row in range(0, len(left), _ROW_BLOCK):
        multiply_rows(
            (min(_ROW_BLOCK, len(left) - row), len(right), columns),
            (at(left, row), left.shape[1], 1),
            (at(right, 0), right.shape[1]),
            (at(out, row), out.shape[1]),
            np.bool_(False),
        )


@compiled
def multiply_transposed(left: np.ndarray, right: np.ndarray, out: np.ndarray, columns: int) -> None:
    """out = left.T @ right, likewise: a weight gradient, from inputs and deltas."""
    multiply_rows(
        (len(out), len(left), columns),
        (at(left, 0), 1, left.shape[1]),
        (at(right, 0), right.shape[1]),
        (at(out, 0), out.shape[1]),
        np.bool_(False),
    )
