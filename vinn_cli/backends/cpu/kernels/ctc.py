"""CTC's forward-backward recursion, with no log or exp of a sum inside.

Column k holds the two states that have emitted k labels: the k-th label, and the blank after it.
Their probabilities span far more than a float can, so each carries an exponent of its own. Forward
variables are kept at the start of each block of frames only; the way back recomputes the rest, in
the band of columns where the posterior is not negligible.
"""

import math
from typing import NamedTuple

from vinn_cli.backends.cpu.jit import compiler
from vinn_cli.backends.cpu.jit.compiler import Kernel
from vinn_cli.backends.cpu.jit.functions import exp, log, split_float, split_power, two_to_the
from vinn_cli.backends.cpu.jit.ir import (
    DOUBLE,
    Doubles,
    Floats,
    Integers,
    Number,
    Value,
    Variable,
    at_least,
    at_most,
    constant,
    loop,
    pieces,
    select,
    when,
)
from vinn_cli.backends.cpu.jit.matrices import (
    LINE,
    TILE,
    Matrix,
    fill,
    rounded_up,
    transposed,
    vectors,
)
from vinn_cli.backends.cpu.kernels.grids import Times

_BLOCK = 16
_NEVER = -1e30  # the exponent of zero
_NEGLIGIBLE = 1e-10


def label_stride(most_labels: int) -> int:
    """Return a row's length, with room for a leading blank and for overhanging vectors."""
    return rounded_up(most_labels + 1, LINE) + 2 * LINE


def scratch_size(most_frames: int, most_labels: int, classes: int) -> int:
    states = (most_frames // _BLOCK + 2) + (_BLOCK + 1) + 1
    return (4 * states + _BLOCK + 2) * label_stride(most_labels) + rounded_up(TILE * classes, LINE)


class _Wide(NamedTuple):
    """A number with a wide range: factor * 2^exponent."""

    factor: Value
    exponent: Value

    def plus(self, other: "_Wide") -> "_Wide":
        top = at_least(self.exponent, other.exponent)
        ours, others = (w.factor * two_to_the(w.exponent - top) for w in (self, other))
        return _Wide(ours + others, top)

    def times(self, other: "_Wide") -> "_Wide":
        return _Wide(self.factor * other.factor, self.exponent + other.exponent)

    def barred(self, bar: Value) -> "_Wide":
        return _Wide(self.factor, self.exponent + bar)

    def over(self, other: "_Wide") -> Value:
        exponent = at_most(self.exponent - other.exponent, 8.0)
        return self.factor / other.factor * two_to_the(exponent)


def _zero(width: int) -> _Wide:
    return _Wide(constant(1.0, width), constant(_NEVER, width))


class _States(NamedTuple):
    """Four rows: the factors and exponents of the blanks, and then of the labels."""

    rows: Matrix

    def after(self, count: Number) -> "_States":
        return _States(self.rows.part(4 * count))

    def load(self, column: Number, width: int) -> tuple[_Wide, _Wide]:
        parts = [self.rows.at(row, column).load(width) for row in range(4)]
        return _Wide(*parts[:2]), _Wide(*parts[2:])

    def store(self, column: Number, blank: _Wide, label: _Wide) -> None:
        for row, wide in ((0, blank), (2, label)):
            factor, exponent = split_float(wide.factor)
            self.rows.at(row, column).store(factor)
            self.rows.at(row + 1, column).store(wide.exponent + exponent)

    def clear(self, column: Number, width: int) -> None:
        self.store(column, _zero(width), _zero(width))


class _Lattice(NamedTuple):
    log_p: Matrix  # [frame, class], in bits
    classes: int
    frames: Value
    symbols: Integers  # the class of each column's label
    labels: Value
    bars: Floats  # _NEVER where a label repeats the one before, so that a blank must part them
    occupied: Floats  # the posterior of each column's label, in one frame
    by_class: Matrix  # [class, one of a few frames]
    emitted: Matrix  # [frame of the block, column]
    betas: _States
    alphas: _States  # before each frame of the block, and after the last
    saved: _States

    def run_block(self, block: Value, low: Number, high: Value) -> Value:
        """Compute the block's forward variables in these columns, and return its length."""
        lanes, count = compiler.target().lanes, at_most(self.frames - block * _BLOCK, _BLOCK)
        for k in loop(low, high, lanes):
            self.alphas.store(k, *self.saved.after(block).load(k, lanes))
        self._look_up(block * _BLOCK, low, high)
        for t in loop(0, count):
            p_blank, left = self.blank(block, t), [Variable(part) for part in _zero(lanes)]
            for k in loop(low, high, lanes):
                blank, label = self.alphas.after(t).load(k, lanes)
                either, may_skip = blank.plus(label), (self.bars + (k + 1)).load(lanes) > _NEVER
                arriving = []
                for carried, both, alone in zip(left, either, blank, strict=True):
                    leaving = select(may_skip, both, alone)
                    arriving.append(
                        carried.value.shuffled(range(lanes - 1, 2 * lanes - 1), leaving)
                    )
                    carried.value = leaving
                in_label = label.plus(_Wide(*arriving)).times(self.label(t, k))
                self.alphas.after(t + 1).store(k, either.times(p_blank), in_label)
        return count

    def _look_up(self, start: Value, low: Number, high: Value) -> None:
        """Fill `emitted`. Two transposes beat fetching each value alone."""
        for first in loop(0, _BLOCK, TILE):
            times = [at_most(start + first + t, self.frames - 1) for t in range(TILE)]
            for c, width in pieces(self.classes, TILE):
                tile = [self.log_p.at(t, c).load(width) for t in times]
                for place, line in enumerate(transposed(tile)):
                    self.by_class.at(c + place).store(line)
            for k in loop(low, high + 1, TILE):
                tile = [self.by_class.at(self.symbols[k + c]).load(TILE) for c in range(TILE)]
                for t, line in enumerate(transposed(tile)):
                    self.emitted.at(first + t, k).store(line)

    def blank(self, block: Value, t: Value) -> _Wide:
        return _Wide(*split_power(self.log_p.at(block * _BLOCK + t)[0]))

    def label(self, t: Value, k: Value) -> _Wide:
        return _Wide(*split_power(self.emitted.at(t, k).load(compiler.target().lanes)))


@Kernel
def loss_and_gradient(
    classes: int,
    times: Times,
    part: Value,
    parts: Value,
    stride: Value,
    labels: Integers,
    scratch: Floats,
    logits: Floats,
    d_logits: Floats,
    losses: Doubles,
) -> None:
    """Process every `parts`-th utterance. A row of `labels` holds their count, 0 and the labels."""
    with when(part == 0):
        for time in times.gaps():
            fill(d_logits + time * classes, classes)
    for utterance in loop(part, times.utterances, parts):
        start, row = times.start(utterance), labels + utterance * stride
        own_logits, d_utterance = (
            Matrix(whole, classes).part(start) for whole in (logits, d_logits)
        )
        lattice = _lattice(classes, own_logits, times.length(utterance), row, stride, scratch)
        taint = _softmax(lattice, d_utterance)
        total = _forward(lattice)
        losses[utterance] = _nats(total, taint)
        _backward(lattice, total, d_utterance)


@Kernel
def loss_alone(
    classes: int,
    frames: Value,
    stride: Value,
    labels: Integers,
    scratch: Floats,
    logits: Floats,
    probabilities: Floats,
    loss: Doubles,
) -> None:
    """Compute the loss of one utterance, without its gradient."""
    lattice = _lattice(classes, Matrix(logits, classes), frames, labels, stride, scratch)
    taint = _softmax(lattice, Matrix(probabilities, classes))
    loss[0] = _nats(_forward(lattice), taint)


def _lattice(
    classes: int, logits: Matrix, frames: Value, labels: Integers, stride: Value, scratch: Floats
) -> _Lattice:
    rows = Matrix(scratch + rounded_up(TILE * classes, LINE), stride)
    betas = _States(rows.part(2 + _BLOCK))
    return _Lattice(
        log_p=logits,
        classes=classes,
        frames=frames,
        symbols=labels + 1,
        labels=labels[0],
        bars=rows.at(0),
        occupied=rows.at(1),
        by_class=Matrix(scratch, TILE),
        emitted=rows.part(2),
        betas=betas,
        alphas=betas.after(1),
        saved=betas.after(_BLOCK + 2),
    )


def _nats(total: _Wide, taint: Value) -> Value:
    bits = total.exponent.converted(DOUBLE) * math.log(2)
    return (taint - log(total.factor)).converted(DOUBLE) - bits


def _softmax(lattice: _Lattice, probabilities: Matrix) -> Value:
    """Turn the logits into log probabilities. Return zero, or NaN if one is not finite."""
    taint, classes = Variable(constant(0.0)), lattice.classes
    for t in loop(0, lattice.frames):
        logits, out = lattice.log_p.at(t), probabilities.at(t)
        peak, total = Variable(logits[0]), Variable(constant(0.0))
        for c in loop(1, classes):
            peak.value = at_least(peak.value, logits[c])
        for c, width in vectors(classes):
            (out + c).store(exp((logits + c).load(width) - peak.value))
        for c in loop(0, classes):
            total.value += out[c]
        for c, width in vectors(classes):
            (out + c).store((out + c).load(width) / total.value)
            nats = (logits + c).load(width) - peak.value - log(total.value)
            (logits + c).store(nats * math.log2(math.e))
        taint.value += total.value * 0.0
    return taint.value


def _forward(lattice: _Lattice) -> _Wide:
    """Return the probability of the labels."""
    lanes, columns = compiler.target().lanes, lattice.labels + 1
    for k in loop(0, columns + lanes):
        repeats = lattice.symbols[k] == lattice.symbols[k - 1]
        lattice.bars[k] = select(repeats, constant(_NEVER), 0.0)
    for k in loop(0, columns, lanes):
        lattice.saved.clear(k, lanes)
    lattice.saved.rows.at(1)[0] = 0.0
    blocks = (lattice.frames + (_BLOCK - 1)) // _BLOCK
    for block in loop(0, blocks):
        last = lattice.alphas.after(lattice.run_block(block, 0, columns))
        for k in loop(0, columns, lanes):
            lattice.saved.after(block + 1).store(k, *last.load(k, lanes))
    blank, label = lattice.saved.after(blocks).load(lattice.labels, 1)
    return blank.plus(label)


def _backward(lattice: _Lattice, total: _Wide, d_logits: Matrix) -> None:
    """Subtract each class's posterior. A beta is the probability of the frames still to come."""
    betas, occupied = lattice.betas, lattice.occupied
    lanes, blocks = compiler.target().lanes, (lattice.frames + (_BLOCK - 1)) // _BLOCK
    for k in loop(0, lattice.labels + 1 + lanes, lanes):
        betas.clear(k, lanes)
    betas.rows.at(1)[lattice.labels] = betas.rows.at(3)[lattice.labels] = 0.0
    low, high = Variable(lattice.labels), Variable(lattice.labels + 1)
    for done in loop(0, blocks):
        block = blocks - 1 - done
        first, last = Variable(high.value - 1), Variable(low.value)
        for k in loop(low.value, high.value):
            pairs = zip(lattice.saved.after(block + 1).load(k, 1), betas.load(k, 1), strict=True)
            in_blank, in_label = (alpha.times(beta).over(total) for alpha, beta in pairs)
            matters = in_blank + in_label > _NEGLIGIBLE
            first.value = select(matters, at_most(first.value, k), first.value)
            last.value = select(matters, k, last.value)
            with when(matters ^ 1):
                betas.clear(k, 1)
        low.value, high.value = at_least(first.value - _BLOCK, 0), last.value + 1
        count = lattice.run_block(block, low.value, high.value)
        for step in loop(0, count):
            t = count - 1 - step
            p_blank, in_blanks = lattice.blank(block, t), Variable(constant(0.0, lanes))
            for k in loop(low.value, high.value, lanes):
                # Past `high`, the emitted values are stale.
                real = constant(list(range(lanes)), lanes, k.element) + k < high.value
                (blank, label), alphas = betas.load(k, lanes), lattice.alphas.after(t + 1)
                alpha_blank, alpha_label = alphas.load(k, lanes)
                in_blanks.value += select(real, alpha_blank.times(blank).over(total), 0.0)
                (occupied + k).store(alpha_label.times(label).over(total))
                to_blank = blank.times(p_blank)
                to_next = betas.load(k + 1, lanes)[1].times(lattice.label(t, k + 1))
                skipping = to_next.barred((lattice.bars + (k + 1)).load(lanes))
                staying = label.times(lattice.label(t, k))
                betas.store(k, to_blank.plus(to_next), to_blank.plus(staying).plus(skipping))
            row = d_logits.at(block * _BLOCK + t)
            row[0] -= in_blanks.value.total()
            for k in loop(low.value, high.value):
                row[lattice.symbols[k]] -= occupied[k]
