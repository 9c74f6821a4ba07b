"""The forward and backward pass of each kind of cell, over `n` units that lie side by side.

`gates` holds `n` values for each gate. Forward turns its net inputs into activations, and backward
turns those into the net inputs' gradients, in place.
"""

from typing import NamedTuple

from vinn_cli.backends.cpu.jit.functions import sigmoid, tanh
from vinn_cli.backends.cpu.jit.ir import Floats, Value, clamp, select
from vinn_cli.backends.cpu.jit.matrices import vectors
from vinn_cli.networks.mdlstm import STATE_LIMIT

GATES = {"rnn": 1, "lstm": 4, "mdlstm": 5}
PEEPHOLES = 4


class Point(NamedTuple):
    """A point of a scan. `earlier` and `lower` are the states before it in time and frequency."""

    gates: Floats
    state: Floats
    earlier: Floats
    lower: Floats
    peepholes: Floats


class Gradients(NamedTuple):
    """The gradients at a point of a scan.

    On entry, `earlier` and `lower` hold the two parts of this state's gradient. On exit, they hold
    the gradients for the preceding states.
    """

    output: Floats
    earlier: Floats
    lower: Floats
    peepholes: Floats


def _load(block: Floats, count: int, n: int, width: int) -> list[Value]:
    return [(block + gate * n).load(width) for gate in range(count)]


def _store(block: Floats, n: int, values: list[Value]) -> None:
    for gate, value in enumerate(values):
        (block + gate * n).store(value)


def forward(cell: str, n: int, point: Point, output: Floats) -> None:
    """Compute the states, then the outputs: two short dependency chains overlap better than one."""
    if cell == "rnn":
        for u, width in vectors(n):
            activation = tanh((point.gates + u).load(width))
            (point.gates + u).store(activation)
            (output + u).store(activation)
        return
    for u, width in vectors(n):
        (_lstm_state if cell == "lstm" else _mdlstm_state)(n, width, Point(*(p + u for p in point)))
    for u, width in vectors(n):
        gate, state = point.gates + ((GATES[cell] - 1) * n + u), (point.state + u).load(width)
        net = gate.load(width)
        if cell == "mdlstm":
            net += (point.peepholes + (3 * n + u)).load(width) * state
        emit = sigmoid(net)
        gate.store(emit)
        (output + u).store(emit * tanh(state))


def _lstm_state(n: int, width: int, point: Point) -> None:
    nets = _load(point.gates, 3, n, width)
    admit, keep, content = sigmoid(nets[0]), sigmoid(nets[1]), tanh(nets[2])
    _store(point.gates, n, [admit, keep, content])
    point.state.store(admit * content + keep * point.earlier.load(width))


def _mdlstm_state(n: int, width: int, point: Point) -> None:
    nets, peepholes = _load(point.gates, 4, n, width), _load(point.peepholes, 3, n, width)
    earlier, lower = point.earlier.load(width), point.lower.load(width)
    admit = sigmoid(nets[0] + peepholes[0] * (earlier + lower))
    keep_earlier = sigmoid(nets[1] + peepholes[1] * earlier)
    keep_lower = sigmoid(nets[2] + peepholes[2] * lower)
    content = tanh(nets[3])
    _store(point.gates, n, [admit, keep_earlier, keep_lower, content])
    state = admit * content + keep_earlier * earlier + keep_lower * lower
    point.state.store(clamp(state, STATE_LIMIT))


def backward(cell: str, n: int, point: Point, gradients: Gradients, clip: float | None) -> None:
    for u, width in vectors(n):
        here, d = Point(*(p + u for p in point)), Gradients(*(p + u for p in gradients))
        if cell == "rnn":
            activation = here.gates.load(width)
            here.gates.store(d.output.load(width) * (1.0 - activation * activation))
        elif cell == "lstm":
            _lstm_backward(n, width, here, d)
        else:
            _mdlstm_backward(n, width, here, d, clip)


def _sigmoid_derivative(activation: Value) -> Value:
    return activation - activation * activation


def _lstm_backward(n: int, width: int, point: Point, d: Gradients) -> None:
    admit, keep, content, emit = _load(point.gates, 4, n, width)
    squashed, d_output = tanh(point.state.load(width)), d.output.load(width)
    d_state = d.earlier.load(width) + d_output * emit * (1.0 - squashed * squashed)
    d_nets = [
        d_state * content * _sigmoid_derivative(admit),
        d_state * point.earlier.load(width) * _sigmoid_derivative(keep),
        d_state * admit * (1.0 - content * content),
        d_output * squashed * _sigmoid_derivative(emit),
    ]
    _store(point.gates, n, d_nets)
    d.earlier.store(d_state * keep)


def _mdlstm_backward(n: int, width: int, point: Point, d: Gradients, clip: float | None) -> None:
    def clipped(value: Value) -> Value:
        return value if clip is None else clamp(value, clip)

    admit, keep_earlier, keep_lower, content, emit = _load(point.gates, 5, n, width)
    peepholes = _load(point.peepholes, PEEPHOLES, n, width)
    state, earlier, lower = (p.load(width) for p in (point.state, point.earlier, point.lower))
    squashed, d_output = tanh(state), d.output.load(width)
    d_emit = clipped(d_output * squashed * _sigmoid_derivative(emit))
    d_state = d.earlier.load(width) + d.lower.load(width) + d_emit * peepholes[3]
    d_state += d_output * emit * (1.0 - squashed * squashed)
    d_state = select(abs(state) < STATE_LIMIT, d_state, 0.0)
    d_admit = clipped(content * _sigmoid_derivative(admit) * d_state)
    d_keep_earlier = clipped(_sigmoid_derivative(keep_earlier) * earlier * d_state)
    d_keep_lower = clipped(_sigmoid_derivative(keep_lower) * lower * d_state)
    d_content = clipped(admit * (1.0 - content * content) * d_state)
    _store(point.gates, n, [d_admit, d_keep_earlier, d_keep_lower, d_content, d_emit])
    peeped = [d_admit * (earlier + lower), d_keep_earlier * earlier, d_keep_lower * lower]
    for gate, product in enumerate([*peeped, d_emit * state]):
        (d.peepholes + gate * n).add(product)
    shared = d_admit * peepholes[0]
    d.earlier.store(d_state * keep_earlier + (shared + d_keep_earlier * peepholes[1]))
    d.lower.store(d_state * keep_lower + (shared + d_keep_lower * peepholes[2]))
