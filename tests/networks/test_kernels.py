"""The compiled kernels against their plain twins."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from vinn_cli.networks.engines import Batch, CompiledEngine, PlainEngine
from vinn_cli.networks.kernels import simd
from vinn_cli.networks.kernels.matmul import multiply, multiply_transposed
from vinn_cli.networks.mdlstm import MdlstmNetwork
from vinn_cli.networks.sequence import SequenceNetwork

PAPER = MdlstmNetwork(40, (2, 10, 50), (6, 20), ((2, 4), (2, 4), (1, 4)), 1.0)
lengths = st.lists(st.integers(1, 14), min_size=1, max_size=6)


def random_batch(network, lengths, width, seed=0):
    random = np.random.default_rng(seed)
    return Batch(
        [random.standard_normal((n, width), np.float32) for n in lengths],
        [random.integers(1, network.outputs, (network.output_frames(n) + 1) // 2) for n in lengths],
    )


def assert_twins_agree(network, batch, scale=0.3, compiled=None):
    weights = scale * torch.randn(network.layout.size, generator=torch.Generator().manual_seed(1))
    compiled, plain = compiled or CompiledEngine(network), PlainEngine(network)
    logits = [
        engine.logits(w, batch.features)
        for engine, w in ((compiled, weights), (plain, weights.double()))
    ]
    for fast, exact in zip(*logits, strict=True):
        np.testing.assert_allclose(fast, exact, atol=2e-4, rtol=1e-4)
    loss, gradient = compiled.loss_and_gradient(weights, batch)
    exact_loss, exact_gradient = plain.loss_and_gradient(weights.double(), batch)
    assert loss.item() == pytest.approx(exact_loss.item(), rel=1e-4, abs=1e-5)
    # Array by array, so that a large gradient cannot hide a wrong small one.
    expected = network.layout.split(exact_gradient)
    for name, own in network.layout.split(gradient).items():
        assert (own - expected[name]).norm() <= 1e-3 * expected[name].norm() + 1e-6, name


@given(
    st.sampled_from(["lstm", "rnn"]),
    st.integers(1, 19),
    st.integers(2, 11),
    st.integers(1, 21),
    st.integers(1, 3),
    st.booleans(),
    lengths,
)
@example("lstm", 1, 2, 1, 1, True, [1])
@example("lstm", 39, 40, 64, 2, True, [170, 1, 45])
@example("rnn", 3, 5, 4, 2, True, [1] * 150)
def test_sequence_kernels(cell, inputs, outputs, size, layers, bidirectional, lengths):
    network = SequenceNetwork(cell, inputs, outputs, size, layers, bidirectional)
    assert_twins_agree(network, random_batch(network, lengths, inputs), scale=0.15)


@st.composite
def mdlstms(draw):
    levels = draw(st.integers(1, 3))

    def each(strategy, count):
        return tuple(draw(strategy) for _ in range(count))

    windows = each(st.tuples(st.integers(1, 3), st.integers(1, 4)), levels)
    sizes = each(st.integers(1, 11), levels), each(st.integers(1, 9), levels - 1)
    return MdlstmNetwork(
        draw(st.integers(2, 9)), *sizes, windows, draw(st.sampled_from([None, 0.01, 1.0]))
    )


@given(mdlstms(), lengths, st.integers(1, 24))
@example(MdlstmNetwork(3, (2, 3), (2,), ((2, 4), (2, 4))), [1], 1)
@example(MdlstmNetwork(3, (1, 3), (9,), ((1, 1), (1, 1)), 0.01), [5, 1, 9], 19)
def test_mdlstm_kernels(network, lengths, height):
    assert_twins_agree(network, random_batch(network, lengths[:3], height))


def test_paper_network_kernels_with_reused_buffers():
    compiled = CompiledEngine(PAPER)
    for lengths in ([61], [1], [7, 90], [33]):
        assert_twins_agree(PAPER, random_batch(PAPER, lengths, 128), 0.1, compiled)


def test_mdlstm_states_that_keep_doubling_stay_finite():
    network = MdlstmNetwork(3, (2,), (), ((1, 1),), 1.0)
    weights = torch.full([network.layout.size], 1.0)
    batch = Batch([np.ones((300, 64), np.float32)], [np.array([1, 2])])
    loss, gradient = CompiledEngine(network).loss_and_gradient(weights, batch)
    assert loss.isfinite() and gradient.isfinite().all()


@pytest.mark.parametrize("network", [SequenceNetwork("lstm", 16, 5, 20, 2, True), PAPER])
@pytest.mark.parametrize("engine", [CompiledEngine, PlainEngine])
def test_an_utterance_does_not_depend_on_its_batch(network, engine):
    weights, engine = 0.2 * torch.randn(network.layout.size), engine(network)
    features = random_batch(network, [9, 30, 1, 17, 4], 16).features
    for utterance, together in zip(features, engine.logits(weights, features), strict=True):
        np.testing.assert_allclose(engine.logits(weights, [utterance])[0], together, atol=1e-5)


def test_wrong_shapes_are_refused_before_the_kernels_see_them():
    network = SequenceNetwork("lstm", 4, 3, 2, 1, True)
    engine, weights = CompiledEngine(network), torch.zeros(network.layout.size)
    with pytest.raises(ValueError, match="weights"):
        engine.logits(weights[1:], [np.zeros((2, 4), np.float32)])
    for features in (np.zeros((2, 3), np.float32), np.zeros((0, 4), np.float32), np.zeros((2, 4))):
        with pytest.raises(ValueError, match="frame"):
            engine.logits(weights, [features])


@given(st.integers(1, 110), st.integers(1, 400), st.integers(1, 36))
def test_matrix_products(rows, depth, vectors):
    random, columns = np.random.default_rng(0), vectors * simd.LANES
    left, right = (random.standard_normal(s, np.float32) for s in [(rows, depth), (depth, columns)])
    for product, operand in ((multiply, left), (multiply_transposed, left.T.copy())):
        out = np.full((rows, columns + simd.LANES), 7, np.float32)
        product(operand, right, out, columns)
        np.testing.assert_allclose(out[:, :columns], left @ right, atol=2e-4)
        assert (out[:, columns:] == 7).all()


def test_matrix_products_on_a_processor_without_wide_registers():
    """Tiles are shaped for the processor, so one machine would otherwise test only its own."""
    command = [sys.executable, "-m", "pytest", "-q", f"{__file__}::test_matrix_products"]
    subprocess.run(command, check=True, env=os.environ | {"NUMBA_CPU_NAME": "generic"})


def test_activations_are_accurate_saturate_exactly_and_pass_nan():
    @numba.njit
    def activate(x, tanh, sigmoid):
        for row in range(len(x)):
            simd.store(simd.at(tanh, row), 0, simd.tanh(simd.load(simd.at(x, row), 0)))
            simd.store(simd.at(sigmoid, row), 0, simd.sigmoid(simd.load(simd.at(x, row), 0)))

    edges = [30, 1e9, 1e38, np.inf, -30, -1e9, -np.inf, np.nan]
    x = np.r_[np.linspace(-30, 30, 80_000), edges].astype(np.float32).reshape(-1, 8)
    tanh, sigmoid = np.empty_like(x), np.empty_like(x)
    activate(x, tanh, sigmoid)
    np.testing.assert_allclose(tanh, np.tanh(x.astype(float)), rtol=6e-7)
    np.testing.assert_allclose(sigmoid, (1 + np.tanh(x.astype(float) / 2)) / 2, atol=3e-7)
    np.testing.assert_array_equal(tanh[-1], [1, 1, 1, 1, -1, -1, -1, np.nan])
    np.testing.assert_array_equal(sigmoid[-1], [1, 1, 1, 1, 0, 0, 0, np.nan])
