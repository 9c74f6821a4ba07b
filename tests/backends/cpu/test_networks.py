"""The compiled kernels against their plain twins."""

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from vinn_cli.backends.base import Batch
from vinn_cli.backends.cpu.engine import CompiledEngine
from vinn_cli.backends.cpu.jit import compiler
from vinn_cli.backends.reference.engine import ReferenceEngine
from vinn_cli.networks.mdlstm import MdlstmNetwork
from vinn_cli.networks.sequence import SequenceNetwork

PAPER = MdlstmNetwork(40, (2, 10, 50), (6, 20), ((2, 4), (2, 4), (1, 4)), 1.0)
batches = st.lists(st.lists(st.integers(1, 14), min_size=1, max_size=6), min_size=2, max_size=3)


def random_batch(network, lengths, width, seed=0):
    random = np.random.default_rng(seed)
    return Batch(
        [random.standard_normal((n, width), np.float32) for n in lengths],
        [random.integers(1, network.outputs, (network.output_frames(n) + 1) // 2) for n in lengths],
    )


def assert_twins_agree(network, width, batches, scale=0.3, threads=1):
    """One engine takes them all, so what a batch leaves in its buffers meets the next."""
    weights = scale * torch.randn(network.layout.size, generator=torch.Generator().manual_seed(1))
    compiled = CompiledEngine(network, width, threads)
    plain = ReferenceEngine(network)
    for lengths in batches:
        assert_passes_agree(
            network, compiled, plain, weights, random_batch(network, lengths, width)
        )


def assert_passes_agree(network, compiled, plain, weights, batch):
    logits = [
        engine.logits(w, batch.features)
        for engine, w in ((compiled, weights), (plain, weights.double()))
    ]
    for fast, exact in zip(*logits, strict=True):
        np.testing.assert_allclose(fast, exact, atol=2e-4, rtol=1e-4)
    loss, gradient, _ = compiled.loss_and_gradient(weights, batch)
    exact_loss, exact_gradient, _ = plain.loss_and_gradient(weights.double(), batch)
    assert loss.item() == pytest.approx(exact_loss.item(), rel=1e-4, abs=1e-5)
    # Array by array, so that a large gradient cannot hide a wrong small one.
    expected = network.layout.split(exact_gradient)
    for name, own in network.layout.split(gradient).items():
        assert (own - expected[name]).norm() <= 1e-3 * expected[name].norm() + 1e-6, name


# Each shape is compiled anew, so there are few shapes and several batches for each.
@settings(max_examples=4)
@given(
    st.sampled_from(["lstm", "rnn"]),
    st.integers(1, 19),
    st.integers(2, 11),
    st.integers(1, 21),
    st.integers(1, 3),
    st.booleans(),
    batches,
)
# More inputs than a panel has rows, and more frames than a block.
@example("lstm", 263, 40, 70, 2, True, [[170, 1, 45, 30], [1] * 50, [3]])
@pytest.mark.usefixtures("each_processor")
def test_sequence_kernels(cell, inputs, outputs, size, layers, bidirectional, batches):
    network = SequenceNetwork(cell, inputs, outputs, size, layers, bidirectional)
    assert_twins_agree(network, inputs, batches, scale=0.15)


@st.composite
def mdlstms(draw):
    levels = draw(st.integers(1, 3))

    def each(strategy, count):
        return tuple(draw(strategy) for _ in range(count))

    windows = each(st.tuples(st.integers(1, 3), st.integers(1, 4)), levels)
    sizes = each(st.integers(1, 15), levels), each(st.integers(1, 9), levels - 1)
    return MdlstmNetwork(
        draw(st.integers(2, 9)), *sizes, windows, draw(st.sampled_from([None, 0.01, 1.0]))
    )


@settings(max_examples=4)
@given(mdlstms(), batches, st.integers(1, 24))
@example(MdlstmNetwork(3, (1, 3), (9,), ((1, 1), (1, 1)), 0.01), [[5, 1, 9], [2]], 19)
@pytest.mark.usefixtures("each_processor")
def test_mdlstm_kernels(network, batches, height):
    assert_twins_agree(network, height, batches)


@pytest.mark.usefixtures("each_processor")
def test_the_papers_network():
    assert_twins_agree(PAPER, 128, [[61], [1], [7, 190], [33]], scale=0.1)


def test_a_processor_with_neither_avx2_nor_avx512(monkeypatch):
    monkeypatch.setattr(compiler, "target", lambda: compiler.BASELINE)
    assert_twins_agree(MdlstmNetwork(5, (2, 13), (3,), ((2, 1), (1, 3))), 6, [[9, 4]])


def test_mdlstm_states_that_keep_doubling_stay_finite():
    engine = CompiledEngine(PAPER, 128)
    batch = Batch([np.full((1200, 128), 3, np.float32)], [np.array([1, 2])])
    loss, gradient, _ = engine.loss_and_gradient(torch.ones(PAPER.layout.size), batch)
    assert loss.isfinite() and gradient.isfinite().all()


NETWORKS = [(SequenceNetwork("lstm", 39, 40, 70, 2, True), 39), (PAPER, 128)]


@pytest.mark.parametrize(("network", "width"), NETWORKS)
@pytest.mark.parametrize("engine", [CompiledEngine, lambda network, _: ReferenceEngine(network)])
def test_an_utterance_does_not_depend_on_its_batch(network, width, engine):
    weights, engine = 0.1 * torch.randn(network.layout.size), engine(network, width)
    features = random_batch(network, [9, 30, 1, 17, 4], width).features
    for utterance, together in zip(features, engine.logits(weights, features), strict=True):
        np.testing.assert_allclose(engine.logits(weights, [utterance])[0], together, atol=1e-5)


@pytest.mark.parametrize(("network", "width"), NETWORKS)
@pytest.mark.parametrize("threads", [2, 8])
def test_threads_give_the_right_answer_and_the_same_bits_each_time(network, width, threads):
    assert_twins_agree(network, width, [[9, 30, 1, 17, 4], [12]], 0.1, threads)
    engine = CompiledEngine(network, width, threads)
    weights, batch = 0.1 * torch.randn(network.layout.size), random_batch(network, [40, 9], width)
    first, *rest = (engine.loss_and_gradient(weights, batch).gradient for _ in range(20))
    assert all(first.equal(other) for other in rest)


def test_wrong_shapes_are_refused_before_the_kernels_see_them():
    network = SequenceNetwork("lstm", 4, 3, 2, 1, True)
    engine, weights = CompiledEngine(network, 4), torch.zeros(network.layout.size)
    with pytest.raises(ValueError, match="weights"):
        engine.logits(weights[1:], [np.zeros((2, 4), np.float32)])
    for features in (np.zeros((2, 3), np.float32), np.zeros((0, 4), np.float32)):
        with pytest.raises(ValueError, match="frame"):
            engine.logits(weights, [features])
