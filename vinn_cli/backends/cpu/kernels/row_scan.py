"""A scan with cells along the vector lanes: for sequences, and for grids of wide cells.

It takes one frequency at a time. All that the inputs and the frequency below contribute is one
large product, and only the step from one time to the next is left in the recurrence.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from vinn_cli.backends.cpu.jit.compiler import Call, Kernel
from vinn_cli.backends.cpu.jit.ir import Floats, Value, index, loop, select, when
from vinn_cli.backends.cpu.jit.matrices import (
    LINE,
    Matrix,
    Products,
    add_rows,
    copy,
    fill,
    padded,
    rounded_up,
    transpose,
    zeros,
)
from vinn_cli.backends.cpu.kernels import bfloat16, cells
from vinn_cli.backends.cpu.kernels.grids import GROUP, Scan, Times, signs


def calls(
    scan: Scan, most_times: int, direction: int, times: np.ndarray, *arrays: np.ndarray
) -> tuple[Call, Call]:
    """Return the forward and backward calls.

    `arrays` holds the weights, inputs and outputs, and then their gradients.
    """
    stride = padded(scan.gates)
    packed = zeros((scan.inputs + scan.fed_back) * stride)
    gates = zeros(scan.height * most_times * stride)
    # There is one extra frequency, of zeros, below the first.
    states = zeros((scan.height + 1) * most_times * _state_stride(scan))
    d_states = zeros((GROUP + most_times) * _state_stride(scan))
    room = zeros(_products(scan).room_needed(scan.gates, scan.inputs, scan.cells))
    shared: tuple[Any, ...] = scan, direction, times, most_times, room, gates, states
    return _forward(*shared, packed, *arrays[:3]), _backward(*shared, *arrays, d_states)


def _products(scan: Scan) -> type[Products]:
    return bfloat16.RoundedProducts if scan.in_bfloat16 else Products


def _state_stride(scan: Scan) -> int:
    return 0 if scan.cell == "rnn" else rounded_up(scan.cells, LINE)


class _Row(NamedTuple):
    """One frequency's matrices, each with a row for each time."""

    frequency: Value
    gates: Matrix
    states: Matrix
    lower_states: Matrix

    def of(self, scan: Scan, grid: Floats, channels: int, shift: Value | int = 0) -> Matrix:
        return Matrix(grid + (self.frequency + shift) * channels, scan.height * channels)

    def point(self, time: Value, step: Value, peepholes: Floats) -> cells.Point:
        states = self.states.at(time), self.states.at(time - step), self.lower_states.at(time)
        return cells.Point(self.gates.at(time), *states, peepholes)


def _row(
    scan: Scan, level: Value, upward: Value, most_times: Value, gates: Floats, states: Floats
) -> _Row:
    lower = Matrix(states, _state_stride(scan)).part(level * most_times)
    return _Row(
        select(upward > 0, level, scan.height - 1 - level),
        Matrix(gates, padded(scan.gates)).part(level * most_times),
        lower.part(most_times),
        lower,
    )


def _steps(
    times: Times, first: Value, onward: Value, backward: bool
) -> Iterator[tuple[list[Value], Value]]:
    """Yield the time of each of a group's unfinished utterances, and whether the step is odd."""
    lengths: list[Any] = [*(times.length(first + u) for u in range(GROUP)), 0]
    origins = [times.start(first + u) + select(onward > 0, 0, lengths[u] - 1) for u in range(GROUP)]
    for running in range(1, GROUP + 1) if backward else range(GROUP, 0, -1):
        low, high = lengths[running], lengths[running - 1]
        for count in loop(low, high):
            step = low + high - 1 - count if backward else count
            yield [origin + onward * step for origin in origins[:running]], (step & 1) > 0


def _each(values: list[Value]) -> Iterator[tuple[Value, Value]]:
    """Iterate like `enumerate`, but emit the body once."""
    for u in loop(0, len(values)):
        chosen = values[0]
        for other, value in enumerate(values[1:], start=1):
            chosen = select(index(u) == other, value, chosen)
        yield u, chosen


@Kernel
def _forward(
    scan: Scan,
    direction: Value,
    times: Times,
    most_times: Value,
    room: Floats,
    gates: Floats,
    states: Floats,
    packed: Floats,
    weights: Floats,
    inputs: Floats,
    outputs: Floats,
) -> None:
    n, (onward, upward) = scan.cells, signs(direction)
    products = _products(scan)(room)
    inward, recurrent, bias, peepholes = scan.parts(weights)
    by_input = Matrix(packed, padded(scan.gates))
    by_earlier = by_input.part(scan.inputs)
    transpose(Matrix(inward, scan.inputs), (scan.gates, scan.inputs), by_input)
    transpose(Matrix(recurrent, scan.fed_back), (scan.gates, scan.fed_back), by_earlier)
    for level in map(index, loop(0, scan.height)):
        row = _row(scan, level, upward, most_times, gates, states)
        out = row.of(scan, outputs, n)
        for time in times.gaps():
            fill(out.at(time), n)
            fill(row.states.at(time), _state_stride(scan))
        for time in loop(0, times.total):
            copy(bias, row.gates.at(time), scan.gates)
        shape = (times.total, scan.inputs, scan.gates)
        products.multiply(shape, row.of(scan, inputs, scan.inputs), by_input, row.gates, add=True)
        if scan.height > 1:
            with when(level > 0):
                lower = row.of(scan, outputs, n, -upward)
                shape = (times.total, n, scan.gates)
                products.multiply(shape, lower, by_earlier.part(n), row.gates, add=True)
        add_recurrent = products.recurrence(by_earlier, (n, scan.gates))
        for first in loop(0, times.utterances, GROUP):
            for now, odd in _steps(times, first, onward, backward=False):
                earlier, nets = [out.at(t - onward) for t in now], [row.gates.at(t) for t in now]
                add_recurrent(earlier, nets, odd)
                for _, time in _each(now):
                    cells.forward(scan.cell, n, row.point(time, onward, peepholes), out.at(time))


@Kernel
def _backward(
    scan: Scan,
    direction: Value,
    times: Times,
    most_times: Value,
    room: Floats,
    gates: Floats,
    states: Floats,
    weights: Floats,
    inputs: Floats,
    outputs: Floats,
    gradient: Floats,
    d_inputs: Floats,
    d_outputs: Floats,
    d_states: Floats,
) -> None:
    n, (onward, upward) = scan.cells, signs(direction)
    products = _products(scan)(room)
    inward, recurrent, _, peepholes = scan.parts(weights)
    d_inward, d_recurrent, d_bias, d_peepholes = scan.parts(gradient)
    fill(gradient, scan.weights)
    from_later = Matrix(d_states, _state_stride(scan))
    from_above = from_later.part(GROUP)
    if scan.cell == "mdlstm":
        for time in loop(0, times.total):
            fill(from_above.at(time), n)
    for done in map(index, loop(0, scan.height)):
        level = scan.height - 1 - done
        row = _row(scan, level, upward, most_times, gates, states)
        d_out = row.of(scan, d_outputs, n)
        add_recurrent = products.recurrence(Matrix(recurrent, scan.fed_back), (scan.gates, n))
        for first in loop(0, times.utterances, GROUP):
            fill(d_states, GROUP * _state_stride(scan))
            for now, odd in _steps(times, first, onward, backward=True):
                for u, time in _each(now):
                    gradients = cells.Gradients(
                        d_out.at(time), from_later.at(u), from_above.at(time), d_peepholes
                    )
                    point = row.point(time, onward, peepholes)
                    cells.backward(scan.cell, n, point, gradients, scan.clip)
                d_nets = [row.gates.at(t) for t in now]
                earlier = [d_out.at(t - onward) for t in now]
                add_recurrent(d_nets, earlier, odd)
        for time in times.gaps():
            fill(row.gates.at(time), scan.gates)

        # The first and last times are gaps, so they can be left out, and every time has neighbours.
        inner, d_inner = times.total - 2, row.gates.part(1)
        add_rows(row.gates, times.total, scan.gates, d_bias)
        seen = row.of(scan, inputs, scan.inputs).part(1)
        shape = (scan.gates, inner, scan.inputs)
        products.add_over_time(shape, d_inner, seen, Matrix(d_inward, scan.inputs))
        for axis in map(index, loop(0, select(level > 0, 2, 1))):
            seen = row.of(scan, outputs, n, -upward * axis).part(1 - onward * (1 - axis))
            d_along_axis = Matrix(d_recurrent + axis * n, scan.fed_back)
            products.add_over_time((scan.gates, inner, n), d_inner, seen, d_along_axis)
        if scan.height > 1:
            with when(level > 0):
                by_lower = Matrix(recurrent + n, scan.fed_back)
                d_lower = row.of(scan, d_outputs, n, -upward)
                sizes = times.total, scan.gates, n
                products.multiply(sizes, row.gates, by_lower, d_lower, add=True)
        if scan.wants_input_gradient:
            d_seen = row.of(scan, d_inputs, scan.inputs)
            sizes = times.total, scan.gates, scan.inputs
            products.multiply(sizes, row.gates, Matrix(inward, scan.inputs), d_seen, add=False)
