"""CTC's forward-backward recursion, with no log or exp inside.

Blank and label states lie in separate rows so that each step vectorises: column k holds the two
states that have emitted k labels. Probabilities across columns span far more than float64 can, so
each column has a scale of its own, renewed every `_BLOCK` frames; `ratio[k]` is column k's scale
over column k + 1's. Backward variables carry the inverse scales, which makes alpha * beta a
posterior. Forward variables are kept at block starts only; the way back recomputes the rest, in
the band of columns where that posterior is not negligible.
"""

import math

import numpy as np
import torch

from vinn_cli.jit import compiled, inlined
from vinn_cli.networks.ctc import ctc_loss
from vinn_cli.networks.kernels.simd import Pointer, advance, at, plain_int

_BLOCK = 16
_TINY = 1e-200
_NEGLIGIBLE = 1e-12
_LEAST_LOG_ODDS = -87.0  # float32's exp underflows below it
_BLANKS, _LABELS, _RATIO, _SHRINK = range(4)  # the rows saved for each block


def ctc_gradient(logits: np.ndarray, labels: np.ndarray, d_logits: np.ndarray) -> float:
    """One utterance's loss; its gradient is written to `d_logits`."""
    odds = np.empty(logits.shape, np.float32)
    _below_peak(logits, odds)
    if odds.min() > _LEAST_LOG_ODDS:
        np.exp(odds, out=odds)
        # A leading blank makes symbols[k] the label of column k.
        symbols = np.zeros(len(labels) + 2, np.uint32)
        symbols[1:-1] = labels
        loss = _forward_backward(odds, symbols, d_logits)
        if math.isfinite(loss):
            return loss
    with torch.enable_grad():  # too extreme for scaling: work in log space
        leaf = torch.tensor(logits, dtype=torch.float64, requires_grad=True)
        log_space_loss = ctc_loss([leaf], [labels])
        d_logits[:] = torch.autograd.grad(log_space_loss, leaf)[0].numpy()
    return log_space_loss.item()


@compiled
def _below_peak(logits: np.ndarray, out: np.ndarray) -> None:
    for t in range(len(logits)):
        row = at(logits, t)
        peak = row[0]
        for c in range(logits.shape[1]):
            peak = max(peak, row[c])
        for c in range(logits.shape[1]):
            at(out, t)[c] = row[c] - peak


@inlined
def _from(matrix: np.ndarray, row: int, column: int) -> Pointer:
    return advance(at(matrix, row), column)


@compiled
def _run_block(
    odds: np.ndarray,
    symbols: np.ndarray,
    skip: np.ndarray,
    saved: np.ndarray,
    band: tuple[int, int],
    alphas: np.ndarray,
) -> None:
    """Rows 3t to 3t + 2 of `alphas` get the blanks, labels and label odds after t frames."""
    low, width = band
    ratio, may_skip, symbol = _from(saved, _RATIO, low), _from(skip, 0, low), symbols[low:]
    for k in range(width):
        _from(alphas, 0, low)[k] = _from(saved, _BLANKS, low)[k]
        _from(alphas, 1, low)[k] = _from(saved, _LABELS, low)[k]
    for t in range(len(odds)):
        frame, blank = at(odds, t), at(odds, t)[0]
        blanks, labels = _from(alphas, 3 * t, low), _from(alphas, 3 * t + 1, low)
        new_blanks, new_labels = _from(alphas, 3 * t + 3, low), _from(alphas, 3 * t + 4, low)
        emitted = _from(alphas, 3 * t + 5, low)
        for k in range(width):
            emitted[k] = frame[symbol[k]]
        for k in range(width):
            new_blanks[k] = (blanks[k] + labels[k]) * blank
        new_labels[0] = labels[0] * emitted[0]
        for k in range(width - 1):
            arriving = ratio[k] * (blanks[k] + may_skip[k] * labels[k])
            new_labels[k + 1] = (labels[k + 1] + arriving) * emitted[k + 1]


@compiled
def _forward(
    odds: np.ndarray, symbols: np.ndarray, skip: np.ndarray, saved: np.ndarray, alphas: np.ndarray
) -> float:
    """Fill `saved`; return minus the log of the summed odds of all alignments."""
    columns, reached, loss = len(symbols) - 1, 0, 0.0
    saved[0, _BLANKS, 0] = 1
    saved[0, _RATIO] = 1
    for block in range(len(saved) - 1):
        part, this, after = odds[block * _BLOCK :][:_BLOCK], saved[block], saved[block + 1]
        _run_block(
            part, symbols, skip, this, (plain_int(0), min(columns, reached + _BLOCK + 1)), alphas
        )
        blanks, labels, mass = at(alphas, 3 * len(part)), at(alphas, 3 * len(part) + 1), 1.0
        shrink = 1.0
        for k in range(columns):
            previous_mass = mass
            if k <= reached or labels[k] > 0:  # a column beyond takes its neighbour's scale
                reached, mass = max(k, reached), blanks[k] + labels[k]
                this[_SHRINK, k] = shrink = 1 / mass
                after[_BLANKS, k], after[_LABELS, k] = blanks[k] * shrink, labels[k] * shrink
            if k:
                # The floor overstates a column left far behind; the way back checks it is idle.
                after[_RATIO, k - 1] = max(this[_RATIO, k - 1] * (previous_mass * shrink), _TINY)
            if not mass > _TINY:
                return math.nan
        loss -= math.log(mass)
    return loss


@compiled
def _forward_backward(odds: np.ndarray, symbols: np.ndarray, d_logits: np.ndarray) -> float:
    """The loss, from unnormalised probabilities; NaN if they are too extreme for this method."""
    (frames, classes), columns = odds.shape, len(symbols) - 1
    skip = np.zeros((1, columns))  # whether the next label may follow with no blank between
    for k in range(columns):
        skip[0, k] = symbols[k] != symbols[k + 1]
    saved = np.zeros((-(-frames // _BLOCK) + 1, 4, columns))
    alphas = np.zeros((3 * _BLOCK + 3, columns + 1))
    loss = _forward(odds, symbols, skip, saved, alphas)
    if not math.isfinite(loss):
        return loss

    beta, earlier = np.zeros((2, columns + 1)), np.zeros((2, columns + 1))
    occupancy = np.empty(classes)
    low = high = columns - 1
    beta[0, high] = beta[1, high] = 1
    for block in range(len(saved) - 2, -1, -1):
        part, this, after = odds[block * _BLOCK :][:_BLOCK], saved[block], saved[block + 1]
        first, last = high, low
        for k in range(low, high + 1):
            if after[_BLANKS, k] * beta[0, k] + after[_LABELS, k] * beta[1, k] > _NEGLIGIBLE:
                first, last = min(first, k), k
                if k < columns - 1 and after[_RATIO, k] <= _TINY:
                    return math.nan
        for k in range(low, high + 1):
            shrink = this[_SHRINK, k] if first <= k <= last else 0.0
            beta[0, k], beta[1, k] = beta[0, k] * shrink, beta[1, k] * shrink
            earlier[0, k] = earlier[1, k] = 0
        low, high = max(0, first - _BLOCK), last
        width = high + 1 - low
        _run_block(part, symbols, skip, this, (low, width), alphas)
        ratio, may_skip, symbol = _from(this, _RATIO, low), _from(skip, 0, low), symbols[low:]
        for t in range(len(part) - 1, -1, -1):
            blanks, labels = _from(alphas, 3 * t + 3, low), _from(alphas, 3 * t + 4, low)
            emitted, frame = _from(alphas, 3 * t + 5, low), at(part, t)
            after_blank, after_label = _from(beta, 0, low), _from(beta, 1, low)
            in_blanks = total = occupied = 0.0
            for k in range(width):
                in_blanks += blanks[k] * after_blank[k]
            occupancy[:] = 0
            occupancy[0] = in_blanks
            for k in range(width):
                occupancy[symbol[k]] += labels[k] * after_label[k]
            for c in range(classes):
                total += frame[c]
                occupied += occupancy[c]
            if not abs(occupied - 1) < 1e-6:
                return math.nan
            loss += math.log(total)
            row, share, blank = at(d_logits, block * _BLOCK + t), 1 / total, frame[0]
            for c in range(classes):
                row[c] = frame[c] * share - occupancy[c]
            emitted[width] = 0
            new_blanks, new_labels = _from(earlier, 0, low), _from(earlier, 1, low)
            for k in range(width):
                to_blank = after_blank[k] * blank
                to_label = ratio[k] * after_label[k + 1] * emitted[k + 1]
                new_blanks[k] = to_blank + to_label
                new_labels[k] = to_blank + may_skip[k] * to_label + after_label[k] * emitted[k]
            beta, earlier = earlier, beta
    return loss
