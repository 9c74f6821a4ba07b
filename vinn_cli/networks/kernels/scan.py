"""The recurrence itself: one pass over the wavefronts, and the pass back.

Each matrix has a row for each point. `feedback` holds the preceding outputs, `units` values for
each axis. States and outputs end with a row of zeros, which stands before every edge.
"""

import numpy as np

from vinn_cli.jit import compiled
from vinn_cli.networks.kernels import cells
from vinn_cli.networks.kernels.matmul import multiply_rows
from vinn_cli.networks.kernels.simd import LANES, add_to, at, load, store


@compiled
def scan_forward(
    cell: int,
    units: int,
    starts: np.ndarray,
    before: np.ndarray,
    recurrent: np.ndarray,
    peepholes: np.ndarray,
    gates: np.ndarray,
    feedback: np.ndarray,
    states: np.ndarray,
    outputs: np.ndarray,
    columns: int,
) -> None:
    """`gates` arrives holding the projected inputs."""
    n, axes, peep = outputs.shape[1], before.shape[1], at(peepholes, 0)
    for front in range(len(starts) - 1):
        first, last = starts[front], starts[front + 1]
        for row in range(first, last):
            for axis in range(axes):
                source = at(outputs, before[row, axis])
                for u in range(0, n, LANES):
                    store(at(feedback, row), axis * units + u, load(source, u))
        multiply_rows(
            (last - first, len(recurrent), columns),
            (at(feedback, first), feedback.shape[1], 1),
            (at(recurrent, 0), recurrent.shape[1]),
            (at(gates, first), gates.shape[1]),
            np.bool_(True),
        )
        # States first and outputs after: two short dependency chains overlap better than one long.
        if cell == cells.RNN:
            for row in range(first, last):
                cells.rnn_forward(n, at(gates, row), at(outputs, row))
        elif cell == cells.LSTM:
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


@compiled
def scan_backward(
    cell: int,
    units: int,
    starts: np.ndarray,
    before: np.ndarray,
    recurrent_transposed: np.ndarray,
    peepholes: np.ndarray,
    d_peepholes: np.ndarray,
    gates: np.ndarray,
    states: np.ndarray,
    d_states: np.ndarray,
    d_outputs: np.ndarray,
    d_feedback: np.ndarray,
    clip: float,
) -> None:
    """Leave the net inputs' gradients in `gates`. `d_feedback` is room for one wavefront."""
    n, axes = states.shape[1], before.shape[1]
    columns = -(-axes * units // LANES) * LANES
    peep, d_peep = at(peepholes, 0), at(d_peepholes, 0)
    for front in range(len(starts) - 2, -1, -1):
        first, last = starts[front], starts[front + 1]
        for row in range(first, last):
            gate, d_output, earlier = at(gates, row), at(d_outputs, row), before[row, 0]
            if cell == cells.RNN:
                cells.rnn_backward(n, gate, d_output)
            elif cell == cells.LSTM:
                pair = (at(states, row), at(states, earlier))
                d_pair = (at(d_states, row), at(d_states, earlier))
                cells.lstm_backward(n, gate, pair, d_pair, d_output)
            else:
                lower = before[row, 1]
                near = (at(states, row), at(states, earlier), at(states, lower))
                d_near = (at(d_states, row), at(d_states, earlier), at(d_states, lower))
                cells.mdlstm_backward(n, gate, peep, d_peep, near, d_near, d_output, clip)
        multiply_rows(
            (last - first, len(recurrent_transposed), columns),
            (at(gates, first), gates.shape[1], 1),
            (at(recurrent_transposed, 0), recurrent_transposed.shape[1]),
            (at(d_feedback, 0), d_feedback.shape[1]),
            np.bool_(False),
        )
        for row in range(first, last):
            source = at(d_feedback, row - first)
            for axis in range(axes):
                target = at(d_outputs, before[row, axis])
                for u in range(0, n, LANES):
                    add_to(target, u, load(source, axis * units + u))
