"""One point of each kind of cell, forward and backward, eight units at a time.

`gates` holds a block of `n` lanes for each gate. Forward turns its net inputs into activations,
and backward turns those into the net inputs' gradients, in place.
"""

from vinn_cli.jit import inlined
from vinn_cli.networks.kernels.simd import (
    LANES,
    Pointer,
    add_to,
    clamp,
    is_below,
    load,
    sigmoid,
    store,
    tanh,
)
from vinn_cli.networks.mdlstm import STATE_LIMIT

RNN, LSTM, MDLSTM = range(3)
GATES = {RNN: 1, LSTM: 4, MDLSTM: 5}


@inlined
def rnn_forward(n: int, gates: Pointer, output: Pointer) -> None:
    for u in range(0, n, LANES):
        activation = tanh(load(gates, u))
        store(gates, u, activation)
        store(output, u, activation)


@inlined
def rnn_backward(n: int, gates: Pointer, d_output: Pointer) -> None:
    for u in range(0, n, LANES):
        activation = load(gates, u)
        store(gates, u, load(d_output, u) * (1.0 - activation * activation))


@inlined
def lstm_gates(n: int, gates: Pointer, earlier: Pointer, state: Pointer) -> None:
    for u in range(0, n, LANES):
        admit = sigmoid(load(gates, u))
        keep = sigmoid(load(gates, n + u))
        content = tanh(load(gates, 2 * n + u))
        store(gates, u, admit)
        store(gates, n + u, keep)
        store(gates, 2 * n + u, content)
        store(state, u, admit * content + keep * load(earlier, u))


@inlined
def lstm_output(n: int, gates: Pointer, state: Pointer, output: Pointer) -> None:
    for u in range(0, n, LANES):
        emit = sigmoid(load(gates, 3 * n + u))
        store(gates, 3 * n + u, emit)
        store(output, u, emit * tanh(load(state, u)))


@inlined
def lstm_backward(
    n: int,
    gates: Pointer,
    states: tuple[Pointer, Pointer],
    d_states: tuple[Pointer, Pointer],
    d_output: Pointer,
) -> None:
    """`states` and `d_states` are this point's, then the preceding point's."""
    for u in range(0, n, LANES):
        admit, keep = load(gates, u), load(gates, n + u)
        content, emit = load(gates, 2 * n + u), load(gates, 3 * n + u)
        squashed = tanh(load(states[0], u))
        d_out = load(d_output, u)
        d_state = load(d_states[0], u) + d_out * emit * (1.0 - squashed * squashed)
        store(gates, u, d_state * content * admit * (1.0 - admit))
        store(gates, n + u, d_state * load(states[1], u) * keep * (1.0 - keep))
        store(gates, 2 * n + u, d_state * admit * (1.0 - content * content))
        store(gates, 3 * n + u, d_out * squashed * emit * (1.0 - emit))
        store(d_states[1], u, d_state * keep)


@inlined
def mdlstm_gates(
    n: int, gates: Pointer, peepholes: Pointer, states: tuple[Pointer, Pointer, Pointer]
) -> None:
    """`states` are this point's, then those that precede it in time and in frequency."""
    for u in range(0, n, LANES):
        earlier, lower = load(states[1], u), load(states[2], u)
        admit = sigmoid(load(gates, u) + load(peepholes, u) * (earlier + lower))
        keep_earlier = sigmoid(load(gates, n + u) + load(peepholes, n + u) * earlier)
        keep_lower = sigmoid(load(gates, 2 * n + u) + load(peepholes, 2 * n + u) * lower)
        content = tanh(load(gates, 3 * n + u))
        store(gates, u, admit)
        store(gates, n + u, keep_earlier)
        store(gates, 2 * n + u, keep_lower)
        store(gates, 3 * n + u, content)
        state = admit * content + keep_earlier * earlier + keep_lower * lower
        store(states[0], u, clamp(state, STATE_LIMIT))


@inlined
def mdlstm_output(
    n: int, gates: Pointer, peepholes: Pointer, state: Pointer, output: Pointer
) -> None:
    for u in range(0, n, LANES):
        emit = sigmoid(load(gates, 4 * n + u) + load(peepholes, 3 * n + u) * load(state, u))
        store(gates, 4 * n + u, emit)
        store(output, u, emit * tanh(load(state, u)))


@inlined
def mdlstm_backward(
    n: int,
    gates: Pointer,
    peepholes: Pointer,
    d_peepholes: Pointer,
    states: tuple[Pointer, Pointer, Pointer],
    d_states: tuple[Pointer, Pointer, Pointer],
    d_output: Pointer,
    clip: float,
) -> None:
    for u in range(0, n, LANES):
        state, earlier, lower = load(states[0], u), load(states[1], u), load(states[2], u)
        admit, content, emit = load(gates, u), load(gates, 3 * n + u), load(gates, 4 * n + u)
        keep_earlier, keep_lower = load(gates, n + u), load(gates, 2 * n + u)
        squashed = tanh(state)
        d_out = load(d_output, u)
        d_emit = clamp(d_out * squashed * emit * (1.0 - emit), clip)
        d_state = is_below(state * state, STATE_LIMIT * STATE_LIMIT) * (
            load(d_states[0], u)
            + d_out * emit * (1.0 - squashed * squashed)
            + d_emit * load(peepholes, 3 * n + u)
        )
        d_admit = clamp(d_state * content * admit * (1.0 - admit), clip)
        d_keep_earlier = clamp(keep_earlier * (1.0 - keep_earlier) * earlier * d_state, clip)
        d_keep_lower = clamp(keep_lower * (1.0 - keep_lower) * lower * d_state, clip)
        store(gates, u, d_admit)
        store(gates, n + u, d_keep_earlier)
        store(gates, 2 * n + u, d_keep_lower)
        store(gates, 3 * n + u, clamp(d_state * admit * (1.0 - content * content), clip))
        store(gates, 4 * n + u, d_emit)
        add_to(d_peepholes, u, d_admit * (earlier + lower))
        add_to(d_peepholes, n + u, d_keep_earlier * earlier)
        add_to(d_peepholes, 2 * n + u, d_keep_lower * lower)
        add_to(d_peepholes, 3 * n + u, d_emit * state)
        shared = d_admit * load(peepholes, u)
        peeped_earlier = shared + d_keep_earlier * load(peepholes, n + u)
        peeped_lower = shared + d_keep_lower * load(peepholes, 2 * n + u)
        add_to(d_states[1], u, d_state * keep_earlier + peeped_earlier)
        add_to(d_states[2], u, d_state * keep_lower + peeped_lower)
