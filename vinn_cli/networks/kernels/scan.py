"""The recurrence itself: one pass over the wavefronts, and the pass back.

A bundle is one or more scan directions side by side, with block-diagonal weights. Its matrices
have a row for each point, in wavefront order. A row of `sources` is all that a point's gates see:
the preceding outputs along each axis, then each direction's inputs, then a 1 for the bias. Row
`len(before)` of the states and outputs is zero, and stands before every edge.
"""

from typing import NamedTuple

import numpy as np

from vinn_cli.jit import compiled, inlined
from vinn_cli.networks.kernels import cells
from vinn_cli.networks.kernels.matmul import multiply_rows
from vinn_cli.networks.kernels.simd import (
    LANES,
    Pointer,
    accumulate,
    add_to,
    advance,
    at,
    copy,
    load,
    plain_int,
    zero,
)

# Products that need not wait for the recurrence are taken over about this many rows: enough to
# fill the tiles, and few enough that the rows are still in cache.
_CHUNK = 128


class Sizes(NamedTuple):
    cell: int
    directions: int  # in a bundle
    cells: int  # of each direction
    inputs: int
    columns: int  # of `gates`: whole vectors for each gate


@inlined
def _operands(
    left: tuple[np.ndarray, int, int],
    right: tuple[np.ndarray, int, int],
    out: tuple[np.ndarray, int],
    add: bool,
) -> tuple[tuple[Pointer, int, int], tuple[Pointer, int], tuple[Pointer, int], np.bool_]:
    """From matrices, each with the row and column at which its block starts.

    It leaves `multiply_rows` to its caller: each function that calls that compiles all the tiles.
    """
    return (
        (advance(at(left[0], left[1]), left[2]), left[0].shape[1], plain_int(1)),
        (advance(at(right[0], right[1]), right[2]), right[0].shape[1]),
        (at(out[0], out[1]), out[0].shape[1]),
        np.bool_(add),
    )


@compiled
def scan_forward(
    sizes: Sizes,
    starts: np.ndarray,
    before: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    peepholes: np.ndarray,
    inputs: np.ndarray,
    sources: np.ndarray,
    gates: np.ndarray,
    states: np.ndarray,
    outputs: np.ndarray,
    grid: np.ndarray,
    grid_column: int,
) -> None:
    """`weights` is [source, gate]. The outputs go to `grid`, from `grid_column` on."""
    (rows, axes), n, peep = before.shape, outputs.shape[1], at(peepholes, 0)
    units = sizes.directions * sizes.cells
    fed_back, fed_in = axes * units, sizes.directions * sizes.inputs + 1
    zero(at(states, rows), n)
    zero(at(outputs, rows), n)
    projected = 0
    for front in range(len(starts) - 1):
        first, last = plain_int(starts[front]), plain_int(starts[front + 1])
        if last > projected:
            end = min(rows, max(last, projected + _CHUNK))
            for row in range(projected, end):
                target = advance(at(sources, row), fed_back)
                for d in range(sizes.directions):
                    copy(
                        at(inputs, points[d, row]), advance(target, d * sizes.inputs), sizes.inputs
                    )
                target[fed_in - 1] = 1
            shape = (end - projected, fed_in, sizes.columns)
            multiply_rows(
                shape,
                *_operands(
                    (sources, projected, fed_back),
                    (weights, fed_back, 0),
                    (gates, projected),
                    False,
                ),
            )
            projected = end
        for row in range(first, last):
            for axis in range(axes):
                copy(at(outputs, before[row, axis]), advance(at(sources, row), axis * units), units)
        shape = (last - first, fed_back, sizes.columns)
        multiply_rows(shape, *_operands((sources, first, 0), (weights, 0, 0), (gates, first), True))
        # States first and outputs after: two short dependency chains overlap better than one long.
        if sizes.cell == cells.RNN:
            for row in range(first, last):
                cells.rnn_forward(n, at(gates, row), at(outputs, row))
        elif sizes.cell == cells.LSTM:
            for row in range(first, last):
                cells.lstm_gates(n, at(gates, row), at(states, before[row, 0]), at(states, row))
            for row in range(first, last):
                cells.lstm_output(n, at(gates, row), at(states, row), at(outputs, row))
        else:
            for row in range(first, last):
                near = (at(states, row), at(states, before[row, 0]), at(states, before[row, 1]))
                cells.mdlstm_gates(n, at(gates, row), peep, near)
            for row in range(first, last):
                cells.mdlstm_output(n, at(gates, row), peep, at(states, row), at(outputs, row))
    for d in range(sizes.directions):
        own, column = d * sizes.cells, grid_column + d * sizes.cells
        for row in range(rows):
            target = advance(at(grid, points[d, row]), column)
            copy(advance(at(outputs, row), own), target, sizes.cells)


@compiled
def scan_backward(
    sizes: Sizes,
    starts: np.ndarray,
    before: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    peepholes: np.ndarray,
    d_weights: np.ndarray,
    d_peepholes: np.ndarray,
    sources: np.ndarray,
    gates: np.ndarray,
    states: np.ndarray,
    d_states: np.ndarray,
    d_outputs: np.ndarray,
    scratch: np.ndarray,
    d_grid: np.ndarray,
    grid_column: int,
    d_inputs: np.ndarray,
    clip: float,
) -> None:
    """`weights` is [gate, source]. Adds to `d_inputs`, unless that has no rows."""
    (rows, axes), n = before.shape, states.shape[1]
    units = sizes.directions * sizes.cells
    fed_back, fed_in = axes * units, sizes.directions * sizes.inputs + 1
    peep, d_peep = at(peepholes, 0), at(d_peepholes, 0)
    zero(d_peep, d_peepholes.shape[1])
    zero(at(d_states, 0), (rows + 1) * n)
    zero(at(d_outputs, 0), (rows + 1) * n)
    for d in range(sizes.directions):
        own, column = d * sizes.cells, grid_column + d * sizes.cells
        for row in range(rows):
            source = advance(at(d_grid, points[d, row]), column)
            copy(source, advance(at(d_outputs, row), own), sizes.cells)
    pending = rows  # the rows from here on have given their share of the gradients
    for front in range(len(starts) - 2, -1, -1):
        first, last = plain_int(starts[front]), plain_int(starts[front + 1])
        if sizes.cell == cells.RNN:
            for row in range(first, last):
                cells.rnn_backward(n, at(gates, row), at(d_outputs, row))
        elif sizes.cell == cells.LSTM:
            for row in range(first, last):
                pair = (at(states, row), at(states, before[row, 0]))
                d_pair = (at(d_states, row), at(d_states, before[row, 0]))
                cells.lstm_backward(n, at(gates, row), pair, d_pair, at(d_outputs, row))
        else:
            for row in range(first, last):
                earlier, lower = before[row, 0], before[row, 1]
                near = (at(states, row), at(states, earlier), at(states, lower))
                d_near = (at(d_states, row), at(d_states, earlier), at(d_states, lower))
                d_output = at(d_outputs, row)
                cells.mdlstm_backward(n, at(gates, row), peep, d_peep, near, d_near, d_output, clip)
        shape = (last - first, sizes.columns, fed_back)
        multiply_rows(shape, *_operands((gates, first, 0), (weights, 0, 0), (scratch, 0), False))
        for axis in range(axes):
            for row in range(first, last):
                source = advance(at(scratch, row - first), axis * units)
                target = at(d_outputs, before[row, axis])
                for u in range(0, n, LANES):
                    add_to(target, u, load(source, u))
        if pending - first < _CHUNK and front:
            continue
        multiply_rows(
            (sizes.columns, pending - first, fed_back + fed_in),
            (at(gates, first), plain_int(1), gates.shape[1]),
            (at(sources, first), sources.shape[1]),
            (at(d_weights, 0), d_weights.shape[1]),
            pending < rows,
        )
        if len(d_inputs):
            shape = (pending - first, sizes.columns, fed_in - 1)
            multiply_rows(
                shape, *_operands((gates, first, 0), (weights, 0, fed_back), (scratch, 0), False)
            )
            for d in range(sizes.directions):
                for row in range(first, pending):
                    source = advance(at(scratch, row - first), d * sizes.inputs)
                    accumulate(source, at(d_inputs, points[d, row]), sizes.inputs)
        pending = first


def scratch_rows(widest_front: int) -> int:
    return _CHUNK + widest_front
