"""A scan with frequencies along the vector lanes: for tall grids of narrow cells.

Points with the same time + frequency do not depend on each other; they form a front. Each of a
front's arrays is [unit, frequency]. Its `sources` are all that its gates see: the earlier outputs,
the lower outputs, the inputs, a 1 for the bias, and a 1 in the lanes that lie in no utterance.
That last source has a huge negative weight, which shuts every gate there.
"""

from typing import NamedTuple

import numpy as np

from vinn_cli.backends.cpu.jit import compiler
from vinn_cli.backends.cpu.jit.compiler import Call, Kernel
from vinn_cli.backends.cpu.jit.ir import (
    Floats,
    Number,
    Value,
    Variable,
    blocks,
    constant,
    loop,
    pieces,
    select,
)
from vinn_cli.backends.cpu.jit.matrices import (
    LINE,
    Matrix,
    copy,
    fill,
    multiply,
    prefetch,
    rounded_up,
    transpose,
    vectors,
    zeros,
)
from vinn_cli.backends.cpu.kernels import cells
from vinn_cli.backends.cpu.kernels.grids import Scan, Times, signs

_SHUT = -1e30
_CHUNK_FLOATS = 6000  # the fronts handled together stay in the first-level cache


def suits(scan: Scan) -> bool:
    return scan.height >= 4 and scan.cells <= 12


class _Sizes(NamedTuple):
    vector: int
    lanes: int  # the height, in whole vectors
    units: int  # cells times lanes
    sources: int  # that have a gradient: all but the last
    chunk: int


def _sizes(scan: Scan) -> _Sizes:
    vector = min(compiler.target().lanes, 1 << (scan.height - 1).bit_length())
    lanes, sources = rounded_up(scan.height, vector), scan.fed_back + scan.inputs + 1
    chunk = max(8, _CHUNK_FLOATS // ((scan.gates + sources) * lanes))
    return _Sizes(vector, lanes, scan.cells * lanes, sources, chunk)


def _scratch_sizes(scan: Scan) -> dict[str, int]:
    size = _sizes(scan)
    counts = {
        "weights": scan.gates * (size.sources + 1),
        "sums": scan.gates * size.sources * size.vector,
        **dict.fromkeys(["peepholes", "d_peepholes"], cells.PEEPHOLES * size.units),
        **dict.fromkeys(["is_above", "lower", "d_earlier", "d_lower"], size.units),
        "d_outputs": size.chunk * size.units,
        "d_sources": size.sources * size.lanes,
    }
    return {name: rounded_up(count, LINE) + LINE for name, count in counts.items()}


def _scratch(scan: Scan, memory: Floats) -> dict[str, Floats]:
    places, offset = {}, LINE
    for name, count in _scratch_sizes(scan).items():
        places[name], offset = memory + offset, offset + count
    return places


def calls(
    scan: Scan, most_times: int, direction: int, times: np.ndarray, *arrays: np.ndarray
) -> tuple[Call, Call]:
    """Return the forward and backward calls.

    `arrays` holds the weights, inputs and outputs, and then their gradients.
    """
    size, fronts = _sizes(scan), most_times + scan.height
    scratch = zeros(LINE + sum(_scratch_sizes(scan).values()))
    sources = zeros(fronts * (size.sources + 1) * size.lanes + LINE)[LINE:]
    gates = zeros(fronts * scan.gates * size.lanes)
    states = zeros(fronts * size.units + LINE)[LINE:]
    shared = (scan, direction, times, scratch, sources, gates, states)
    outside = zeros(most_times + 2 * size.lanes)
    return _forward(*shared, outside, *arrays[:3]), _backward(*shared, *arrays[3:])


def _diagonal(
    scan: Scan, grid: Floats, channels: int, front: Value, times: Times, direction: Value
) -> Matrix:
    """Return a front's points in a grid, as [lane, channel]."""
    onward, upward = signs(direction)
    time = select(onward > 0, front, times.total - 1 - front)
    point = time * scan.height + select(upward > 0, 0, scan.height - 1)
    return Matrix(grid + point * channels, (upward - onward * scan.height) * channels)


def _shift_up(source: Floats, target: Floats, is_above: Floats, count: int) -> None:
    for u, width in vectors(count):
        below = (source + (u - 1)).load(width)
        (target + u).store(select((is_above + u).load(width) > 0.0, below, 0.0))


def _shifted_down(source: Floats, is_above: Floats, u: Number, width: int) -> Value:
    return select((is_above + (u + 1)).load(width) > 0.0, (source + (u + 1)).load(width), 0.0)


def _pack(scan: Scan, weights: Floats, scratch: dict[str, Floats]) -> None:
    size, (inward, recurrent, bias, peepholes) = _sizes(scan), scan.parts(weights)
    for gate in loop(0, scan.gates):
        row = scratch["weights"] + gate * (size.sources + 1)
        copy(recurrent + gate * scan.fed_back, row, scan.fed_back)
        copy(inward + gate * scan.inputs, row + scan.fed_back, scan.inputs)
        row[size.sources - 1], row[size.sources] = bias[gate], _SHUT
    for unit in loop(0, scan.peepholes):
        for lane, width in pieces(size.lanes, size.vector):
            (scratch["peepholes"] + (unit * size.lanes + lane)).store(peepholes[unit].splat(width))
    fill(scratch["is_above"], size.units, 1.0)
    for cell in loop(0, scan.cells):
        scratch["is_above"][cell * size.lanes] = 0.0


@Kernel
def _forward(
    scan: Scan,
    direction: Value,
    times: Times,
    memory: Floats,
    all_sources: Floats,
    all_gates: Floats,
    all_states: Floats,
    outside: Floats,
    weights: Floats,
    inputs: Floats,
    outputs: Floats,
) -> None:
    size, scratch, onward = _sizes(scan), _scratch(scan, memory), signs(direction)[0]
    sources = Matrix(all_sources, (size.sources + 1) * size.lanes)
    gates, states = Matrix(all_gates, scan.gates * size.lanes), Matrix(all_states, size.units)
    _pack(scan, weights, scratch)
    # `outside` runs against the scan's order, as that is the order of a front's lanes.
    for place in loop(0, times.total + 2 * size.lanes):
        outside[place] = 1.0
    for utterance in loop(0, times.utterances):
        start = times.start(utterance)
        for time in loop(start, start + times.length(utterance)):
            outside[size.lanes + select(onward > 0, times.total - 1 - time, time)] = 0.0

    for first, count in blocks(times.total + scan.height - 1, size.chunk):
        for front in loop(first, first + count):
            front_sources = Matrix(sources.at(front), size.lanes)
            points = _diagonal(scan, inputs, scan.inputs, front, times, direction)
            transpose(points, (scan.height, scan.inputs), front_sources.part(scan.fed_back))
            fill(front_sources.at(size.sources - 1), size.lanes, 1.0)
            copy(
                outside + (size.lanes + times.total - 1 - front),
                front_sources.at(size.sources),
                size.lanes,
            )
        for front in loop(first, first + count):
            _shift_up(states.at(front), scratch["lower"], scratch["is_above"], size.units)
            earlier = sources.at(front)
            _shift_up(earlier, earlier + size.units, scratch["is_above"], size.units)
            multiply(
                (scan.gates, size.sources + 1, size.lanes),
                Matrix(scratch["weights"], size.sources + 1),
                Matrix(sources.at(front), size.lanes),
                Matrix(gates.at(front), size.lanes),
                add=False,
            )
            point = _point(gates, states, front, scratch)
            cells.forward(scan.cell, size.units, point, sources.at(front + 1))
        for front in loop(first, first + count):
            points = _diagonal(scan, outputs, scan.cells, front, times, direction)
            transpose(Matrix(sources.at(front + 1), size.lanes), (scan.cells, scan.height), points)


def _point(gates: Matrix, states: Matrix, front: Value, scratch: dict[str, Floats]) -> cells.Point:
    near = states.at(front + 1), states.at(front), scratch["lower"]
    return cells.Point(gates.at(front), *near, scratch["peepholes"])


@Kernel
def _backward(
    scan: Scan,
    direction: Value,
    times: Times,
    memory: Floats,
    all_sources: Floats,
    all_gates: Floats,
    all_states: Floats,
    gradient: Floats,
    d_inputs: Floats,
    d_outputs: Floats,
) -> None:
    size, scratch = _sizes(scan), _scratch(scan, memory)
    sources = Matrix(all_sources, (size.sources + 1) * size.lanes)
    gates, states = Matrix(all_gates, scan.gates * size.lanes), Matrix(all_states, size.units)
    for name in ("sums", "d_peepholes", "d_earlier", "d_lower", "d_sources"):
        fill(scratch[name], _scratch_sizes(scan)[name])
    d_sources, d_lower, is_above = (scratch[name] for name in ("d_sources", "d_lower", "is_above"))
    arriving, fronts = Matrix(scratch["d_outputs"], size.units), times.total + scan.height - 1
    wanted = scan.fed_back + scan.inputs * scan.wants_input_gradient

    for done, count in blocks(fronts, size.chunk):
        last = fronts - 1 - done
        for step in loop(0, count):
            points = _diagonal(scan, d_outputs, scan.cells, last - step, times, direction)
            transpose(points, (scan.height, scan.cells), Matrix(arriving.at(step), size.lanes))
        for step in loop(0, count):
            front, d_output = last - step, arriving.at(step)
            # The hardware prefetcher does not predict rows that are read last to first.
            prefetch(gates.at(front - 1), gates.row_stride)
            prefetch(states.at(front - 1), states.row_stride)
            prefetch(sources.at(front), sources.row_stride)
            _shift_up(states.at(front), scratch["lower"], is_above, size.units)
            for u, width in vectors(size.units):
                from_above = _shifted_down(d_sources + size.units, is_above, u, width)
                (d_output + u).add((d_sources + u).load(width) + from_above)
                (d_lower + u).store(_shifted_down(d_lower, is_above, u, width))
            gradients = cells.Gradients(
                d_output, scratch["d_earlier"], d_lower, scratch["d_peepholes"]
            )
            point = _point(gates, states, front, scratch)
            cells.backward(scan.cell, size.units, point, gradients, scan.clip)
            multiply(
                (wanted, scan.gates, size.lanes),
                Matrix(scratch["weights"], size.sources + 1).transposed,
                Matrix(gates.at(front), size.lanes),
                Matrix(d_sources, size.lanes),
                add=False,
            )
            if scan.wants_input_gradient:
                points = _diagonal(scan, d_inputs, scan.inputs, front, times, direction)
                d_front_inputs = Matrix(d_sources, size.lanes).part(scan.fed_back)
                transpose(d_front_inputs, (scan.inputs, scan.height), points)
        first = last + 1 - count
        _add_outer_products(scan, count, gates.part(first), sources.part(first), scratch["sums"])
    _unpack(scan, scratch, gradient)


def _add_outer_products(
    scan: Scan, fronts: Value, d_nets: Matrix, sources: Matrix, sums: Floats
) -> None:
    """Add to the weights' gradients. Each stays a vector, whose lanes are summed at the end."""
    size, most = _sizes(scan), 5 if compiler.target().registers > 16 else 2
    for gate in loop(0, scan.gates, 5):
        for source, count in pieces(size.sources, most):
            places = {
                (g, s): sums + ((gate + g) * size.sources + source + s) * size.vector
                for g in range(5)
                for s in range(count)
            }
            totals = {cell: Variable(place.load(size.vector)) for cell, place in places.items()}
            for front in loop(0, fronts):
                for lane in loop(0, size.lanes, size.vector):
                    seen = [
                        sources.at(front, (source + s) * size.lanes + lane).load(size.vector)
                        for s in range(count)
                    ]
                    for g in range(5):
                        d_net = d_nets.at(front, (gate + g) * size.lanes + lane).load(size.vector)
                        for s in range(count):
                            totals[g, s].value += d_net * seen[s]
            for cell, place in places.items():
                place.store(totals[cell].value)


def _unpack(scan: Scan, scratch: dict[str, Floats], gradient: Floats) -> None:
    size, (d_inward, d_recurrent, d_bias, d_peepholes) = _sizes(scan), scan.parts(gradient)
    for gate in loop(0, scan.gates):
        sums = Matrix(scratch["sums"], size.vector).part(gate * size.sources)
        for target, count in ((d_recurrent, scan.fed_back), (d_inward, scan.inputs), (d_bias, 1)):
            for source in loop(0, count):
                target[gate * count + source] = sums.at(source).load(size.vector).total()
            sums = sums.part(count)
    for unit in loop(0, scan.peepholes):
        total = Variable(constant(0.0, size.vector))
        for lane in loop(0, size.lanes, size.vector):
            total.value += (scratch["d_peepholes"] + (unit * size.lanes + lane)).load(size.vector)
        d_peepholes[unit] = total.value.total()
