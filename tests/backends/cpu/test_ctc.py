import itertools

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from vinn_cli.backends.cpu.engine import CompiledEngine
from vinn_cli.backends.cpu.jit.matrices import zeros
from vinn_cli.backends.cpu.jit.programs import run
from vinn_cli.backends.cpu.kernels import ctc
from vinn_cli.backends.cpu.kernels.grids import Timeline
from vinn_cli.networks.ctc import ctc_loss, frames_needed


def kernel(logits, labels):
    frames, classes = logits.shape
    times, stride = Timeline(1), ctc.label_stride(len(labels))
    times.fill(frames + 2, [1], [frames])
    row, loss = np.zeros(stride, np.int64), np.zeros(1)
    row[: len(labels) + 2] = [len(labels), 0, *labels]
    padded = np.pad(logits, ((1, 1), (0, 0)))
    gradient = np.full_like(padded, np.nan)
    scratch = zeros(ctc.scratch_size(frames, len(labels), classes))
    run(
        ctc.loss_and_gradient(
            classes, times.table, 0, 1, stride, row, scratch, padded, gradient, loss
        )
    )
    return loss[0], gradient[1:-1]


def exact(logits, labels):
    leaf = torch.tensor(logits, dtype=torch.float64, requires_grad=True)
    loss = ctc_loss([leaf], [labels])
    return loss.item(), torch.autograd.grad(loss, leaf)[0].numpy()


def assert_matches_torch(logits, labels, expected):
    loss, gradient = kernel(logits, labels)
    assert loss == pytest.approx(expected[0], rel=1e-5, abs=1e-5)
    np.testing.assert_allclose(gradient, expected[1], atol=1e-4)
    assert CompiledEngine.loss(logits, labels) == pytest.approx(loss, rel=1e-6)


@given(
    st.lists(st.integers(1, 3), min_size=1, max_size=60),
    st.integers(0, 90),
    st.sampled_from([0.1, 3, 12, 100]),
)
@example([1], 0, 1)
@example([2] * 40, 0, 3)
@pytest.mark.usefixtures("each_processor")
def test_kernel_matches_torch(labels, spare_frames, scale):
    labels = np.array(labels)
    shape = (frames_needed(labels) + spare_frames, 4)
    logits = scale * np.random.default_rng(0).standard_normal(shape, np.float32)
    assert_matches_torch(logits, labels, exact(logits, labels))


@pytest.mark.parametrize("blank_bias", [-2, 0, 8])
def test_long_utterances(blank_bias):
    random = np.random.default_rng(0)
    logits, labels = random.standard_normal((3000, 40), np.float32), random.integers(1, 40, 375)
    logits[:, 0] += blank_bias
    assert_matches_torch(logits, labels, exact(logits, labels))


def test_a_path_left_far_behind_can_still_win():
    """Labels 1 and 2 first look certain for a while, and later for much longer."""
    logits = np.zeros((400, 3), np.float32)
    for frames, likely in [
        (slice(0, 40), 1),
        (slice(40, 80), 2),
        (slice(80, 240), 1),
        (slice(240, 400), 2),
    ]:
        logits[frames, likely] = 25
    assert_matches_torch(logits, np.array([1, 2]), exact(logits, np.array([1, 2])))


def test_loss_is_the_sum_over_all_alignments():
    logits, labels = np.random.default_rng(0).standard_normal((6, 3), np.float32), [1, 1, 2]
    p = torch.from_numpy(logits).double().softmax(1).numpy()
    total = sum(
        p[range(6), path].prod()
        for path in itertools.product(range(3), repeat=6)
        if [label for label, _ in itertools.groupby(path) if label] == labels
    )
    loss = kernel(logits, np.array(labels))[0]
    assert loss == pytest.approx(-np.log(total), rel=1e-6)
    assert frames_needed(np.array(labels)) == 4
