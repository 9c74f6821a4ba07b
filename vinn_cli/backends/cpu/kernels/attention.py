"""Self-attention over one utterance, with both of its products in 16-bit integers."""

import math
from typing import NamedTuple

from vinn_cli.backends.cpu.jit import compiler
from vinn_cli.backends.cpu.jit.compiler import Kernel
from vinn_cli.backends.cpu.jit.functions import rough_power_of_two
from vinn_cli.backends.cpu.jit.ir import (
    Floats,
    Value,
    Variable,
    at_least,
    at_most,
    constant,
    local_floats,
    loop,
    select,
)
from vinn_cli.backends.cpu.jit.matrices import Matrix
from vinn_cli.backends.cpu.kernels.int16_matmul import (
    TILE_ROWS,
    Pairs,
    panel_width,
    round_row,
    step_for,
    tile,
    whole,
)

_NEVER = -1e30  # the score of a key past the end


class Heads(NamedTuple):
    number: int
    width: int  # of one, in whole panels


class _Head(NamedTuple):
    """One head's keys and values, rounded and in panels."""

    width: int
    span: Value  # the frames, up to a whole panel
    keys: Pairs
    key_steps: Floats
    key_bars: Floats  # zero, or _NEVER
    values: Pairs
    value_steps: Floats


def room_needed(heads: Heads, span: int) -> int:
    return span * (heads.width + 2 + 2 * TILE_ROWS) + heads.width


@Kernel
def attend(
    heads: Heads, frames: Value, span: Value, projected: Floats, room: Floats, attended: Floats
) -> None:
    """Compute the attention of every head.

    A row of `projected` holds all the queries, keys and values. The rows are padded to a whole
    tile.
    """
    width, joined = heads.width, heads.number * heads.width
    keys, values = Pairs(room.code), Pairs((room + span * (width // 2)).code)
    rest = room + span * width
    head = _Head(width, span, keys, rest, rest + span, values, rest + 2 * span)
    scores = Matrix(head.value_steps + width, span)
    for first in loop(0, joined, width):
        own = Matrix(projected + first, 3 * joined)
        _round_keys(own.part(0, joined), frames, head)
        _round_values(own.part(0, 2 * joined), frames, head)
        for row in loop(0, frames, TILE_ROWS):
            _score(own.part(row), head, scores)
            _mix(scores, head, Matrix(attended + first, joined).part(row))


def _round_keys(keys: Matrix, frames: Value, head: _Head) -> None:
    pairs, rounded = head.width // 2, Pairs(local_floats(head.width).code)
    for frame in loop(0, head.span):
        step = round_row(keys.at(at_most(frame, frames - 1)), head.width, rounded)
        head.key_steps[frame] = step * (head.width**-0.5 / math.log(2))  # so scores are in bits
        head.key_bars[frame] = select(frame < frames, constant(0.0), _NEVER)
        column = frame % panel_width()
        for pair in loop(0, pairs):
            head.keys[(frame - column) * pairs + pair * panel_width() + column] = rounded[pair]


def _round_values(values: Matrix, frames: Value, head: _Head) -> None:
    """Quantise the values. Each channel is a row of the right operand, along time."""
    lanes = compiler.target().lanes
    for channel in loop(0, head.width, lanes):
        squares, column = Variable(constant(0.0, lanes)), channel % panel_width()
        for frame in loop(0, frames):
            value = values.at(frame, channel).load(lanes)
            squares.value += value * value
        (head.value_steps + channel).store(step := step_for(squares.value))
        panel, factor = head.values + ((channel - column) * (head.span // 2) + column), 1.0 / step
        for pair in loop(0, head.span // 2):
            # Past the end the last frame is repeated, and gets no weight.
            even, odd = (
                whole(values.at(at_most(frame, frames - 1), channel).load(lanes) * factor)
                for frame in (2 * pair, 2 * pair + 1)
            )
            (panel + pair * panel_width()).store((even & 0xFFFF) | (odd << 16))


def _score(queries: Matrix, head: _Head, scores: Matrix) -> None:
    lanes, pairs = compiler.target().lanes, head.width // 2
    rounded, steps = Pairs(local_floats(TILE_ROWS * pairs).code), local_floats(TILE_ROWS)
    for row in loop(0, TILE_ROWS):
        steps[row] = round_row(queries.at(row), head.width, rounded + row * pairs)
    for first in loop(0, head.span, panel_width()):
        for row, column, total in tile(pairs, rounded, head.keys + first * pairs):
            key = first + column
            score = total * steps[row] * (head.key_steps + key).load(lanes)
            scores.at(row, key).store(score + (head.key_bars + key).load(lanes))


def _mix(scores: Matrix, head: _Head, attended: Matrix) -> None:
    lanes, pairs = compiler.target().lanes, head.span // 2
    rounded, steps = Pairs(scores.at(TILE_ROWS).code), local_floats(TILE_ROWS)
    for row in loop(0, TILE_ROWS):
        total, squares = _exponentiate(scores.at(row), head.span)
        steps[row] = round_row(scores.at(row), head.span, rounded + row * pairs, squares) / total
    for first in loop(0, head.width, panel_width()):
        for row, column, total in tile(pairs, rounded, head.values + first * pairs):
            step = steps[row] * (head.value_steps + (first + column)).load(lanes)
            attended.at(row, first + column).store(total * step)


def _exponentiate(scores: Floats, count: Value) -> tuple[Value, Value]:
    """Exponentiate in place, less the greatest. Return the sum and the sum of squares."""
    width = panel_width()  # two vectors, so that neither waits for the last
    greatest = Variable(scores.load(width))
    for key in loop(width, count, width):
        greatest.value = at_least((scores + key).load(width), greatest.value)
    peak = greatest.value
    while (half := peak.width // 2) > 0:
        peak = at_least(peak.shuffled(range(half)), peak.shuffled(range(half, 2 * half)))
    total, squares = Variable(constant(0.0, width)), Variable(constant(0.0, width))
    for key in loop(0, count, width):
        # Far below one step of the rounding, and far above where a square would be denormal.
        weight = rough_power_of_two(at_least((scores + key).load(width) - peak, -40.0))
        (scores + key).store(weight)
        total.value += weight
        squares.value += weight * weight
    return total.value.total(), squares.value.total()
