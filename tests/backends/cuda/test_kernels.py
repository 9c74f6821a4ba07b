"""The GPU's networks and CTC against the plain code in float64."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import ROOT

from vinn_cli.backends.base import Batch
from vinn_cli.backends.cuda import ctc
from vinn_cli.backends.cuda.engine import CudaEngine
from vinn_cli.backends.cuda.mdlstm import PaddedMdlstm
from vinn_cli.backends.cuda.sequence import PaddedSequence
from vinn_cli.backends.reference.engine import ReferenceEngine
from vinn_cli.networks.ctc import ctc_loss
from vinn_cli.networks.mdlstm import MdlstmNetwork
from vinn_cli.networks.sequence import SequenceNetwork

PAPER = MdlstmNetwork(40, (2, 10, 50), (6, 20), ((2, 4), (2, 4), (1, 4)), 1.0)
TINY = MdlstmNetwork(3, (3,), (), ((1, 2),))
needs_the_interpreter = pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")


@pytest.fixture(autouse=True)
def little_padding(monkeypatch):
    """The interpreter takes its time over each padded frame."""
    monkeypatch.setattr("vinn_cli.backends.cuda.mdlstm._SHORTEST_PADDING", 1)


def engine_for(network, width, device):
    is_grid = isinstance(network, MdlstmNetwork)
    on_gpu = PaddedMdlstm(network, width, device) if is_grid else PaddedSequence(network)
    return CudaEngine(network, on_gpu, device)


def problem(network, width, lengths, spread):
    random = np.random.default_rng(0)
    weights = torch.from_numpy(spread * random.standard_normal(network.layout.size, np.float32))
    counts = [(network.output_frames(length) + 1) // 2 for length in lengths]
    return weights, Batch(
        [random.standard_normal((length, width), np.float32) for length in lengths],
        [random.integers(1, 3, min(count, 90)) for count in counts],
    )


def assert_as_plain(network, width, lengths, spread, device):
    weights, batch = problem(network, width, lengths, spread)
    plain = ReferenceEngine(network).loss_and_gradient(weights.double(), batch)
    found = engine_for(network, width, device).loss_and_gradient(weights.to(device), batch)
    assert found.loss.item() == pytest.approx(plain.loss.item(), rel=1e-5)
    assert [path.tolist() for path in found.paths] == [path.tolist() for path in plain.paths]
    blocks = (network.layout.split(p.gradient.cpu()).items() for p in (found, plain))
    for (name, ours), (_, exact) in zip(*blocks, strict=True):
        assert (ours - exact).norm() <= 2e-4 * exact.norm() + 1e-7, name


@pytest.mark.parametrize(
    ("network", "width", "lengths", "spread"),
    [
        (PAPER, 32, [6], 0.1),
        (TINY, 5, [3, 1, 2], 0.5),
        (MdlstmNetwork(3, (1, 5), (3,), ((3, 2), (1, 3)), None), 7, [7, 2], 0.5),
        (MdlstmNetwork(3, (4,), (), ((2, 9),), 0.01), 3, [9], 1.0),  # one frequency; it clips
    ],
)
def test_mdlstm_has_the_plain_loss_and_gradient(gpu, network, width, lengths, spread):
    assert_as_plain(network, width, lengths, spread, gpu)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="the interpreter would take minutes")
@pytest.mark.parametrize(
    ("network", "width"),
    [(PAPER, 128), (PAPER, 257), (SequenceNetwork("lstm", 120, 40, 128, 3, True), 120)],
)
def test_networks_of_real_size_have_it_too(gpu, network, width):
    assert_as_plain(network, width, [457, 91, 163], 0.06, gpu)


@pytest.mark.parametrize("cell", ["lstm", "rnn"])
@pytest.mark.parametrize(("layers", "bidirectional"), [(1, False), (3, True)])
def test_a_sequence_network_has_the_plain_loss_and_gradient(gpu, cell, layers, bidirectional):
    assert_as_plain(SequenceNetwork(cell, 4, 3, 5, layers, bidirectional), 4, [5, 1, 7], 0.4, gpu)


@pytest.mark.parametrize("network", [TINY, SequenceNetwork("lstm", 2, 3, 5, 2, True)])
def test_scoring_gives_the_plain_logits_in_the_order_asked(gpu, monkeypatch, network):
    monkeypatch.setattr("vinn_cli.backends.cuda.engine._ALWAYS_TOGETHER", 3)
    weights, (features, _) = problem(network, 2, [2, 4, 1], 0.5)
    found = engine_for(network, 2, gpu).logits(weights.to(gpu), features)
    for ours, plain in zip(found, ReferenceEngine(network).logits(weights, features), strict=True):
        np.testing.assert_allclose(ours, plain, atol=1e-5)


def test_ctc_is_torchs_with_repeats_with_no_labels_and_with_no_frame_to_spare(gpu, monkeypatch):
    monkeypatch.setattr(ctc, "_STATES_BY_CLASSES", 128)  # so that the classes take several tiles
    labels = [[1, 1, 4], [], [2, 2], [*range(1, 5)] * 4 + [1]]
    frames, logits = [7, 2, 3, 19], 3 * torch.randn(4, 19, 5)
    exact = logits.double().requires_grad_()
    expected = [
        ctc_loss([rows[:count]], [np.array(own, int)])
        for rows, count, own in zip(exact, frames, labels, strict=True)
    ]
    padded = [own + [0] * (17 - len(own)) for own in labels]
    given = [torch.tensor(values).int().to(gpu) for values in (frames, padded, [*map(len, labels)])]
    losses, gradient = ctc.losses_and_gradient(logits.to(gpu), *given)
    assert losses.tolist() == pytest.approx([loss.item() for loss in expected], rel=1e-5)
    (slopes,) = torch.autograd.grad(sum(expected), exact)
    torch.testing.assert_close(gradient.cpu().double(), slopes, atol=2e-5, rtol=0)


def test_a_loss_is_infinite_where_no_path_exists_and_nan_where_a_logit_is(gpu, monkeypatch):
    even, never_one, spoilt = (np.zeros((2, 3), np.float32) for _ in range(3))
    never_one[:, 1], spoilt[1, 2] = -np.inf, np.nan
    logits = [even, even, never_one, never_one, spoilt]
    labels = [np.array(own) for own in ([1], [1, 1], [1], [2], [1])]
    expected = [np.log(3), np.inf, np.inf, np.log(4 / 3), np.nan]
    engine = engine_for(TINY, 2, gpu)
    np.testing.assert_allclose(engine.losses(logits, labels), expected, rtol=1e-5)
    monkeypatch.setattr(ctc, "MOST_LABELS", 1)  # beyond it, the plain code takes over
    monkeypatch.setattr(ctc, "losses", None)
    np.testing.assert_allclose(engine.losses(logits, labels), expected, rtol=1e-5)


class Accesses:
    """The interpreter runs a program's threads in lockstep, so it never meets a race itself."""

    def __init__(self, monkeypatch):
        from triton.runtime.interpreter import GridExecutor, InterpreterBuilder

        self.races, self.strays, self.stores = 0, 0, 0
        self.barrier()
        for owner, name, note in [
            (GridExecutor, "__call__", self.launch),
            (InterpreterBuilder, "create_masked_load", self.load),
            (InterpreterBuilder, "create_masked_store", self.store),
            (InterpreterBuilder, "create_barrier", self.barrier),
        ]:
            monkeypatch.setattr(owner, name, self._before(getattr(owner, name), note))

    @staticmethod
    def _before(method, note):
        def noted(owner, *arguments, **keywords):
            note(*arguments)
            return method(owner, *arguments, **keywords)

        return noted

    def launch(self, *arguments):
        self.barrier()
        memories = [value.untyped_storage() for value in arguments if torch.is_tensor(value)]
        self._bounds = [(m.data_ptr(), m.data_ptr() + m.nbytes()) for m in memories]

    def barrier(self):
        self._read, self._written = set(), set()

    def load(self, pointers, mask, *rest):
        addresses = self._addresses(pointers, mask)
        self.races += len(self._written.intersection(addresses))
        self._read.update(addresses)

    def store(self, pointers, values, mask, *rest):
        addresses = self._addresses(pointers, mask)
        self.races += len((self._read | self._written).intersection(addresses))
        self.races += len(addresses) - len(set(addresses))
        self._written.update(addresses)
        self.stores += len(addresses)

    def _addresses(self, pointers, mask):
        used = pointers.data[np.broadcast_to(mask.data, pointers.data.shape).astype(bool)]
        is_inside = np.any([(low <= used) & (used < high) for low, high in self._bounds], axis=0)
        self.strays += np.count_nonzero(~is_inside)
        return used.tolist()


@needs_the_interpreter
@pytest.mark.parametrize("has_barriers", [True, False])
def test_kernels_stay_in_bounds_and_share_memory_only_across_a_barrier(
    gpu, monkeypatch, has_barriers
):
    accesses = Accesses(monkeypatch)
    if not has_barriers:
        barrier = "triton.runtime.interpreter.InterpreterBuilder.create_barrier"
        monkeypatch.setattr(barrier, lambda builder: None)
    weights, batch = problem(TINY, 5, [3, 2] if has_barriers else [1], 0.5)
    engine_for(TINY, 5, gpu).loss_and_gradient(weights, batch)
    assert accesses.stores and not accesses.strays
    assert bool(accesses.races) != has_barriers


def test_the_kernels_compile_for_each_generation_of_gpu_and_spill_nothing():
    """In a process of its own, as this one may have imported Triton as an interpreter."""
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, "-m", "recipes.benchmarks.gpu_kernels", "8.0", "8.6", "8.9", "9.0"]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    header, *lines = (line.split("\t") for line in done.stdout.splitlines())
    rows = [dict(zip(header, line, strict=True)) for line in lines]
    assert len(rows) == 4 * 9  # three levels forward and backward, and CTC's three
    assert {row["spilled bytes"] for row in rows} == {"0"}
