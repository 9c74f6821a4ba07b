"""The post-hoc posteriors, against answers that are worked out without them."""

import math

import numpy as np
import pytest
import torch
from scipy.optimize import minimize_scalar

from vinn_cli.networks.layout import Layout
from vinn_cli.variational import FitData, Noise, UniformPrior
from vinn_cli.variational.post_hoc.laplace import LaplacePosterior
from vinn_cli.variational.post_hoc.search import minimise
from vinn_cli.variational.post_hoc.swag import SwagPosterior
from vinn_cli.variational.post_hoc.temperature import TemperaturePosterior

LAYOUT = Layout({"hidden": (2,), "output": (2,)})


def seeded():
    return Noise(torch.Generator().manual_seed(0))


def covariance_of_draws(posterior, count=8000):
    noise = seeded()
    draws = torch.stack([posterior.eval().drawn_weights(noise) for _ in range(count)]).detach()
    return draws.mean(dim=0).numpy(), np.cov(draws.T)


class Regression:
    """A linear model with Gaussian noise, in place of a network and its utterances."""

    def __init__(self, inputs, targets, noise):
        self.inputs, self.targets, self.noise = inputs, targets, noise

    def __len__(self):
        return len(self.targets)

    def __getitem__(self, part):
        return Regression(self.inputs[part], self.targets[part], self.noise)

    def losses(self, weights):
        return ((self.inputs @ weights - self.targets) / self.noise).square() / 2

    def gradients(self, weights):
        return iter(self.inputs * (self.inputs @ weights - self.targets)[:, None] / self.noise**2)


def test_laplace_is_the_exact_posterior_of_a_linear_model():
    """With uncorrelated inputs that posterior is diagonal, and the Fisher tends to the Hessian."""
    count, noise, precision = 20_000, 0.5, 3000.0
    inputs = torch.randn(count, 4).double() * torch.tensor([0.1, 0.3, 1, 3])
    truth = torch.randn(4).double() / math.sqrt(precision)  # a draw from the prior
    targets = inputs @ truth + noise * torch.randn(count)
    covariance = torch.linalg.inv(inputs.T @ inputs / noise**2 + precision * torch.eye(4))
    mean = covariance @ inputs.T @ targets / noise**2
    data = Regression(inputs, targets, noise)
    posterior = LaplacePosterior.over(LAYOUT, mean, UniformPrior(), precision=precision)
    with torch.no_grad():
        assert posterior.fit(FitData(data, data, seeded)) == {"precision": precision}
    np.testing.assert_allclose(posterior.sigma(), covariance.diag().sqrt(), rtol=0.03)
    drawn_mean, drawn_covariance = covariance_of_draws(posterior)
    np.testing.assert_allclose(drawn_covariance.diagonal(), covariance.diag(), rtol=0.08)
    np.testing.assert_allclose(drawn_mean, mean, atol=1e-3)


def test_laplace_widens_until_it_explains_the_validation_data():
    """The targets have a spread of 1 beyond the model's own, which only the weight can supply."""
    ones, layout = torch.ones(400, 1).double(), Layout({"only": (1,)})
    train = Regression(ones.repeat(24, 1), torch.full([9600], 0.1).double(), noise=1.0)
    chosen = []
    for spread in (1.0, math.sqrt(2)):
        valid = Regression(ones, 0.1 + spread * torch.randn(400).double(), noise=1.0)
        posterior = LaplacePosterior.over(layout, torch.tensor([0.1]).double(), UniformPrior())
        with torch.no_grad():
            posterior.eval().fit(FitData(train, valid, seeded))
        chosen.append(posterior.sigma().item())
    assert chosen[0] < 0.4 and 0.6 < chosen[1] < 1.6


def test_swag_has_the_moments_of_maddox_et_al():
    path = 100 + torch.randn(8, 4).cumsum(dim=0)  # far from zero, where float32 is coarse
    posterior = SwagPosterior.over(LAYOUT, path[0], UniformPrior(), 7, 1.0, rank=3, scale=0.5)
    with torch.no_grad():
        for weights in path[1:]:
            posterior.mean.copy_(weights)
            posterior.after_epoch()
    path = path.double().numpy()
    deviations = np.array([path[n] - path[: n + 1].mean(axis=0) for n in (5, 6, 7)])
    covariance = (np.diag(path.var(axis=0)) + deviations.T @ deviations / 2) / 2
    np.testing.assert_allclose(posterior.mean_weights(), path.mean(axis=0), rtol=1e-6)
    np.testing.assert_allclose(posterior.sigma() ** 2, covariance.diagonal(), rtol=1e-3)
    drawn_mean, drawn_covariance = covariance_of_draws(posterior)
    np.testing.assert_allclose(drawn_covariance, covariance, atol=0.05 * covariance.max())
    np.testing.assert_allclose(drawn_mean, path.mean(axis=0), atol=0.05 * covariance.max() ** 0.5)
    assert torch.equal(posterior.train().drawn_weights(seeded()), posterior.mean)


@pytest.mark.parametrize("kind", [LaplacePosterior, SwagPosterior])
def test_only_the_chosen_blocks_are_drawn(kind):
    options = {"epochs": 2, "lr_share": 1, "rank": 2, "scale": 1} if kind is SwagPosterior else {}
    posterior = kind.over(LAYOUT, torch.zeros(4), UniformPrior(), **options, blocks="out*").eval()
    with torch.no_grad():
        posterior.mean += 1
        posterior.after_epoch()
    moved = posterior.drawn_weights(seeded()) != posterior.mean_weights()
    assert moved.tolist() == (posterior.sigma() > 0).tolist() == [False, False, True, True]


@pytest.mark.parametrize("true_temperature", [0.4, 1.0, 2.5])
def test_temperature_undoes_a_known_overconfidence(true_temperature):
    calibrated = 2 * torch.randn(20_000, 5)
    labels = torch.distributions.Categorical(logits=calibrated).sample()
    posterior = TemperaturePosterior.over(LAYOUT, torch.zeros(4), UniformPrior())

    def losses_of(logits):
        return torch.nn.functional.cross_entropy(logits.double(), labels, reduction="none")

    class Classified:
        def losses(self, weights):
            return losses_of(posterior.logits(true_temperature * calibrated))

    fitted = posterior.fit(FitData(None, Classified(), seeded))["temperature"]
    exact = minimize_scalar(
        lambda t: losses_of(true_temperature * calibrated / t).sum().item(), bounds=(0.1, 10)
    )
    assert fitted == pytest.approx(exact.x, rel=0.003)
    assert fitted == pytest.approx(true_temperature, rel=0.03)


def test_the_search_stops_at_its_limit_and_survives_flat_or_infinite_losses():
    assert minimise(lambda x: -x, 1, 2, steps=3, name="x") == 8
    assert minimise(lambda x: x, 1, 2, steps=3, name="x") == 1 / 8
    assert minimise(lambda x: 0, 5, 2, steps=3, name="x") == 5
    assert minimise(lambda x: x if x >= 0.5 else math.inf, 1, 2, steps=3, name="x") == 0.5
