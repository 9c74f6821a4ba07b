"""The kernels between recurrent layers: windows, the sum over frequency, and dense layers.

Each scan direction has a grid of its own, so that threads share no cache line. `grids` is a table
of their addresses. A kernel that takes `part` and `parts` does that share of the times.
"""

from collections.abc import Iterator
from typing import NamedTuple

from vinn_cli.backends.cpu.jit.compiler import Kernel
from vinn_cli.backends.cpu.jit.functions import tanh
from vinn_cli.backends.cpu.jit.ir import (
    Floats,
    Integers,
    Number,
    Value,
    Variable,
    loop,
    pieces,
    pointer_at,
)
from vinn_cli.backends.cpu.jit.matrices import (
    Matrix,
    add_rows,
    copy,
    fill,
    multiply,
    padded,
    transpose,
    vectors,
)
from vinn_cli.backends.cpu.kernels.grids import Times


def _grids(table: Integers, count: int) -> list[Floats]:
    return [pointer_at(table[place], Floats) for place in range(count)]


def _sum_at(grids: list[Floats], offset: Number, width: int) -> Value:
    first, *rest = ((grid + offset).load(width) for grid in grids)
    return sum(rest, first)


class Windows(NamedTuple):
    directions: int
    height: int
    channels: int  # of each direction
    window: tuple[int, int]

    @property
    def joined_height(self) -> int:
        return -(-self.height // self.window[1])

    @property
    def joined_channels(self) -> int:
        return self.window[0] * self.window[1] * self.directions * self.channels

    def places(
        self, share: tuple[Value, Value], table: Integers, joined: Floats
    ) -> Iterator[tuple[Floats, Floats]]:
        """Yield each point's address in its grid and in `joined`. The padding stays zero."""
        (length, height), n, grids = self.window, self.channels, _grids(table, self.directions)
        for time in loop(*share):
            for bottom, count in pieces(self.height, height):
                window = (
                    joined + (time * self.joined_height + bottom // height) * self.joined_channels
                )
                for t in loop(0, length):
                    for f in loop(0, count):
                        point = (time * length + t) * self.height + bottom + f
                        for d, grid in enumerate(grids):
                            place = ((t * height + f) * self.directions + d) * n
                            yield grid + point * n, window + place


@Kernel
def join(
    sizes: Windows, times: Times, part: Value, parts: Value, grids: Integers, joined: Floats
) -> None:
    for apart, together in sizes.places(times.share(part, parts), grids, joined):
        copy(apart, together, sizes.channels)


@Kernel
def split(
    sizes: Windows, times: Times, part: Value, parts: Value, grids: Integers, joined: Floats
) -> None:
    for apart, together in sizes.places(times.share(part, parts), grids, joined):
        copy(together, apart, sizes.channels)


class Collapse(NamedTuple):
    directions: int
    height: int
    channels: int
    readers: int  # each sends a gradient back


@Kernel
def collapse(
    sizes: Collapse, times: Times, part: Value, parts: Value, grids: Integers, summed: Floats
) -> None:
    """Put the directions side by side, summed over frequency."""
    n = sizes.channels
    for time in loop(*times.share(part, parts)):
        for d in loop(0, sizes.directions):
            column = Matrix(pointer_at(grids[d], Floats), n).part(time * sizes.height)
            for u, width in vectors(n):
                total = Variable(column.at(0, u).load(width))
                for f in loop(1, sizes.height):
                    total.value += column.at(f, u).load(width)
                (summed + ((time * sizes.directions + d) * n + u)).store(total.value)


@Kernel
def spread(
    sizes: Collapse, times: Times, part: Value, parts: Value, grids: Integers, d_summed: Integers
) -> None:
    n, readers = sizes.channels, _grids(d_summed, sizes.readers)
    for time in loop(*times.share(part, parts)):
        for d in loop(0, sizes.directions):
            column = Matrix(pointer_at(grids[d], Floats), n).part(time * sizes.height)
            for u, width in vectors(n):
                total = _sum_at(readers, (time * sizes.directions + d) * n + u, width)
                for f in loop(0, sizes.height):
                    column.at(f, u).store(total)


class Dense(NamedTuple):
    """The sizes of a tanh layer without a bias or, with no `readers`, of the output layer."""

    inputs: int
    outputs: int
    height: int
    readers: int

    def rows(self, times: Times, part: Value, parts: Value) -> tuple[Value, Value]:
        first, end = times.share(part, parts)
        return first * self.height, (end - first) * self.height

    @property
    def weights(self) -> int:
        return self.outputs * (self.inputs + (not self.readers))


@Kernel
def dense_forward(
    sizes: Dense,
    times: Times,
    part: Value,
    parts: Value,
    weights: Floats,
    packed: Floats,
    inputs: Floats,
    outputs: Floats,
) -> None:
    first, rows = sizes.rows(times, part, parts)
    by_input = Matrix(packed, padded(sizes.outputs))
    out = Matrix(outputs, sizes.outputs).part(first)
    transpose(Matrix(weights, sizes.inputs), (sizes.outputs, sizes.inputs), by_input)
    seen = Matrix(inputs, sizes.inputs).part(first)
    multiply((rows, sizes.inputs, sizes.outputs), seen, by_input, out, add=False)
    for row in loop(0, rows):
        for u, width in vectors(sizes.outputs):
            net, bias = out.at(row, u).load(width), weights + (sizes.outputs * sizes.inputs + u)
            out.at(row, u).store(tanh(net) if sizes.readers else net + bias.load(width))


@Kernel
def dense_backward(
    sizes: Dense,
    times: Times,
    part: Value,
    parts: Value,
    weights: Floats,
    outputs: Floats,
    d_outputs: Integers,
    d_nets: Floats,
    d_inputs: Floats,
) -> None:
    """Compute the inputs' gradient. For the output layer, the loss has already filled `d_nets`."""
    first, rows = sizes.rows(times, part, parts)
    if sizes.readers:
        readers = _grids(d_outputs, sizes.readers)
        for row in loop(first, first + rows):
            for u, width in vectors(sizes.outputs):
                place = row * sizes.outputs + u
                output = (outputs + place).load(width)
                (d_nets + place).store(_sum_at(readers, place, width) * (1.0 - output * output))
    multiply(
        (rows, sizes.outputs, sizes.inputs),
        Matrix(d_nets, sizes.outputs).part(first),
        Matrix(weights, sizes.inputs),
        Matrix(d_inputs, sizes.inputs).part(first),
        add=False,
    )


@Kernel
def dense_gradient(
    sizes: Dense, times: Times, inputs: Floats, d_nets: Floats, gradient: Floats
) -> None:
    rows, d_net = times.total * sizes.height, Matrix(d_nets, sizes.outputs)
    fill(gradient, sizes.weights)
    seen, d_weights = Matrix(inputs, sizes.inputs), Matrix(gradient, sizes.inputs)
    multiply((sizes.outputs, rows, sizes.inputs), d_net.transposed, seen, d_weights, add=True)
    if not sizes.readers:
        add_rows(d_net, rows, sizes.outputs, d_weights.at(sizes.outputs))


@Kernel
def add(count: int, source: Floats, target: Floats) -> None:
    for u, width in vectors(count):
        (target + u).add((source + u).load(width))
