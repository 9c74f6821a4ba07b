"""Matrix products, transposes and copies, emitted inline in the kernel that uses them.

A recurrence multiplies a handful of rows at a time, thousands of times an utterance. At that size
a BLAS call spends longer on dispatch and packing than on arithmetic.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from vinn_cli.backends.cpu.jit import compiler
from vinn_cli.backends.cpu.jit.ir import (
    Floats,
    Number,
    Value,
    Variable,
    blocks,
    constant,
    index,
    local_floats,
    loop,
    pieces,
    select,
)

LINE = 16  # floats in a cache line
TILE = 8  # the side of the largest block that is transposed in registers
# The first-level cache holds a panel of the right operand while the left passes over it. A panel
# has at least so many rows; if it is narrow and the left is read along its rows, so many floats.
_DEPTH_BLOCK, _PANEL_FLOATS = 112, 6144
_ROW_BLOCK = 240  # the second-level cache holds so many rows of the left operand and the result
_FLIPPED_BLOCK = 32  # rows of a recurrence's weights: see `add_products`

Step = Callable[[Sequence[Floats], Sequence[Floats], Value], None]


class Matrix(NamedTuple):
    start: Floats
    row_stride: Number
    column_stride: Number = 1

    def at(self, row: Number, column: Number = 0) -> Floats:
        return self.start + (row * self.row_stride + column * self.column_stride)

    def part(self, row: Number, column: Number = 0) -> "Matrix":
        return self._replace(start=self.at(row, column))

    @property
    def transposed(self) -> "Matrix":
        return Matrix(self.start, self.column_stride, self.row_stride)


def zeros(count: int, dtype: type = np.float32) -> np.ndarray:
    """Return zeros that start on a cache line. Pages that are never touched cost no memory."""
    memory: np.ndarray = np.zeros(count + LINE, dtype)
    return memory[-memory.ctypes.data % (4 * LINE) // memory.itemsize :][:count]


def rounded_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _in_odd_lines(floats: int) -> int:
    """Return a stride of an odd number of cache lines, as an even one crowds a few cache sets."""
    return (-(-floats // LINE) | 1) * LINE


def padded(columns: int) -> int:
    """Return the stride of a row with this many columns."""
    return rounded_up(columns, 8) if columns <= 56 else _in_odd_lines(columns)


def vectors(count: int) -> Iterator[tuple[Number, int]]:
    return pieces(count, compiler.target().lanes)


def copy(source: Floats, target: Floats, count: int) -> None:
    for offset, width in vectors(count):
        (target + offset).store((source + offset).load(width))


def fill(target: Floats, count: int, value: float = 0.0) -> None:
    for offset, width in vectors(count):
        (target + offset).store(constant(value, width))


def prefetch(source: Floats, count: int) -> None:
    for offset in loop(0, count, LINE):
        (source + offset).prefetch()


def add_rows(matrix: Matrix, rows: Number, columns: int, sums: Floats) -> None:
    for row in loop(0, rows):
        for offset, width in vectors(columns):
            (sums + offset).add(matrix.at(row, offset).load(width))


def _panels(columns: int, most_vectors: int) -> Iterator[tuple[Number, list[int]]]:
    """Yield each panel's offset and vector widths. Equal panels beat wide ones and a sliver."""
    lanes = compiler.target().lanes
    count = -(-columns // lanes)
    for offset, size in pieces(columns, lanes * -(-count // -(-count // most_vectors))):
        yield offset, [min(lanes, size - start) for start in range(0, size, lanes)]


def _tile(
    depth: Number,
    widths: list[int],
    left: Sequence[Floats],
    left_stride: Number,
    right: Matrix,
    out: Sequence[Floats],
    add: Value | bool,
) -> None:
    """Multiply a few rows by a few vectors, keeping the sums in registers."""
    cells = [(row, v) for v in range(len(widths)) for row in range(len(left))]
    if len(left) > len(widths):  # the shorter side's operands are the ones to hold in registers
        cells.sort()
    sums = {}
    for row, v in cells:
        first = constant(0.0, widths[v])
        if add is not False:
            present = (out[row] + v * widths[0]).load(widths[v])
            first = present if add is True else select(add, present, first)
        sums[row, v] = Variable(first)
    for k in loop(0, depth):
        scalars: dict[int, Value] = {}
        operands: dict[int, Value] = {}
        for row, v in cells:
            if row not in scalars:
                scalars[row] = left[row][k * left_stride].splat(widths[0])
            if v not in operands:
                operands[v] = right.at(k, v * widths[0]).load(widths[v])
            narrow = widths[v] < widths[0]
            factor = scalars[row].shuffled(range(widths[v])) if narrow else scalars[row]
            total = sums[row, v]
            total.value = left[row].multiply_add(total.value, factor, operands[v])
    for row, v in cells:
        (out[row] + v * widths[0]).store(sums[row, v].value)


def multiply(
    shape: tuple[Number, Number, int], left: Matrix, right: Matrix, out: Matrix, add: Value | bool
) -> None:
    """Compute out (+)= left @ right, for shape (rows, depth, columns).

    Each sum is taken in the order of its terms, so a row's result does not depend on the others.
    """
    rows, depth, columns = shape
    is_read_along_rows = isinstance(left.column_stride, int) and left.column_stride == 1
    if is_read_along_rows:
        most_depth = max(_DEPTH_BLOCK, _PANEL_FLOATS // _panel_width())
        for first, count in blocks(rows, _ROW_BLOCK):
            sizes = count, depth, columns
            _multiply_by_panels(sizes, left.part(first), right, out.part(first), add, most_depth)
    else:
        _multiply_by_panels(shape, left, right, out, add, _DEPTH_BLOCK)


def _panel_width() -> int:
    return compiler.target().lanes * (4 if compiler.target().registers > 16 else 3)


def _multiply_by_panels(
    shape: tuple[Number, Number, int],
    left: Matrix,
    right: Matrix,
    out: Matrix,
    add: Value | bool,
    most_depth: int,
) -> None:
    rows, depth, columns = shape
    target = compiler.target()
    is_worth_packing = not isinstance(rows, int) or rows > _DEPTH_BLOCK
    room = local_floats(most_depth * _panel_width()) if is_worth_packing else None
    for k, block in blocks(depth, most_depth):
        adding = add if add is True or isinstance(k, int) else (k > 0) | add
        for column, widths in _panels(columns, _panel_width() // target.lanes):
            most = min(13, (target.registers - 1 - len(widths)) // len(widths))
            panel = right.part(k, column)
            if room is not None:
                panel = _packed(panel, block, widths, room)
            for first, count in _row_groups(rows, most):
                sources = [left.at(first + row, k) for row in range(count)]
                targets = [out.at(first + row, column) for row in range(count)]
                _tile(block, widths, sources, left.column_stride, panel, targets, adding)


def _packed(panel: Matrix, depth: Number, widths: list[int], room: Floats) -> Matrix:
    """Copy a panel with its rows end to end, which spreads it over all the sets of the cache."""
    packed = Matrix(room, len(widths) * widths[0])
    for k in loop(0, depth):
        for v, width in enumerate(widths):
            packed.at(k, v * widths[0]).store(panel.at(k, v * widths[0]).load(width))
    return packed


def _row_groups(rows: Number, most: int) -> Iterator[tuple[Number, int]]:
    if isinstance(rows, int):
        yield from pieces(rows, -(-rows // -(-rows // most)))
        return
    done = index(0)
    for count in (min(most, 8), 1):
        end = rows - (rows - done) % count
        for first in loop(done, end, count):
            yield first, count
        done = end


def add_products(
    right: Matrix,
    shape: tuple[int, int],
    left: Sequence[Floats],
    out: Sequence[Floats],
    flip: Value,
) -> None:
    """Compute out += left @ right for a few rows anywhere in memory. `right` has this shape.

    A recurrence reads all its weights at each step, and they exceed the cache. Flipping the order
    of the terms at each step begins with the weights that were read last.
    """
    depth, columns = shape
    sign, origin = select(flip, -1, 1), select(flip, depth - 1, 0)
    most = min(16, (compiler.target().registers - 1 - len(left)) // len(left))
    waits_for_memory = len(left) == 1 and columns > most * compiler.target().lanes
    for k, block in blocks(depth, _FLIPPED_BLOCK if waits_for_memory else depth):
        first = origin + sign * k
        for column, widths in _panels(columns, most):
            panel = Matrix(right.at(first, column), sign * right.row_stride, right.column_stride)
            sources, targets = [row + first for row in left], [row + column for row in out]
            _tile(block, widths, sources, sign, panel, targets, add=True)


def _strip_height(rows: int) -> int:
    lanes = compiler.target().lanes
    return _in_odd_lines(rows * lanes) // lanes


def _in_strips(source: Matrix, shape: tuple[int, int], target: Floats) -> Matrix:
    """Copy a matrix into strips one vector wide, each of which a tile reads from end to end.

    Its `at` holds only for the first column of a strip.
    """
    rows, columns = shape
    strips = Matrix(target, compiler.target().lanes, _strip_height(rows))
    for row in loop(0, rows):
        for column, width in vectors(columns):
            strips.at(row, column).store(source.at(row, column).load(width))
    return strips


class Products:
    """The three float32 products that a recurrent layer needs. Shapes are those of `multiply`."""

    def __init__(self, room: Floats) -> None:
        """Each product may overwrite the last one's copies in `room`."""
        self._room = room

    @staticmethod
    def room_needed(gates: int, inputs: int, cells: int) -> int:
        shapes = (cells, gates), (gates, cells)
        return max(_strip_height(rows) * rounded_up(columns, LINE) for rows, columns in shapes)

    def multiply(
        self, shape: tuple[Number, int, int], left: Matrix, right: Matrix, out: Matrix, add: bool
    ) -> None:
        """Multiply a matrix that has a row for each time by the weights."""
        multiply(shape, left, right, out, add)

    def add_over_time(
        self, shape: tuple[int, Number, int], left: Matrix, right: Matrix, out: Matrix
    ) -> None:
        """Compute out += left.T @ right, where both have a row for each time."""
        multiply(shape, left.transposed, right, out, add=True)

    def recurrence(self, weights: Matrix, shape: tuple[int, int]) -> Step:
        """Return `add_products` bound to these weights. It is valid until the next product."""
        return partial(add_products, _in_strips(weights, shape, self._room), shape)


def transpose(source: Matrix, shape: tuple[int, int], target: Matrix) -> None:
    """Write the transpose of `source`, which has this shape, to `target`."""
    for row, height in pieces(shape[0], TILE):
        for column, width in pieces(shape[1], TILE):
            block = [source.at(row + r, column).load(width) for r in range(height)]
            for c, line in enumerate(transposed(block)):
                target.at(column + c, row).store(line)


def transposed(block: list[Value]) -> list[Value]:
    """Transpose a block by three rounds of interleaving, in patterns that x86 does at once."""
    height, width = len(block), block[0].width
    rows = [row.shuffled([min(lane, width - 1) for lane in range(8)]) for row in block]
    rows += [rows[0]] * (8 - height)
    rounds = [
        (1, (0, 8, 1, 9, 4, 12, 5, 13), 2),
        (2, (0, 1, 8, 9, 4, 5, 12, 13), 2),
        (4, (0, 1, 2, 3, 8, 9, 10, 11), 4),
    ]
    for bit, low, step in rounds:
        high = [lane + step for lane in low]
        rows = [rows[r & ~bit].shuffled(high if r & bit else low, rows[r | bit]) for r in range(8)]
    return [rows[r].shuffled(range(height)) for r in (0, 2, 1, 3, 4, 6, 5, 7)[:width]]
