"""The fused update against its plain twin."""

import statistics
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import small_run
from hypothesis import given
from hypothesis import strategies as st

from vinn_cli.kernels import laplace
from vinn_cli.recognition.recogniser import Recogniser
from vinn_cli.resolving.overrides import resolve
from vinn_cli.runs.rows import row_definitions
from vinn_cli.speech.cache import Recording
from vinn_cli.speech.corpus import Utterance
from vinn_cli.speech.prepared import Example
from vinn_cli.training.dataset import Dataset
from vinn_cli.training.loop import Training
from vinn_cli.training.update import FusedUpdate

RANDOM = np.random.default_rng(0)
EXAMPLES = [
    Example(
        Utterance(str(frames), None, "", tuple(RANDOM.choice(list("abcd"), 3)), "train"),
        Recording(RANDOM.standard_normal((frames, 69), np.float32), "", 1, "", 8000, None),
    )
    for frames in (9, 14, 7, 12, 25, 6)
]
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


def after_some_updates(overrides, kernels, pruned=False):
    settings = resolve(SMALL | overrides | {"trainer.kernels": kernels})
    recogniser = Recogniser(settings, "abcd", np.array([[0] * 69, [1] * 69], np.float32))
    if pruned:
        recogniser.posterior.prune(torch.arange(len(recogniser.posterior.mean)) % 3 > 0)
    dataset = Dataset(EXAMPLES, [], [], 0, 0.05)
    update = Training(recogniser, dataset).build_update()
    assert isinstance(update, FusedUpdate) == (kernels == "compiled")
    update.begin(recogniser.noise(0), 0.5)
    size, start = settings.trainer.batch_size, torch.cat([*recogniser.posterior.parameters()])
    losses = [float(update(recogniser.batch(EXAMPLES[i : i + size]))[0]) for i in range(0, 6, size)]
    return losses, (torch.cat([*recogniser.posterior.parameters()]) - start).detach()


def assert_twins_agree(overrides, pruned=False):
    fast, plain = (after_some_updates(overrides, k, pruned) for k in ("compiled", "plain"))
    assert fast[0] == pytest.approx(plain[0], rel=1e-4)
    # Adam's first step, and a Laplace prior's pull, turn on signs that rounding can flip.
    assert (fast[1] - plain[1]).abs().gt(1e-6 + 1e-3 * plain[1].abs()).float().mean() < 0.002


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("row", row_definitions())
def test_each_row_makes_the_same_update_as_its_kernel(row, protocol):
    assert_twins_agree({"protocol": protocol, "row": row, **PROTOCOLS[protocol]})


@pytest.mark.usefixtures("each_processor")
@pytest.mark.parametrize(
    ("overrides", "pruned"),
    [
        ({}, True),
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
def test_other_settings_make_the_same_update(overrides, pruned):
    assert_twins_agree(overrides, pruned)


@given(st.lists(st.integers(-5, 5), min_size=1), st.integers(-6, 6), st.integers(0, 4))
def test_the_median_is_exact_wherever_it_is_first_looked_for(values, low, width):
    found = laplace.median(np.array(values, np.float32), low, low + width)
    assert found == statistics.median_low(values)


def test_two_threads_make_the_bits_that_one_makes():
    one, two = (after_some_updates({"trainer.threads": n}, "compiled") for n in (1, 2))
    assert one[0] == two[0] and one[1].equal(two[1])


def test_a_plain_run_loads_no_compiler(manifest, tmp_path):
    words = ["train", *small_run(manifest, tmp_path), "trainer.kernels=plain"]
    program = f"""
import sys
from vinn_cli.main import main
assert main({words} + ["decoding.method=prefix_search"]) == 0
assert "llvmlite" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
