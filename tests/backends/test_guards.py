"""The paper's protocol under gradients as large as long utterances give."""

import pytest
import torch

from vinn_cli.backends.base import Batch
from vinn_cli.backends.reference.update import Objective, Update, build_optimizer
from vinn_cli.compose.overrides import resolve
from vinn_cli.variational import GaussPrior, Noise
from vinn_cli.variational.posteriors import GaussPosterior

GUARDS = ["max_weight_gradient", "max_fisher_gradient", "max_sigma_fall"]


class Scripted:
    def __init__(self, gradients):
        self.gradients = iter(gradients)

    def loss_and_gradient(self, weights, batch):
        return weights.sum(), next(self.gradients), []


def course(gradients, without=(), utterances=3696):
    """The means and the sigmas after each update."""
    settings = resolve({"protocol": "paper"} | {f"trainer.{guard}": None for guard in without})
    trainer, prior = settings.trainer, GaussPrior(0, 0.01)
    posterior = GaussPosterior(
        torch.zeros(gradients.shape[1]),
        prior,
        None,
        0.075,
        "fisher",
        False,
        trainer.max_fisher_gradient,
    )
    guards = trainer.max_weight_gradient, trainer.max_sigma_fall
    objective = Objective(Scripted(gradients), posterior, utterances, 1, 1, *guards)
    update = Update(objective, build_optimizer(settings, posterior, layout=None))
    update.begin(Noise(), 1)
    states = []
    for _ in gradients:
        update(Batch([None], [None]))
        states.append(torch.stack([posterior.mean, posterior.sigma()]).detach().clone())
    return torch.stack(states).unbind(1)


def burst(sizes, length):
    """For each weight a gradient of its own size, whose sign alternates; then calm."""
    gradients = torch.zeros(length + 100, len(sizes))
    gradients[:length] = sizes * (-1) ** torch.arange(length)[:, None]
    return gradients


def test_one_utterance_cannot_throw_a_mean_far():
    gradients = burst(torch.tensor([4e4]), 1)
    assert course(gradients)[0].abs().max() < 0.11
    assert course(gradients, ["max_weight_gradient"])[0].abs().max() > 30


def test_one_utterance_cannot_take_much_from_a_sigma():
    gradients = burst(torch.linspace(20, 100, 200), 1)
    sigma = course(gradients)[1]
    assert sigma.min() > 0.06 and sigma.max() < 0.1
    sigma = course(gradients, ["max_fisher_gradient"])[1]
    assert sigma.min() < 0.001


def test_a_run_of_large_gradients_cannot_take_a_sigma_through_zero():
    gradients = burst(torch.linspace(5, 10, 5000), 60)
    assert course(gradients)[1].max() < 0.3 < 1 < course(gradients, ["max_sigma_fall"])[1].max()


@pytest.mark.parametrize("guard", GUARDS)
def test_a_guard_leaves_ordinary_updates_unchanged(guard):
    gradients = torch.randn(100, 50)
    for ours, unguarded in zip(course(gradients), course(gradients, [guard]), strict=True):
        assert ours.equal(unguarded)
