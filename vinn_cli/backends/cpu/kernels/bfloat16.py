"""Matrix products whose operands are rounded to bfloat16, and whose sums stay float32.

One instruction multiplies two terms of each sum, so both operands are first copied with the two
terms side by side, in the place of one float. `matrices` then treats them like any other matrix.
"""

from collections.abc import Sequence

from llvmlite import ir

from vinn_cli.backends.cpu.jit import matrices
from vinn_cli.backends.cpu.jit.ir import (
    FLOAT,
    Floats,
    Number,
    Value,
    at_most,
    blocks,
    constant,
    index,
    intrinsic,
    loop,
    pieces,
    select,
)
from vinn_cli.backends.cpu.jit.matrices import Matrix, Products, Step, padded

_LANES = 16
_ROW_BLOCK, _DEPTH_BLOCK = 96, 128  # so that a block's copy stays in the second-level cache
_ROWS_AHEAD = 4


class _Bfloat(ir.Type):
    """LLVM's bfloat type, for which llvmlite has no name."""

    def _to_string(self) -> str:
        return "bfloat"


_HALVES = ir.VectorType(_Bfloat(), 2 * _LANES)


def _widened(value: Value) -> Value:
    """Pad a value to a whole vector with zeros."""
    zeros, lanes = constant(0.0, max(value.width, 2)), range(_LANES)
    if value.width == 1:
        return value.splat(2).shuffled([2 * (lane > 0) for lane in lanes], zeros)
    return value.shuffled([min(lane, value.width) for lane in lanes], zeros)


def _rounded(low: Value, high: Value) -> Value:
    operands = [_widened(high).code, _widened(low).code]
    return Value(intrinsic("llvm.x86.avx512bf16.cvtne2ps2bf16.512", _HALVES, operands))


class Pairs(Floats):
    """Each element holds two bfloat16 numbers."""

    @staticmethod
    def multiply_add(total: Value, left: Value, right: Value) -> Value:
        sums = _widened(total).code
        halves = [_widened(value).cast(_HALVES).code for value in (left, right)]
        result = intrinsic("llvm.x86.avx512bf16.dpbf16ps.512", sums.type, [sums, *halves])
        return Value(result).shuffled(range(total.width))


def _store(target: Floats, halves: Value, count: int) -> None:
    target.store(halves.cast(ir.VectorType(FLOAT, _LANES)).shuffled(range(count)))


def _half(count: Number) -> Number:
    return (count + 1) // 2


def _pair_neighbours(source: Floats, count: int, target: Floats) -> None:
    for offset, width in pieces(count, 2 * _LANES):
        low, rest = (source + offset).load(min(width, _LANES)), width - _LANES
        high = (source + offset + _LANES).load(rest) if rest > 0 else constant(0.0)
        _store(target + offset // 2, _rounded(low, high), _half(width))


def _pair_rows(source: Matrix, shape: tuple[Number, int], target: Floats) -> Matrix:
    """Copy a matrix with its rows interleaved in pairs. An odd last row is paired with zeros."""
    rows, columns = shape
    paired = Matrix(target, padded(columns))
    in_turns = [lane // 2 + lane % 2 * _LANES for lane in range(2 * _LANES)]
    for pair in map(index, loop(0, _half(rows))):
        second = at_most(2 * pair + 1, rows - 1)
        for offset, width in pieces(columns, _LANES):
            even, odd = (source.at(row, offset).load(width) for row in (2 * pair, second))
            for row in (2 * pair, second):
                source.at(row + _ROWS_AHEAD, offset).prefetch()
            halves = _rounded(even, select(second > 2 * pair, odd, 0.0))
            _store(paired.at(pair, offset), halves.shuffled(in_turns), width)
    return paired


class RoundedProducts(Products):
    def __init__(self, room: Floats) -> None:
        super().__init__(Pairs(room.code))

    @staticmethod
    def room_needed(gates: int, inputs: int, cells: int) -> int:
        shorter, longer = sorted([gates, max(inputs, cells)])
        blocks_of_rows = 2 * max(_ROW_BLOCK, _DEPTH_BLOCK) * padded(longer)
        return _half(longer) * padded(shorter) + blocks_of_rows

    def multiply(
        self, shape: tuple[Number, int, int], left: Matrix, right: Matrix, out: Matrix, add: bool
    ) -> None:
        rows, depth, columns = shape
        right_pairs = _pair_rows(right, (depth, columns), self._room)
        left_pairs = Matrix(right_pairs.at(_half(depth)), padded(_half(depth)))
        for first, count in blocks(rows, _ROW_BLOCK):
            for row in loop(0, count):
                _pair_neighbours(left.at(first + row), depth, left_pairs.at(row))
            sizes = count, _half(depth), columns
            matrices.multiply(sizes, left_pairs, right_pairs, out.part(first), add)

    def add_over_time(
        self, shape: tuple[int, Number, int], left: Matrix, right: Matrix, out: Matrix
    ) -> None:
        rows, times, columns = shape
        for first, count in blocks(times, _DEPTH_BLOCK):
            left_pairs = _pair_rows(left.part(first), (count, rows), self._room)
            after = left_pairs.at(_half(_DEPTH_BLOCK))
            right_pairs = _pair_rows(right.part(first), (count, columns), after)
            sizes = rows, _half(count), columns
            matrices.multiply(sizes, left_pairs.transposed, right_pairs, out, add=True)

    def recurrence(self, weights: Matrix, shape: tuple[int, int]) -> Step:
        depth, columns = shape
        right_pairs = _pair_rows(weights, shape, self._room)
        left_pairs = Matrix(right_pairs.at(_half(depth)), padded(_half(depth)))

        def step(left: Sequence[Floats], out: Sequence[Floats], flip: Value) -> None:
            copies = [left_pairs.at(row) for row in range(len(left))]
            for source, target in zip(left, copies, strict=True):
                _pair_neighbours(source, depth, target)
            matrices.add_products(right_pairs, (_half(depth), columns), copies, out, flip)

        return step
