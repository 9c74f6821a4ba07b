"""A mistake in a user's hooks or state costs no training, and never gives a wrong figure."""

import sys

import numpy as np
import pytest
from helpers import only_run, read_result, speak

import vinn_cli

SOURCE = """
import torch
from vinn_cli.variational import Posterior, PostHocPosterior

class Fixed(Posterior):
    spread = 0.05

    def draw(self, noise):
        return self.mean + self.spread * noise.normal(self.mean)

    def complexity(self, drawn):
        return -self.prior.log_prob(drawn).sum()

class Misspelt(Fixed):
    def fit(self, data):
        data.validation.losses(self.mean)

class Wordy(Fixed):
    def fit(self, data):
        return "done"

class Vector(Fixed):
    def fit(self, data):
        return {"losses": data.valid.losses(self.mean)}

class Further(PostHocPosterior):
    epochs = 2

    def fit(self):
        pass

class LateBuffer(Fixed):
    def fit(self, data):
        self.register_buffer("extra", torch.ones(3))

class Annealed(Fixed):
    def after_epoch(self):
        self.spread /= 2

class PlainBias(PostHocPosterior):
    bias = 0.0

    def logits(self, logits):
        logits[:, 0] += self.bias
        return logits

    def fit(self, data):
        self.bias = -2.0

class BiasOfFive(PostHocPosterior):
    def logits(self, logits):
        return logits + torch.arange(5)

class Counting(Fixed):
    calls = 0

    def after_epoch(self):
        self.calls += 1

class Alternating(Fixed):
    def draw(self, noise):
        self.spread = -self.spread
        return super().draw(noise)

class NeedsThreeEpochs(PostHocPosterior):
    epochs, seen = 3, 0

    def after_epoch(self):
        self.seen += 1

    def fit(self, data):
        assert self.seen == 3

class ByItsStart(Fixed):
    def __init__(self, weights, prior):
        super().__init__(weights, prior)
        self.spread = weights.std().item()

class Projecting(torch.nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.projection = torch.randn(inputs, 16)
        self.output = torch.nn.Linear(16, outputs)

    def forward(self, features, lengths):
        return self.output(features @ self.projection), lengths

class Centring(torch.nn.Module):
    centre = 0.0

    def __init__(self, inputs, outputs):
        super().__init__()
        self.output = torch.nn.Linear(inputs, outputs)

    def forward(self, features, lengths):
        if self.training:
            self.centre = features.std().item()
        return self.output(features - self.centre), lengths
"""


@pytest.fixture
def train_with(vinn, manifest, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    data = ["data=manifest", f"data.path={manifest}", "data.sample_rate=8000", "runs_dir=runs"]

    def train_with(name, group="posterior", more=()):
        (tmp_path / "lab" / group).mkdir(parents=True)
        (tmp_path / "lab/mistakes.py").write_text(SOURCE)
        (tmp_path / "lab" / group / "own.yaml").write_text(f"_target_: mistakes.{name}")
        words = [f"{group}=own", "trainer.max_epochs=2", "trainer.device=cpu"]
        return vinn("train", "--config-dir", "lab", *data, *words, *more)

    yield train_with
    sys.modules.pop("mistakes", None)


@pytest.mark.parametrize(
    ("name", "group", "cause"),
    [
        ("Misspelt", "posterior", "no attribute 'validation'"),
        ("Wordy", "posterior", "returned str, and not a dictionary"),
        ("Vector", "posterior", "Tensor of shape [2] as losses, and not a number"),
        ("Further", "posterior", "takes 1 positional argument"),
        ("LateBuffer", "posterior", '"extra"'),
        ("Annealed", "posterior", "would lose Annealed.spread when saved"),
        ("Centring", "model", "would lose Centring.centre when saved"),
    ],
)
def test_a_mistake_is_named_before_any_training(train_with, tmp_path, name, group, cause):
    outcome = train_with(name, group)
    assert outcome.status != 0
    assert f"mistakes.{name}" in outcome.err
    assert cause in outcome.err
    assert not list(tmp_path.glob("runs/*/history.csv"))


def test_a_fit_that_would_not_be_saved_fails_and_keeps_its_point_estimate(train_with, tmp_path):
    assert "would lose PlainBias.bias when saved" in train_with("PlainBias").err
    results = map(read_result, tmp_path.glob("runs/[!.]*"))
    statuses = {result["posterior"]: result["status"] for result in results}
    assert statuses == {"delta": "finished", "own": "failed"}


@pytest.mark.parametrize("name", ["Counting", "Alternating"])
def test_plain_state_that_no_saved_prediction_needs_is_allowed(train_with, name):
    outcome = train_with(name)
    assert outcome.status == 0, outcome.err


def test_the_hooks_are_tried_with_the_corpus_own_outputs(train_with):
    outcome = train_with("BiasOfFive")
    assert outcome.status == 0, outcome.err


def test_a_fit_that_needs_more_than_the_trial_gives_is_only_warned_of(train_with):
    outcome = train_with("NeedsThreeEpochs")
    assert outcome.status == 0, outcome.err
    assert "If that is not for want of data" in outcome.err


def test_state_taken_from_a_warm_start_is_named_before_any_training(train_with, trained, tmp_path):
    outcome = train_with("ByItsStart", more=[f"trainer.init_from={trained['delta']}"])
    assert "would lose ByItsStart.spread when saved" in outcome.err
    assert not list(tmp_path.glob("runs/*/history.csv"))


def test_an_exported_network_draws_the_constants_of_its_run(vinn, train_with, tmp_path):
    assert train_with("Projecting", "model", more=["seed=3"]).status == 0
    run = only_run(tmp_path / "runs")
    outcome = vinn("export", run, "--trust-code", "--config-dir", "lab", "--output", "a.vinn")
    assert outcome.status == 0, outcome.err
    ours, exported = (
        np.asarray(vinn_cli.load(path, trust_code=True).log_probs(speak("cab"))).ravel()
        for path in (run, "a.vinn")
    )
    assert np.corrcoef(ours, exported)[0, 1] > 0.9  # less than 1 because of quantisation
