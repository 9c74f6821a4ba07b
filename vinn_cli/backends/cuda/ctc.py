"""The CTC loss in Triton, as a faster copy of `networks/ctc.py`.

torch's own reads the lengths on the host, which a CUDA graph cannot do, and its gradient has atomic
sums, whose order varies. Here the lengths stay on the GPU, and the same input gives the same bits.

A sequence of n labels has 2n + 1 states: the odd ones are its labels, and the even ones blanks.
"""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

MOST_LABELS = 4095  # one program holds all of an utterance's states
_LEAST_STATES = 32  # a warp's worth; fewer would only be more kernels to compile
_STATES_BY_CLASSES = 8192  # the largest tile of the gradient's kernel
_NEVER = tl.constexpr(-1e30)  # the log of zero, but finite, so that a difference of two is a number


def losses(logits: Tensor, frames: Tensor, labels: Tensor, label_counts: Tensor) -> Tensor:
    """Return each utterance's loss, for logits [utterances, padded frames, classes]."""
    return _path_sums(logits.log_softmax(2), frames, labels, label_counts, with_paths=False)[0]


def losses_and_gradient(
    logits: Tensor, frames: Tensor, labels: Tensor, label_counts: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the losses, and their gradient for the logits, which is zero in the padding."""
    log_probs, (utterances, padded, classes) = logits.log_softmax(2), logits.shape
    nats, paths = _path_sums(log_probs, frames, labels, label_counts, with_paths=True)
    gradient, states = torch.empty_like(log_probs), paths.shape[-1]
    _gradient[(padded, utterances)](
        *(log_probs, frames, labels, label_counts, paths, gradient, padded, labels.stride(0)),
        CLASSES=classes,
        STATES=states,
        CLASS_TILE=min(triton.next_power_of_2(classes), _STATES_BY_CLASSES // states),
    )
    return nats, gradient


def _path_sums(
    log_probs: Tensor, frames: Tensor, labels: Tensor, label_counts: Tensor, with_paths: bool
) -> tuple[Tensor, Tensor]:
    """Return the losses, and if asked log alpha and log beta: [utterances, 2, frames, states]."""
    utterances, padded, classes = log_probs.shape
    states = max(_LEAST_STATES, triton.next_power_of_2(2 * labels.shape[1] + 1))
    paths = log_probs.new_empty(utterances, 2, padded if with_paths else 1, states)
    nats = log_probs.new_empty(utterances, dtype=torch.float64)
    _recursion[(utterances, 2 if with_paths else 1)](
        *(log_probs, frames, labels, label_counts, paths, nats, padded, labels.stride(0)),
        CLASSES=classes,
        STATES=states,
        KEEPS_PATHS=with_paths,
        num_warps=min(8, states // 32),
    )
    return nats, paths


@triton.jit(do_not_specialize=["padded", "label_stride"])
def _recursion(
    log_probs: tl.tensor,
    frames: tl.tensor,
    labels: tl.tensor,
    label_counts: tl.tensor,
    paths: tl.tensor,
    nats: tl.tensor,
    padded: tl.tensor,
    label_stride: tl.tensor,
    CLASSES: tl.constexpr,
    STATES: tl.constexpr,
    KEEPS_PATHS: tl.constexpr,
) -> None:
    """Program (u, 0) finds alpha. Program (u, 1) finds beta, as alpha of the mirror image."""
    utterance, is_mirrored = tl.program_id(0).to(tl.int64), tl.program_id(1)
    length, last = tl.load(frames + utterance), 2 * tl.load(label_counts + utterance)
    lane = tl.arange(0, STATES)
    is_live = lane <= last
    state, is_label = tl.where(is_mirrored == 1, last - lane, lane), is_live & (lane % 2 == 1)
    own_labels = labels + utterance * label_stride + state // 2
    label = tl.load(own_labels, is_label, 0)
    label_before = tl.load(own_labels + 2 * is_mirrored - 1, is_label & (lane >= 3), 0)
    may_skip = is_label & (lane >= 3) & (label != label_before)
    emissions = log_probs + utterance * padded * CLASSES + label
    paths += (2 * utterance + is_mirrored) * padded * STATES
    time, stride = is_mirrored * (length - 1), 1 - 2 * is_mirrored
    alpha, emitted = tl.where(lane == 0, 0.0, _NEVER), tl.load(emissions + time * CLASSES)
    for done in range(length):
        # The next frame is loaded now, so that its latency passes during the arithmetic.
        coming = tl.load(emissions + (time + stride) * CLASSES, is_live & (done + 1 < length), 0.0)
        one_back = tl.where(lane >= 1, tl.gather(alpha, tl.maximum(lane - 1, 0), 0), _NEVER)
        two_back = tl.where(may_skip, tl.gather(alpha, tl.maximum(lane - 2, 0), 0), _NEVER)
        top = tl.maximum(tl.maximum(alpha, _NEVER), tl.maximum(one_back, two_back))
        arriving = tl.exp(alpha - top) + tl.exp(one_back - top) + tl.exp(two_back - top)
        alpha = top + tl.log(arriving) + emitted
        if KEEPS_PATHS:
            tl.store(paths + time * STATES + state, alpha, is_live)
        time, emitted = time + stride, coming
    endings = tl.where(is_live & (lane >= last - 1), alpha, _NEVER)
    likeliest = tl.max(endings, 0)
    loss = -likeliest - tl.log(tl.sum(tl.exp(endings - likeliest), 0))
    loss = tl.where(loss > -_NEVER / 2, math.inf, loss)
    tl.store(nats + utterance, loss.to(tl.float64), is_mirrored == 0)


@triton.jit(do_not_specialize=["padded", "label_stride"])
def _gradient(
    log_probs: tl.tensor,
    frames: tl.tensor,
    labels: tl.tensor,
    label_counts: tl.tensor,
    paths: tl.tensor,
    gradient: tl.tensor,
    padded: tl.tensor,
    label_stride: tl.tensor,
    CLASSES: tl.constexpr,
    STATES: tl.constexpr,
    CLASS_TILE: tl.constexpr,
) -> None:
    """Compute one frame's gradient. Normalising its occupancies by their sum cancels rounding."""
    time, utterance = tl.program_id(0), tl.program_id(1).to(tl.int64)
    state, frame = tl.arange(0, STATES), (utterance * padded + time) * CLASSES
    is_inside = time < tl.load(frames + utterance)
    is_live = is_inside & (state <= 2 * tl.load(label_counts + utterance))
    label = tl.load(labels + utterance * label_stride + state // 2, is_live & (state % 2 == 1), 0)
    alpha = tl.load(paths + (2 * utterance * padded + time) * STATES + state, is_live, _NEVER)
    beta = tl.load(paths + ((2 * utterance + 1) * padded + time) * STATES + state, is_live, 0.0)
    through = alpha + beta - tl.load(log_probs + frame + label)  # both hold this frame's emission
    occupancy = tl.exp(through - tl.max(through, 0))
    occupancy /= tl.sum(occupancy, 0)
    for first in range(0, CLASSES, CLASS_TILE):
        output = first + tl.arange(0, CLASS_TILE)
        wanted = tl.sum(tl.where(label[:, None] == output[None, :], occupancy[:, None], 0.0), 0)
        given = tl.exp(tl.load(log_probs + frame + output, output < CLASSES, 0.0))
        slope = tl.where(is_inside, given - wanted, 0.0)
        tl.store(gradient + frame + output, slope, output < CLASSES)
