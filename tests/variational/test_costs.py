"""Complexity costs, best priors and gradients, each against an independent answer."""

import copy
import math

import numpy as np
import pytest
import torch
from helpers import cost, slopes
from scipy import integrate, stats
from torch.distributions import Laplace, Normal, kl_divergence

from vinn_cli.variational import GaussPrior, LaplacePrior, UniformPrior
from vinn_cli.variational.noise import Noise
from vinn_cli.variational.posteriors import DeltaPosterior, GaussPosterior
from vinn_cli.variational.priors import Prior

PRIORS = [UniformPrior, lambda: GaussPrior(0.1, 0.3), lambda: LaplacePrior(-0.2, 0.4)]


def weights(count=7, dtype=torch.float64):
    return (0.3 + torch.randn(count, generator=torch.Generator().manual_seed(0)) ** 3).to(dtype)


def gauss(prior, count=7, dtype=torch.float64, **options):
    posterior = GaussPosterior(weights(count, dtype), prior, **options)
    if "sigma" not in options:
        sigma = torch.linspace(0.05, 0.9, count, dtype=dtype)
        posterior.spread.data = sigma.log() if options.get("log_space", True) else sigma
    return posterior


POSTERIORS = [
    lambda prior, **more: DeltaPosterior(weights(**more), prior),
    lambda prior, **more: gauss(prior, sigma=0.2, **more),
    gauss,
    lambda prior, **more: gauss(prior, log_space=False, **more),
]


def test_delta_costs_are_negative_log_densities():
    for prior, density in [
        (GaussPrior(0.1, 0.3), Normal(0.1, math.sqrt(0.3))),
        (LaplacePrior(-0.2, 0.4), Laplace(-0.2, 0.4)),
    ]:
        assert cost(DeltaPosterior(weights(), prior)).item() == pytest.approx(
            -density.log_prob(weights()).sum().item()
        )


def test_gauss_kl_is_summed_and_var_is_a_variance():
    posterior = gauss(GaussPrior(0.1, 0.3), count=5000)
    each = kl_divergence(Normal(posterior.mean, posterior.sigma()), Normal(0.1, math.sqrt(0.3)))
    assert cost(posterior).item() == pytest.approx(each.sum().item())


def test_gauss_laplace_kl_matches_integration():
    posterior, p = gauss(LaplacePrior(-0.2, 0.4), count=4), stats.laplace(-0.2, 0.4)
    expected = 0
    for mean, sigma in zip(posterior.mean.tolist(), posterior.sigma().tolist(), strict=True):
        q = stats.norm(mean, sigma)
        grid = np.linspace(mean - 10 * sigma, mean + 10 * sigma, 200_001)
        expected += integrate.trapezoid(q.pdf(grid) * (q.logpdf(grid) - p.logpdf(grid)), grid)
    assert cost(posterior).item() == pytest.approx(expected)


def test_uniform_costs():
    learned = gauss(UniformPrior())
    entropy = Normal(learned.mean, learned.sigma()).entropy().sum()
    assert cost(learned).item() == pytest.approx(-entropy.item())
    assert cost(gauss(UniformPrior(), sigma=0.2)) == 0
    assert cost(DeltaPosterior(weights(), UniformPrior())) == 0


@pytest.mark.parametrize("build", POSTERIORS)
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
@pytest.mark.parametrize(
    ("family", "fixed"),
    [
        *[(GaussPrior, fixed) for fixed in ({}, {"mean": 2.0}, {"var": 0.1})],
        *[(LaplacePrior, fixed) for fixed in ({}, {"mean": 2.0}, {"b": 0.1})],
    ],
)
def test_no_nearby_prior_costs_less(build, dtype, family, fixed):
    posterior = build(family(**fixed), count=41, dtype=dtype)
    posterior.refit_prior()
    for name, value in posterior.prior.named_buffers():
        if name in fixed:
            assert value.item() == pytest.approx(fixed[name])
            continue
        for step in (-2e-3, 2e-3):
            nudged = copy.deepcopy(posterior)
            getattr(nudged.prior, name).add_(step)
            assert cost(nudged.double()) > cost(copy.deepcopy(posterior).double())


def test_the_laplace_centre_is_found_from_far_away():
    posterior = GaussPosterior(
        torch.tensor([-9.0, 5.0, 5.1, 5.3, 40.0]), LaplacePrior(), sigma=1e-3
    )
    posterior.refit_prior()
    assert posterior.prior.mean.item() == pytest.approx(5.1, abs=1e-4)


@pytest.mark.parametrize("prior", [GaussPrior, LaplacePrior])
def test_a_collapsed_prior_stays_finite(prior):
    posterior = DeltaPosterior(torch.full([9], 0.5), prior())
    posterior.refit_prior()
    assert cost(posterior).isfinite()
    assert slopes(cost(posterior), posterior)[0].isfinite().all()


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("build", POSTERIORS)
@pytest.mark.parametrize("pruned", [False, True])
def test_gradients_match_finite_differences(build, prior, pruned):
    posterior, share = build(prior()), 0.7
    if pruned:
        posterior.prune(torch.arange(7) % 3 > 0)

    def draw():
        return posterior.drawn_weights(Noise(torch.Generator().manual_seed(5)))

    def objective():
        return draw().sin().sum() + share * cost(posterior)

    gradients = slopes(objective(), posterior)
    for parameter, gradient in zip(posterior.parameters(), gradients, strict=True):
        for index in range(len(parameter)):
            values = []
            for step in (1e-6, -2e-6, 1e-6):
                parameter.data[index] += step
                values.append(objective().item())
            assert gradient[index].item() == pytest.approx((values[0] - values[1]) / 2e-6, abs=1e-6)


@pytest.mark.parametrize("log_space", [True, False])
@pytest.mark.parametrize("limit", [None, 0.5])
def test_fisher_gives_each_variance_half_the_squared_gradient(log_space, limit):
    options = {"log_space": log_space, "estimator": "fisher", "max_fisher_gradient": limit}
    posterior, g = gauss(GaussPrior(), 50, **options), torch.randn(50).double()
    held = g.abs().clamp(max=limit or math.inf)
    expected = posterior.mean.dot(g) + posterior.sigma().square().dot(held**2 / 2)
    estimated = posterior.draw(Noise()).dot(g)
    torch.testing.assert_close(slopes(estimated, posterior), slopes(expected, posterior))


@pytest.mark.parametrize("estimator", ["reparam", "fisher"])
def test_without_a_closed_form_the_cost_is_estimated_at_the_draw(estimator):
    class DensityAlone(Prior):
        def log_prob(self, weights):
            return Normal(0.1, math.sqrt(0.3)).log_prob(weights)

    exact, estimated = (
        gauss(prior, 200_000, estimator=estimator)
        for prior in (GaussPrior(0.1, 0.3), DensityAlone())
    )
    estimate = estimated.complexity(estimated.draw(Noise()))
    assert estimate.item() == pytest.approx(cost(exact).item(), rel=1e-3)
    for own, right in zip(slopes(estimate, estimated), slopes(cost(exact), exact), strict=True):
        assert (own - right).mean().abs() < 0.04


def test_sigma_is_the_standard_deviation_of_draws():
    for options in ({"sigma": 0.3}, {"init_sigma": 0.3}, {"init_sigma": 0.3, "log_space": False}):
        drawn = GaussPosterior(torch.ones(100_000), GaussPrior(), **options).drawn_weights(Noise())
        assert (drawn.mean().item(), drawn.std().item()) == pytest.approx((1, 0.3), abs=0.004)


def test_sigma_is_kept_positive_and_capped_under_a_uniform_prior():
    for prior, expected in ((UniformPrior(), [0.2, 1.0]), (GaussPrior(), [0.2, 5.0])):
        direct = GaussPosterior(torch.zeros(2), prior, log_space=False)
        direct.spread.data = torch.tensor([-0.2, 5.0])
        logarithmic = GaussPosterior(torch.zeros(2), prior)
        logarithmic.spread.data = torch.tensor([0.2, 5.0]).log()
        for posterior in (direct, logarithmic):
            posterior.constrain()
            assert posterior.sigma().tolist() == pytest.approx(expected)


@pytest.mark.parametrize("build", POSTERIORS)
def test_pruned_weights_leave_the_draw_the_cost_and_the_refit(build):
    pruned, keep = build(GaussPrior()), torch.arange(7) < 4
    smaller = build(GaussPrior(), count=4)
    smaller.load_state_dict({k: v[:4] if v.ndim else v for k, v in pruned.state_dict().items()})
    pruned.prune(keep)
    restored = build(GaussPrior())
    restored.load_state_dict(pruned.state_dict())
    for posterior in (restored, smaller):
        posterior.refit_prior()
    assert cost(restored).item() == pytest.approx(cost(smaller).item())
    assert restored.drawn_weights(Noise()).ne(0).tolist() == keep.tolist()
