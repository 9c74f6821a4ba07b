"""An update that is captured once and replayed gives what the plain update gives."""

import itertools
import math
import random

import numpy as np
import pytest
import torch

from vinn_cli.backends.base import Batch, Batches, TrainingSet
from vinn_cli.backends.cuda import feeds
from vinn_cli.backends.cuda.backend import CudaBackend
from vinn_cli.backends.cuda.tracing import Trace
from vinn_cli.backends.reference.engine import ReferenceEngine
from vinn_cli.backends.reference.update import Objective, Update, build_optimizer
from vinn_cli.compose.overrides import resolve
from vinn_cli.config.base import CustomConfig
from vinn_cli.config.defaults import CONF_DIR
from vinn_cli.model.building import posterior_of
from vinn_cli.networks.mdlstm import MdlstmNetwork
from vinn_cli.networks.sequence import SequenceNetwork
from vinn_cli.runs.rows import row_definitions
from vinn_cli.utils.console import diverting_to
from vinn_cli.variational import GaussPrior, Noise, Prior
from vinn_cli.variational.posteriors import GaussPosterior

NETWORK = SequenceNetwork("lstm", 3, 4, 2, 1, True)
RANDOM = np.random.default_rng(0)
# Batches of two have two paddings, and the last has one utterance.
DATA = Batch(
    [RANDOM.standard_normal((n, 3), np.float32) for n in (4, 8, 5, 11, 6, 7, 9)],
    [RANDOM.integers(1, 4, n) for n in (1, 3, 2, 3, 2, 1, 2)],
)
SCHEDULE = [(1.0, 0.25), (0.6, 1.0), (0.1, 1.0)]  # each epoch's shares of the rate and the weight
EVERY_ROW = [*row_definitions(), *(f"later/{f.stem}" for f in sorted(CONF_DIR.glob("row/later/*")))]
OPTIMIZERS = {
    "adam": {"trainer.max_gradient_norm": 2},
    "sgd": {"protocol": "paper", "optimizer.lr": 0.003, "trainer.max_sigma_fall": 0.01},
}


def batches_of(epoch, size, data=DATA, is_fixed=True):
    order = np.random.default_rng(epoch).permutation(len(data.labels)).tolist()
    frames, most_labels = [len(one) for one in data.features], max(map(len, data.labels))
    return Batches(
        "",
        [order[start : start + size] for start in range(0, len(order), size)],
        lambda members: Batch(*([column[n] for n in members] for column in data)),
        TrainingSet(frames, most_labels, id(data) if is_fixed else None),
    )


def method(overrides, device, network=NETWORK, posterior_for=None, is_pruned=False):
    """A posterior, its optimiser, and the rest of an objective."""
    settings = resolve(overrides) if isinstance(overrides, dict) else overrides
    weights = 0.3 * torch.randn(network.layout.size, generator=torch.Generator().manual_seed(0))
    posterior = (
        posterior_for(weights) if posterior_for else posterior_of(settings, network, weights)
    )
    if is_pruned:
        posterior.prune(torch.arange(len(weights)) % 3 > 0)
    posterior, trainer = posterior.to(device), settings.trainer
    guards = trainer.max_weight_gradient, trainer.max_sigma_fall
    optimizer = build_optimizer(settings, posterior, network.layout)
    return posterior, optimizer, (len(DATA.labels), 0.1, trainer.samples, *guards)


def course(overrides, device, in_graphs, size=2, network=NETWORK, is_fixed=True, **how):
    """Each epoch's loss and paths and the state after it; and all that the run said."""
    posterior, optimizer, rest = method(overrides, device, network, **how)
    backend, seen, said = CudaBackend(device), [], []
    random.seed(0)
    torch.manual_seed(0)
    with diverting_to(said.append):
        if in_graphs:
            objective = Objective(backend.engine(network, 3), posterior, *rest)
            update = backend.update(objective, optimizer)
        else:
            update = Update(Objective(ReferenceEngine(network), posterior, *rest), optimizer)
        for epoch, shares in enumerate(SCHEDULE):
            update.begin(backend.noise(torch.Generator(device).manual_seed(epoch)), *shares)
            loss, paths = update.epoch(batches_of(epoch, size, is_fixed=is_fixed), keeps_paths=True)
            state = {name: value.cpu().clone() for name, value in posterior.state_dict().items()}
            seen.append((torch.tensor(loss), [path.tolist() for path in paths], state))
            posterior.refit_prior()  # as measuring an epoch does
        update.close()
    return seen, said


def assert_as_plain(overrides, device, replays, eager_because=None, **how):
    (found, said), (plain, _) = (course(overrides, device, g, **how) for g in (True, False))
    torch.testing.assert_close(found, plain, rtol=1e-3, atol=1e-4)
    if eager_because:
        assert len(said) == 1 and eager_because in said[0] and "without a CUDA graph" in said[0]
    else:
        steps = len(SCHEDULE) * math.ceil(len(DATA.labels) / how.get("size", 2))
        # The first step of all may be spent on making an optimiser's state.
        assert not said and len(replays) >= steps - 1 and len(set(replays)) <= 4


@pytest.mark.parametrize(
    ("row", "optimizer"),
    [
        *itertools.product([row for row in EVERY_ROW if row != "later/ivon"], OPTIMIZERS),
        ("later/ivon", None),
    ],
)
def test_each_row_and_optimiser_follows_a_changing_schedule(quick_gpu, replays, row, optimizer):
    assert_as_plain({"row": row} | OPTIMIZERS.get(optimizer, {}), quick_gpu, replays)


@pytest.mark.parametrize(
    ("overrides", "how"),
    [
        ({}, {"is_pruned": True}),
        ({"row": "later/spike_slab"}, {"is_pruned": True}),
        ({"row": "later/layer_prior"}, {"is_pruned": True}),
        ({"prior": "previous"}, {}),
        ({"prior": "previous"}, {"is_pruned": True}),
        ({"trainer.samples": 2}, {}),
        (OPTIMIZERS["sgd"], {"size": 1}),
        ({}, {"network": SequenceNetwork("rnn", 3, 4, 2, 2, False)}),
    ],
)
def test_so_do_other_settings(quick_gpu, replays, overrides, how):
    assert_as_plain(overrides, quick_gpu, replays, **how)


def test_a_graph_holds_tritons_kernels(gpu, replays, monkeypatch):
    monkeypatch.setattr("vinn_cli.backends.cuda.mdlstm._SHORTEST_PADDING", 1)
    monkeypatch.setattr(f"{__name__}.SCHEDULE", SCHEDULE[:1])
    network = MdlstmNetwork(4, (2,), (), ((2, 3),), 1.0)
    short = Batch([features[:4] for features in DATA.features[:2]], [np.array([1]), np.array([2])])
    monkeypatch.setattr(batches_of, "__defaults__", (short, True))
    found, plain = (course(OPTIMIZERS["sgd"], gpu, g, 1, network) for g in (True, False))
    torch.testing.assert_close(found, plain, rtol=1e-3, atol=1e-5)
    assert len(replays) == 2 and len(set(replays)) == 1


def test_a_streamed_corpus_gives_the_bits_of_a_resident_one(quick_gpu, monkeypatch):
    def chosen(batches, engine):
        kinds.append(type(feed := feeds.feed_for(batches, engine)))
        return feed

    kinds = []
    monkeypatch.setattr("vinn_cli.backends.cuda.update.feed_for", chosen)
    monkeypatch.setattr(feeds, "_UPLOADED_TOGETHER", 3)
    resident, augmented = (course(OPTIMIZERS["sgd"], quick_gpu, True, is_fixed=f) for f in (1, 0))
    monkeypatch.setattr(feeds, "_MOST_OF_THE_GPU", 1e-12)
    too_large = course(OPTIMIZERS["sgd"], quick_gpu, True)
    assert kinds == [feeds.ResidentFeed, feeds.StreamedFeed, feeds.StreamedFeed]
    torch.testing.assert_close([augmented, too_large], [resident, resident], rtol=0, atol=0)


def test_runs_share_a_resident_corpus_until_the_last_ends(quick_gpu):
    engine, budget = CudaBackend(quick_gpu).engine(NETWORK, 3), feeds.gpu_budget(quick_gpu)
    held = [feeds.feed_for(batches_of(epoch, 2), engine) for epoch in range(3)]
    assert budget.total - budget.left == pytest.approx(4 * 3 * (50 + 7), abs=0.1)
    held.clear()
    assert budget.left == pytest.approx(budget.total, abs=0.1)


def with_own(group, target, **keys):
    section = CustomConfig(name="own", _target_=target, **keys)
    return resolve({}).model_copy(update={group: section})


@pytest.mark.parametrize(
    "settings",
    [
        with_own("prior", "torch.distributions.StudentT", df=3, scale=0.1),
        with_own("optimizer", "torch.optim.AdamW", lr=0.001),
        with_own("optimizer", "torch.optim.Adam", lr=0.01, sigma_lr=0.03),
    ],
)
def test_torchs_own_priors_and_optimisers_are_captured(quick_gpu, replays, settings):
    assert_as_plain(settings, quick_gpu, replays)


class Smoothed(Prior):
    """Each refit reads what the last one left, in a new tensor."""

    def __init__(self):
        super().__init__()
        self.register_buffer("width", torch.tensor(1.0))

    def log_prob(self, weights):
        return -weights.square() / self.width

    def refit(self, mean, sigma):
        self.width = 0.5 * self.width + 0.5 * mean.square().mean()


class Annealed(GaussPosterior):
    """Its count changes between epochs alone, so that each epoch can have graphs of its own."""

    refits_outside_a_step = 0

    def state_dict(self):
        self.refits_outside_a_step += 1
        return super().state_dict()

    def complexity(self, drawn):
        return 10 * self.refits_outside_a_step * super().complexity(drawn)


def test_state_in_a_tensor_that_is_replaced_is_carried_from_step_to_step(quick_gpu, replays):
    assert_as_plain({}, quick_gpu, replays, posterior_for=lambda w: GaussPosterior(w, Smoothed()))


def test_a_number_that_changes_between_epochs_gets_new_graphs(quick_gpu, replays):
    found, plain = (
        course({}, quick_gpu, g, posterior_for=lambda w: Annealed(w, GaussPrior())) for g in (1, 0)
    )
    torch.testing.assert_close(found, plain, rtol=1e-3, atol=1e-4)
    assert len(replays) == 12


class Counting(GaussPosterior):
    steps = 0

    def complexity(self, drawn):
        self.steps += 1
        return (10 if self.steps > 6 else 1) * super().complexity(drawn)


class Reading(GaussPosterior):
    def complexity(self, drawn):
        return super().complexity(drawn) / self.sigma().mean().item()


class Masking(GaussPosterior):
    def complexity(self, drawn):
        return drawn[drawn > 0].sum()


class Assigning(GaussPosterior):
    def complexity(self, drawn):
        shrunk = drawn.clone()
        shrunk[self.kept] = drawn / 2
        return shrunk.square().sum()


class Checking(GaussPosterior):
    def draw(self, noise):
        unit = torch.ones_like(self.mean)
        return self.mean + self.sigma() * torch.normal(0 * unit, unit, generator=noise.generator)


class Building(GaussPosterior):
    def complexity(self, drawn):
        return super().complexity(drawn) * torch.tensor(2.0, device=drawn.device)


class DrawingInTorch(GaussPosterior):
    def draw(self, noise):
        return self.mean + self.sigma() * torch.randn_like(self.mean)


class DrawingInPython(GaussPosterior):
    def draw(self, noise):
        return super().draw(noise) if random.random() < 0.9 else self.mean


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        (Counting, "each step changes posterior.steps in Python"),
        (Reading, "of test_graphs.py reads a value back from the GPU"),
        (Masking, "of test_graphs.py reads a value back from the GPU"),
        (Assigning, "of test_graphs.py reads a value back from the GPU"),
        (Checking, "of test_graphs.py reads a value back from the GPU"),
        (Building, "of test_graphs.py copies between the host and the GPU"),
        (DrawingInTorch, "draws from a shared generator"),
        (DrawingInPython, "draws from a shared generator"),
    ],
)
def test_a_class_that_a_graph_would_freeze_trains_eagerly(quick_gpu, replays, kind, reason):
    assert_as_plain({}, quick_gpu, replays, reason, posterior_for=lambda w: kind(w, GaussPrior()))
    assert not replays


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"prior": "laplace"}, "of priors.py reads a value back from the GPU"),
        (with_own("optimizer", "torch.optim.SGD", lr=0.01), "SGD has no option `capturable`"),
    ],
)
def test_so_do_these_settings(quick_gpu, replays, settings, reason):
    assert_as_plain(settings, quick_gpu, replays, reason)


def test_so_does_an_utterance_with_too_many_phones(quick_gpu, replays, monkeypatch):
    monkeypatch.setattr("vinn_cli.backends.cuda.ctc.MOST_LABELS", 2)
    assert_as_plain({}, quick_gpu, replays, "more than 2 phones")


def test_a_number_that_changes_out_of_sight_is_noticed(quick_gpu, replays):
    clock = itertools.count()

    class Timed(GaussPosterior):
        def complexity(self, drawn):
            return super().complexity(drawn) + 1e-9 * next(clock)

    how = {"posterior_for": lambda weights: Timed(weights, GaussPrior())}
    assert_as_plain({}, quick_gpu, replays, "a Python value that changes", **how)


@pytest.mark.parametrize("fault", ["its capture failed (refused)", "its replay gave another"])
def test_a_graph_that_fails_or_goes_wrong_loses_no_step(quick_gpu, replays, monkeypatch, fault):
    capture = torch.cuda.graph

    def refusing(*arguments):
        with capture(*arguments):
            raise RuntimeError("refused")

    if "capture" in fault:
        monkeypatch.setattr(torch.cuda, "graph", refusing)
    else:
        monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: None)
    assert_as_plain({}, quick_gpu, replays, fault)


class EngineWithoutValues:
    def loss_and_gradient(self, weights, batch):
        return weights.sum(), torch.ones_like(weights), []


@pytest.mark.parametrize("row", EVERY_ROW)
def test_no_row_mixes_the_hosts_tensors_with_its_own(row):
    """The simulation has one device. Here the meta device is the GPU, and the CPU its host."""
    posterior, optimizer, rest = method({"row": row}, meta := torch.device("meta"))
    update = Update(Objective(EngineWithoutValues(), posterior, *rest), optimizer)
    update.begin(Noise(), 1.0)
    with Trace(meta) as trace:
        update(DATA)
    assert trace.operations and not trace.obstacle
    with Trace(meta) as trace:
        torch.ones(3).to(meta)
    assert "copies between the host and the GPU" in trace.obstacle
