"""The fused update against its plain twin."""

import statistics
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import fingerprint, kernel_follows_equations, only_run, small_run
from hypothesis import given
from hypothesis import strategies as st

from vinn_cli.backends.base import Batch
from vinn_cli.backends.cpu.fused_step import FusedStep
from vinn_cli.backends.cpu.kernels import laplace
from vinn_cli.backends.cpu.update import FusedUpdate
from vinn_cli.backends.reference.update import Objective, Update, build_optimizer
from vinn_cli.compose.overrides import resolve
from vinn_cli.model.building import posterior_of, untrained
from vinn_cli.runs.rows import row_definitions
from vinn_cli.variational import Noise

ONE = np.zeros((1, 1), np.float32)
# An odd number of weights, and limits so low that each of them acts.
SMALL = {"model": "lstm", "features": "fbank", "model.size": 8, "trainer.device": "cpu"}
PROTOCOLS = {
    "quick": {"trainer.batch_size": 2, "trainer.max_gradient_norm": 2},
    "paper": {
        "optimizer.lr": 0.01,
        "trainer.max_weight_gradient": 1,
        "trainer.max_fisher_gradient": 0.5,
        "trainer.max_sigma_fall": 0.001,
    },
}


class Scripted:
    """Both twins get the same gradients, none so near zero that rounding could flip its sign."""

    def __init__(self):
        self.random, self.draws = np.random.default_rng(0), []

    def loss_and_gradient(self, weights, batch):
        self.draws.append(weights.clone())
        signs = self.random.choice([-1, 1], len(weights))
        gradient = signs * self.random.uniform(0.05, 2, len(weights))
        return torch.zeros(()), torch.tensor(gradient, dtype=torch.float32), []


def after_some_updates(overrides, compiled, pruned, guards):
    """Every draw, and how far each parameter has moved."""
    settings = resolve(SMALL | overrides)
    trainer, (network, weights) = settings.trainer, untrained(settings, outputs=5)
    posterior = posterior_of(settings, network, weights)
    if pruned:
        posterior.prune(torch.arange(len(posterior.mean)) % 3 > 0)
    for parameter in posterior.parameters():
        guards.surround(parameter)
    optimizer, engine = build_optimizer(settings, posterior, network.layout), Scripted()
    for moments in optimizer.moments:
        guards.surround(moments)
    objective = Objective(
        engine, posterior, 6, 0.05, 1, trainer.max_weight_gradient, trainer.max_sigma_fall
    )
    assert FusedUpdate.serves(objective, optimizer, trainer.batch_size)
    update = (FusedUpdate if compiled else Update)(objective, optimizer)
    update.begin(Noise(torch.Generator().manual_seed(0)), rate_share=0.5, weight_share=0.8)
    start = torch.cat([*posterior.parameters()])
    for _ in range(4):
        update(Batch([ONE] * trainer.batch_size, [ONE] * trainer.batch_size))
    return torch.stack(engine.draws), (torch.cat([*posterior.parameters()]) - start).detach()


@pytest.fixture
def assert_twins_agree(guards):
    def check(overrides, pruned=False):
        fast, plain = (after_some_updates(overrides, c, pruned, guards) for c in (True, False))
        torch.testing.assert_close(fast[0], plain[0], rtol=1e-4, atol=2e-5)
        torch.testing.assert_close(fast[1], plain[1], rtol=1e-3, atol=2e-5)
        assert kernel_follows_equations(resolve(SMALL | overrides), pruned)

    return check


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("row", row_definitions())
def test_each_row_makes_the_same_update_as_its_kernel(assert_twins_agree, row, protocol):
    assert_twins_agree({"protocol": protocol, "row": row, **PROTOCOLS[protocol]})


@pytest.mark.usefixtures("each_processor")
@pytest.mark.parametrize(
    ("overrides", "pruned"),
    [
        ({}, True),
        ({"row": "later/spike_slab"}, False),
        ({"row": "later/spike_slab", "posterior.init_sigma": 0.06}, True),  # some gates shut
        ({"row": "later/spike_slab", "posterior.groups": "weights", **PROTOCOLS["paper"]}, True),
        ({"row": "later/spike_slab", "optimizer": "sgd", **PROTOCOLS["quick"]}, False),
        ({"posterior": "dropout"}, False),
        ({"posterior": "dropout", "prior": "gauss", "prior.scope": "layer"}, True),
        ({"posterior": "ivon", "optimizer.curvature_rate": 0.01}, False),
        ({"posterior": "ivon", "prior": "gauss", "optimizer.curvature_rate": 0.01}, True),
        ({"prior.scope": "layer"}, True),
        ({"row": "adaptive_l1", "prior.scope": "layer"}, False),
        ({"row": "adaptive_l1", "prior.scope": "layer"}, True),
        ({"optimizer.sigma_space": "linear", "prior.mean": 0.3}, False),
        ({"prior": "uniform", "optimizer.sigma_lr": 3, "trainer.max_sigma_fall": 0.3}, False),
        ({"posterior.estimator": "fisher", "trainer.batch_size": 1, "prior.var": 0.1}, True),
    ],
)
def test_other_settings_make_the_same_update(assert_twins_agree, overrides, pruned):
    assert_twins_agree(overrides, pruned)


@pytest.mark.parametrize("fault", [lambda before: before, lambda before: np.nan])
def test_one_weight_that_a_kernel_leaves_or_spoils_is_noticed(
    assert_twins_agree, monkeypatch, fault
):
    original = FusedStep.__call__

    def faulty(step, *arguments, **numbers):
        mean = step._posterior.mean.data
        before, output = mean[-1].item(), original(step, *arguments, **numbers)
        mean[-1] = fault(before)
        return output

    monkeypatch.setattr(FusedStep, "__call__", faulty)
    with pytest.raises(AssertionError, match="not close"):
        assert_twins_agree({"row": "maximum_likelihood"})


@given(st.lists(st.integers(-5, 5), min_size=1), st.integers(-6, 6), st.integers(0, 4))
def test_the_median_is_exact_wherever_it_is_first_looked_for(values, low, width):
    found = laplace.median(np.array(values, np.float32), low, low + width)
    assert found == statistics.median_low(values)


@pytest.mark.parametrize("row", ["adaptive_weight_noise", "later/spike_slab"])
def test_two_threads_make_the_bits_that_one_makes(train, tmp_path, row):
    for threads in (1, 2):
        train(f"row={row}", f"trainer.threads={threads}", "trainer.max_epochs=1", runs=str(threads))
    assert fingerprint(only_run(tmp_path / "1"))[1:] == fingerprint(only_run(tmp_path / "2"))[1:]


def test_a_plain_run_loads_no_compiler(manifest, tmp_path):
    words = ["train", *small_run(manifest, tmp_path), "trainer.kernels=plain"]
    program = f"""
import sys
from vinn_cli.main import main
assert main({words} + ["decoding.method=prefix_search"]) == 0
assert "llvmlite" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
