"""Whoever edits an equation gets what they wrote, and is told that the kernel was set aside."""

import json
import shutil

import pytest
import torch
from helpers import ROOT, kernel_follows_equations, only_run, read_history

from recipes.assets.equations import all_digests, all_trials
from vinn_cli.backends.cpu import backend
from vinn_cli.backends.reference import optimizers
from vinn_cli.compose.overrides import resolve
from vinn_cli.networks import ctc
from vinn_cli.networks.sequence import SequenceNetwork
from vinn_cli.training import equations
from vinn_cli.utils import source_edits
from vinn_cli.variational import GaussPrior, LaplacePrior, Noise
from vinn_cli.variational.dropout import DropoutPosterior
from vinn_cli.variational.posteriors import GaussPosterior
from vinn_cli.variational.spike_slab import SpikeSlabPosterior, SpikeSlabPrior


@pytest.fixture
def scale(monkeypatch):
    def edit(owner, name, factor):
        original = getattr(owner, name)

        def edited(*arguments):
            value = original(*arguments)
            return [factor * x for x in value] if isinstance(value, list) else factor * value

        monkeypatch.setattr(owner, name, edited)
        forget()

    def forget():
        backend._engines_agree.cache_clear()
        backend._compiled_noise.cache_clear()
        equations._trial.cache_clear()

    edit.forget = forget
    yield edit
    forget()


@pytest.mark.parametrize(
    ("owner", "name", "factor", "work"),
    [
        (GaussPrior, "log_prob", 100, "the update"),
        (Noise, "_normal_pairs", 3, "the noise"),
        (SequenceNetwork, "logits", 2, "the network"),
    ],
)
def test_a_run_trains_on_the_edited_equation(train, scale, tmp_path, owner, name, factor, work):
    def losses(runs):
        return [float(line["error_nats"]) for line in read_history(only_run(tmp_path / runs))]

    assert "set aside" not in train("trainer.complexity_weight=1", runs="before").err
    scale(owner, name, factor)
    assert f"kernel for {work} is set aside" in train("trainer.complexity_weight=1").err
    train("trainer.complexity_weight=1", "trainer.kernels=plain", runs="plain")
    assert losses("runs") == pytest.approx(losses("plain"), rel=1e-4)
    assert losses("runs") != pytest.approx(losses("before"), rel=1e-3)


@pytest.mark.parametrize(
    ("overrides", "owner", "name"),
    [
        ({"row": "l2"}, GaussPrior, "log_prob"),
        ({"row": "adaptive_l1"}, LaplacePrior, "log_prob"),
        ({"row": "later/ivon"}, GaussPrior, "cross_entropy"),
        ({"row": "later/dropout"}, DropoutPosterior, "complexity"),
        ({"row": "weight_noise"}, GaussPosterior, "draw"),
        ({"protocol": "paper"}, GaussPosterior, "complexity"),
        ({"row": "later/spike_slab"}, SpikeSlabPrior, "kl"),
        ({"row": "later/spike_slab"}, SpikeSlabPrior, "log_alpha"),
        ({"row": "later/spike_slab"}, SpikeSlabPosterior, "draw"),
    ],
)
def test_an_edit_of_one_percent_is_noticed(scale, overrides, owner, name):
    scale(owner, name, 1.01)
    assert not kernel_follows_equations(resolve(overrides), is_pruned=False)


def test_an_edited_refit_is_noticed(monkeypatch):
    monkeypatch.setattr(GaussPrior, "refit", lambda prior, *_: prior.var.copy_(torch.tensor(0.02)))
    assert not kernel_follows_equations(resolve({}), is_pruned=False)


@pytest.mark.parametrize(
    "overrides",
    [
        {"optimizer.lr": 1e4},
        {"posterior.init_sigma": 1e-7},
        {"posterior.init_sigma": 50},
        {"protocol": "paper", "posterior.init_sigma": 1e-5},
        {"row": "l2", "prior.var": 1e-8, "optimizer": "sgd", "trainer.max_gradient_norm": None},
        {"row": "l1", "prior.b": 1e6},
        {"row": "later/spike_slab", "posterior.init_sigma": 1e-5},
        {"row": "later/spike_slab", "posterior.init_sigma": 5},
        {"row": "later/spike_slab", "prior.l": 100, "prior.f": 0.9},
        {"row": "later/spike_slab", "prior.l": 0.1, "posterior.groups": "weights"},
        {"row": "later/ivon", "posterior.init_sigma": 0.001},
    ],
)
def test_odd_settings_raise_no_false_alarm(overrides):
    assert kernel_follows_equations(resolve(overrides), is_pruned=False)


def test_the_record_of_the_equations_is_what_they_give():
    """If you have changed one for all users, run `python -m recipes.assets.equations`."""
    recorded = json.loads(equations.UNEDITED.read_bytes())
    assert all_trials() == pytest.approx(recorded, abs=1e-7, rel=0) and len(recorded) > 30
    assert all_digests() == json.loads(source_edits.UNEDITED.read_bytes())


@pytest.mark.parametrize("file", ["features/spectral.py", "training/stopping.py"])
def test_an_edit_that_no_trial_sees_makes_a_new_run(train, tmp_path, monkeypatch, file):
    copy = shutil.copytree(
        ROOT / "vinn_cli", tmp_path / "copy", ignore=shutil.ignore_patterns("*.opus")
    )
    monkeypatch.setattr(source_edits, "_PACKAGE", copy)
    monkeypatch.setattr(source_edits, "edits_to", source_edits.edits_to.__wrapped__)
    train()
    original = (copy / file).read_text()
    (copy / file).write_text(f"# A note.\n{original}")
    assert "Already finished" in train().err
    (copy / file).write_text(f"{original}LIMIT = 3\n")
    again = train().err
    assert "Already finished" not in again
    assert ("Computing fbank features" in again) == (file in source_edits.FEATURES)


@pytest.fixture
def mean_over_the_batch(monkeypatch, scale):
    def edit():
        summed = ctc.functional.ctc_loss
        monkeypatch.setattr(
            ctc.functional, "ctc_loss", lambda *given, **how: summed(*given, **how) / len(given[2])
        )
        scale.forget()

    return edit


def test_an_edited_loss_is_a_new_run_that_trains_it(train, vinn, mean_over_the_batch, tmp_path):
    train()
    before = read_history(only_run(tmp_path / "runs"))[0]
    mean_over_the_batch()
    outcome = train()
    assert "set aside" in outcome.err and "Already finished" not in outcome.err
    after = read_history(tmp_path / outcome.out.strip().rpartition(": ")[2])[0]
    assert float(after["error_nats"]) == pytest.approx(float(before["error_nats"]) / 4, rel=0.2)
    assert "Already finished" in train().err
    assert "sources.equations=" in vinn("report", "runs", "--format", "csv").out


def test_a_released_run_counts_as_unedited(vinn, mean_over_the_batch, tmp_path):
    (stored,) = ROOT.glob("tests/runs/stored/format1/*dropout*")
    shutil.copytree(stored, tmp_path / "results/runs" / stored.name)
    mean_over_the_batch()
    words = "posterior=dropout model.size=8 features.bins=8 features.normalise=corpus".split()  # noqa: SIM905
    outcome = vinn("train", *words, "trainer.max_epochs=1")
    assert outcome.status == 0 and stored.name not in outcome.out


@pytest.mark.parametrize(
    ("overrides", "owner", "name"),
    [
        ({}, GaussPrior, "cross_entropy"),
        ({}, GaussPosterior, "draw"),
        ({"model": "rnn"}, SequenceNetwork, "logits"),
        ({"row": "l1"}, LaplacePrior, "log_prob"),
        ({"row": "later/dropout"}, DropoutPosterior, "expected_weights"),
    ],
)
def test_a_small_edit_changes_only_the_runs_that_use_it(scale, overrides, owner, name):
    scale(owner, name, 1.001)
    assert equations.digest_of_edits(resolve(overrides))
    assert not equations.digest_of_edits(resolve({"row": "maximum_likelihood", "model": "mdlstm"}))


def test_an_edited_optimiser_is_noticed_and_no_setting_is_taken_for_an_edit(scale, monkeypatch):
    scale.forget()
    odd = {"protocol": "paper", "seed": 4, "optimizer.momentum": 0.1, "trainer.samples": 3}
    assert not equations.digest_of_edits(resolve(odd))
    monkeypatch.setattr(optimizers, "_BETA2", 0.99)
    assert equations.digest_of_edits(resolve({}))
