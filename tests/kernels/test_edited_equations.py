"""Whoever edits an equation gets what they wrote, and is told that the kernel was set aside."""

import pytest
import torch
from helpers import only_run, read_history

from vinn_cli.kernels import selection
from vinn_cli.networks.sequence import SequenceNetwork
from vinn_cli.resolving.overrides import resolve
from vinn_cli.training.rehearsal import kernel_follows_equations
from vinn_cli.variational import GaussPrior, LaplacePrior, Noise
from vinn_cli.variational.dropout import DropoutPosterior
from vinn_cli.variational.posteriors import GaussPosterior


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
        selection._engines_agree.cache_clear()
        selection._compiled_noise.cache_clear()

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
        {"row": "later/ivon", "posterior.init_sigma": 0.001},
    ],
)
def test_odd_settings_raise_no_false_alarm(overrides):
    assert kernel_follows_equations(resolve(overrides), is_pruned=False)
