"""Matrix products from register tiles.

A recurrence multiplies a handful of rows at a time, thousands of times an utterance. At that size
a BLAS call spends longer on dispatch and packing than on arithmetic.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from vinn_cli.jit import compiled
from vinn_cli.networks.kernels.simd import (
    LANES,
    Pointer,
    advance,
    at,
    emit_address,
    emit_splat,
    plain_int,
)

# AVX-512 has twice the registers, and each holds two vectors.
_IS_WIDE = "+avx512f" in (
    binding.get_host_cpu_features().flatten()
    if config.CPU_FEATURES is None
    else config.CPU_FEATURES
)
_VECTORS_A_REGISTER = 2 if _IS_WIDE else 1
# Vectors across a tile of 1, 2, 3 and 4 rows: as many as leave its sums in registers.
_TILE_VECTORS = (16, 14, 8, 8) if _IS_WIDE else (8, 6, 3, 3)
_TILE_ROWS = len(_TILE_VECTORS)
# A block of the right operand stays in the first-level cache while the rows pass over it.
_DEPTH_BLOCK = 160
_ROW_BLOCK = 96


def _tile_function(module: Any, rows: int, vectors: int, argument_types: list[Any]) -> Any:
    """A function of its own for each shape: inlined together, their loops spill registers."""
    kind = ir.FunctionType(ir.VoidType(), argument_types)
    function = ir.Function(module, kind, f"vinn_tile_{rows}_{vectors}")
    function.linkage = "internal"
    function.attributes.add("noinline")
    builder = ir.IRBuilder(function.append_basic_block())
    tiles, depth, add, left, left_row, left_column, right, right_row, out, out_row = function.args
    index = depth.type
    registers = {
        vector: ir.VectorType(ir.FloatType(), LANES * min(_VECTORS_A_REGISTER, vectors - vector))
        for vector in range(0, vectors, _VECTORS_A_REGISTER)
    }
    cells = [(row, vector) for row in range(rows) for vector in registers]
    if rows < len(registers):  # the shorter side's operands are the ones to hold in registers
        cells.sort(key=lambda cell: cell[1])
    sums = {cell: builder.alloca(registers[cell[1]]) for cell in cells}
    left_cursor, right_cursor = builder.alloca(left.type), builder.alloca(right.type)

    def row_of(pointer: Any, stride: Any, row: Any) -> Any:
        return builder.gep(pointer, [builder.mul(stride, row)])

    with cgutils.for_range(builder, tiles) as tile:
        first_row = builder.mul(tile.index, index(rows))
        corner = row_of(out, out_row, first_row)
        targets = {
            (row, vector): emit_address(
                builder,
                row_of(corner, out_row, index(row)),
                index(vector * LANES),
                registers[vector],
            )
            for row, vector in cells
        }
        for cell in cells:
            builder.store(registers[cell[1]](None), sums[cell])
        builder.store(row_of(left, left_row, first_row), left_cursor)
        builder.store(right, right_cursor)
        with cgutils.for_range(builder, depth):
            left_k, right_k = builder.load(left_cursor), builder.load(right_cursor)
            for row, vector in cells:
                register = registers[vector]
                scalar = builder.load(row_of(left_k, left_row, index(row)))
                address = emit_address(builder, right_k, index(vector * LANES), register)
                operand = builder.load(address, align=4, typ=register)
                product = builder.fmul(
                    emit_splat(builder, scalar, register), operand, flags=["contract"]
                )
                total = builder.fadd(builder.load(sums[row, vector]), product, flags=["contract"])
                builder.store(total, sums[row, vector])
            builder.store(builder.gep(left_k, [left_column]), left_cursor)
            builder.store(builder.gep(right_k, [right_row]), right_cursor)
        with builder.if_then(add):
            for cell in cells:
                present = builder.load(targets[cell], align=4, typ=registers[cell[1]])
                builder.store(builder.fadd(builder.load(sums[cell]), present), sums[cell])
        for cell in cells:
            builder.store(builder.load(sums[cell]), targets[cell], align=4)
    builder.ret_void()
    return function


@intrinsic
def _tiles(_: Any, rows: Any, vectors: Any, operands: Any) -> Any:
    """Call the function for a column of tiles of this shape."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        index = arguments[0].type
        values = cgutils.unpack_tuple(builder, arguments[2])
        done = builder.append_basic_block("done")
        shape = builder.add(builder.mul(arguments[0], index(256)), arguments[1])
        switch = builder.switch(shape, done)
        for tile_rows, widest in enumerate(_TILE_VECTORS, start=1):
            for tile_vectors in range(1, widest + 1):
                block = builder.append_basic_block("tile")
                switch.add_case(index(tile_rows * 256 + tile_vectors), block)
                builder.position_at_end(block)
                kinds = [value.type for value in values]
                builder.call(_tile_function(builder.module, tile_rows, tile_vectors, kinds), values)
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
    """out (+)= left @ right, for shape (rows, depth, columns); operands come with their strides.

    Columns are rounded up to whole vectors. Each sum is taken in the same order at any number of
    rows, so an utterance's result does not depend on its batch.
    """
    rows, depth, columns = shape
    left_start, left_row, left_column = left
    right_start, right_row = right
    out_start, out_row = out
    widest = _TILE_VECTORS[min(rows, _TILE_ROWS) - 1]
    k = 0
    while k < depth:
        block = depth - k if depth - k <= _DEPTH_BLOCK else min(_DEPTH_BLOCK, (depth - k) // 2)
        column, remaining = 0, (columns + LANES - 1) // LANES
        while remaining:
            # Two middling panels beat a wide one and a sliver, which would wait on its few sums.
            half = -(-remaining // (2 * _VECTORS_A_REGISTER)) * _VECTORS_A_REGISTER
            vectors = remaining if remaining <= widest else min(widest, half)
            row = 0
            while row < rows:
                height = min(_TILE_ROWS, rows - row)
                count = max(1, (rows - row) // _TILE_ROWS)
                operands = (
                    count,
                    block,
                    add or k > 0,
                    advance(left_start, row * left_row + k * left_column),
                    left_row,
                    left_column,
                    advance(right_start, k * right_row + column),
                    right_row,
                    advance(out_start, row * out_row + column),
                    out_row,
                )
                _tiles(height, vectors, operands)
                row += count * height
            column, remaining = column + vectors * LANES, remaining - vectors
        k += block


@compiled
def multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray, columns: int) -> None:
    """out = left @ right, over the first `columns` columns."""
    for row in range(0, len(left), _ROW_BLOCK):
        multiply_rows(
            (min(_ROW_BLOCK, len(left) - row), len(right), columns),
            (at(left, row), left.shape[1], plain_int(1)),
            (at(right, 0), right.shape[1]),
            (at(out, row), out.shape[1]),
            np.bool_(False),
        )


@compiled
def multiply_transposed(left: np.ndarray, right: np.ndarray, out: np.ndarray, columns: int) -> None:
    """out = left.T @ right, likewise: a weight gradient, from deltas and inputs."""
    multiply_rows(
        (len(out), len(left), columns),
        (at(left, 0), plain_int(1), left.shape[1]),
        (at(right, 0), right.shape[1]),
        (at(out, 0), out.shape[1]),
        np.bool_(False),
    )
