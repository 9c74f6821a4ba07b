"""Matrix products in 16-bit integers, of which x86 multiplies twice as many at once as floats.

Each row of either side is scaled to one length and rounded. By Cauchy and Schwarz no sum can then
overflow, and the error is a few ten-thousandths, whatever the outliers. The right side lies in
panels of a few outputs, each as [pairs of inputs, outputs].
"""

from collections.abc import Iterator

from llvmlite import ir

from vinn_cli.backends.cpu.jit import compiler
from vinn_cli.backends.cpu.jit.ir import (
    FLOAT,
    WORD,
    Floats,
    Number,
    Value,
    Variable,
    at_least,
    constant,
    current,
    loop,
)

LENGTH = 32_000.0
TILE_ROWS = 6  # with two vectors of outputs, they fill sixteen registers
_SHORT = ir.IntType(16)


class Pairs(Floats):
    """Two neighbours of a row, in one word."""

    element, alignment, dtype = WORD, 4, "int32"


def panel_width() -> int:
    return 2 * compiler.target().lanes


def summed(values: Iterator[Value]) -> Value:
    """Return the sum of all lanes of the vectors that a loop gives."""
    total = Variable(constant(0.0, compiler.target().lanes))
    for value in values:
        total.value += value
    return total.value.total()


def vectors_of(row: Floats, count: Number) -> Iterator[Value]:
    lanes = compiler.target().lanes
    return ((row + column).load(lanes) for column in loop(0, count, lanes))


def step_for(squares: Value) -> Value:
    """Return the quantisation step of a row with this sum of squares. A NaN passes through."""
    return at_least(squares.call("sqrt") / LENGTH, 1e-20)


def whole(values: Value) -> Value:
    return values.call("rint").converted(WORD)


def round_row(row: Floats, count: Number, target: Pairs, squares: Value | None = None) -> Value:
    """Quantise a row into `target`, and return the step. `count` must fill whole vectors."""
    lanes = compiler.target().lanes
    step = step_for(summed(x * x for x in vectors_of(row, count)) if squares is None else squares)
    factor = 1.0 / step
    for pair in loop(0, count // 2, lanes // 2):
        shorts = whole((row + 2 * pair).load(lanes) * factor).converted(_SHORT)
        (target + pair).store(shorts.cast(ir.VectorType(WORD, lanes // 2)))
    return step


def tile(depth: Number, rows: Pairs, panel: Pairs) -> Iterator[tuple[int, int, Value]]:
    """Multiply a few rows of `depth` pairs by one panel. Yield each row, first column and sums."""
    lanes = compiler.target().lanes
    cells = [(row, column) for row in range(TILE_ROWS) for column in (0, lanes)]
    sums = {cell: Variable(constant(0, lanes, WORD)) for cell in cells}
    for pair in loop(0, depth):
        right = {c: (panel + (pair * 2 * lanes + c)).load(lanes) for c in (0, lanes)}
        for row, column in cells:
            left = rows[row * depth + pair].splat(lanes)
            sums[row, column].value += _paired_products(left, right[column])
    for (row, column), total in sums.items():
        yield row, column, total.value.converted(FLOAT)


def _paired_products(left: Value, right: Value) -> Value:
    """Return the sum of two products in each lane. LLVM compiles this to one instruction."""
    count = 2 * left.width
    narrow, wide = ir.VectorType(_SHORT, count), ir.VectorType(WORD, count)
    first, second = (Value(current.get().sext(x.cast(narrow).code, wide)) for x in (left, right))
    products = first * second
    return products.shuffled(range(0, count, 2)) + products.shuffled(range(1, count, 2))
