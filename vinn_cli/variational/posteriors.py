"""The paper's two posteriors, over one flat weight vector."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from vinn_cli.config.defaults import shipped
from vinn_cli.variational.base import Posterior
from vinn_cli.variational.noise import Noise
from vinn_cli.variational.priors import Prior, require, total

# Under a uniform prior, the entropy term would raise a sigma without bound.
UNIFORM_SIGMA_CAP = 1.0
LEAST_SIGMA = 1e-8
_DEFAULT_INIT_SIGMA = shipped("posterior/gauss")["init_sigma"]
_UNIT_ENTROPY = math.log(2 * math.pi * math.e) / 2


class DeltaPosterior(Posterior):
    """A point estimate. L^C is -log P(w), so training is MAP estimation."""

    is_random = False

    def draw(self, noise: Noise) -> Tensor:
        return self.mean

    def complexity(self, drawn: Tensor) -> Tensor:
        return total(0 - self.prior.log_prob(self.surviving(self.mean)))  # never -0.0


class GaussPosterior(Posterior):
    """A mean-field Gaussian. L^C is its cross-entropy with the prior, minus its entropy.

    Args:
        weights: The initial means.
        prior: The prior P(w).
        sigma: A fixed standard deviation for all weights, or None to learn one for each.
        init_sigma: The initial value of a learned sigma.
        estimator: How the gradient of L^E reaches a learned sigma. "reparam" is the
            reparameterisation trick (Kingma and Welling, 2014). "fisher" uses the empirical Fisher
            information (Graves, 2011).
        log_space: Whether the learned parameter is log sigma, rather than sigma itself.
        max_fisher_gradient: The bound to which "fisher" clips a gradient before squaring it.
    """

    spread: Tensor  # log sigma, or sigma itself

    def __init__(
        self,
        weights: Tensor,
        prior: Prior,
        sigma: float | None = None,
        init_sigma: float = _DEFAULT_INIT_SIGMA,
        estimator: str = "reparam",
        log_space: bool = True,
        max_fisher_gradient: float | None = None,
    ) -> None:
        super().__init__(weights, prior)
        require("sigma", sigma, above=0)
        require("init_sigma", init_sigma, above=0)
        if estimator not in ("reparam", "fisher"):
            raise ValueError(f"estimator must be 'reparam' or 'fisher', not {estimator!r}")
        self.learns_sigma = sigma is None
        self.log_space = log_space and self.learns_sigma
        self.needs_per_example_gradients = self.learns_sigma and estimator == "fisher"
        self.max_fisher_gradient = max_fisher_gradient or math.inf
        self.has_description_length = prior.proper
        if sigma is None:
            start = math.log(init_sigma) if log_space else init_sigma
            self.spread = nn.Parameter(torch.full_like(weights, start))
        else:
            self.register_buffer("spread", torch.full_like(weights, sigma))

    def sigma(self) -> Tensor:
        return self.spread.exp() if self.log_space else self.spread

    def draw(self, noise: Noise) -> Tensor:
        epsilon = noise.normal(self.mean)
        if self.needs_per_example_gradients:
            return _FisherDraw.apply(self.mean, self.sigma(), epsilon, self.max_fisher_gradient)
        return torch.addcmul(self.mean, self.sigma(), epsilon)

    def complexity(self, drawn: Tensor) -> Tensor:
        if not (self.learns_sigma or self.prior.proper):
            return total(self.mean.new_zeros(()))
        mean, sigma = self.surviving(self.mean), self.surviving(self.sigma())
        cross_entropy = self.prior.cross_entropy(mean, sigma)
        if cross_entropy is None:
            # This Monte Carlo estimate is reparameterised, whichever estimator L^E uses.
            epsilon = ((self.surviving(drawn) - mean) / sigma).detach()
            cross_entropy = -self.prior.log_prob(mean + sigma * epsilon)
        return total(cross_entropy) - total(sigma.log()) - len(sigma) * _UNIT_ENTROPY

    def weight_costs(self) -> Tensor | None:
        sigma = self.surviving(self.sigma())
        cross_entropy = self.prior.cross_entropy(self.surviving(self.mean), sigma)
        if cross_entropy is None or not self.has_description_length:
            return None
        return cross_entropy - sigma.log() - _UNIT_ENTROPY

    def spread_range(self) -> tuple[float, float]:
        least, most = LEAST_SIGMA, math.inf if self.prior.proper else UNIFORM_SIGMA_CAP
        return (math.log(least), math.log(most)) if self.log_space else (least, most)

    def constrain(self) -> None:
        if self.learns_sigma:
            spread = self.spread.data
            (spread if self.log_space else spread.abs_()).clamp_(*self.spread_range())

    @contextmanager
    def limiting_sigma_decrease(self, share: float) -> Iterator[None]:
        spread = self.spread.data
        floor = spread + math.log(1 - share) if self.log_space else spread * (1 - share)
        yield
        spread.clamp_(min=floor)


class _FisherDraw(torch.autograd.Function):
    """Draws mean + sigma * epsilon, with the Fisher estimator as its gradient.

    The estimate is dL^E/d(sigma_i^2) = g_i^2 / 2, where g is the gradient of one example.
    """

    @staticmethod
    def forward(context: Any, mean: Tensor, sigma: Tensor, epsilon: Tensor, limit: float) -> Tensor:
        context.save_for_backward(sigma)
        context.limit = limit
        return torch.addcmul(mean, sigma, epsilon)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (g,), (sigma,) = gradients, context.saved_tensors
        return g, g.clamp(-context.limit, context.limit).square() * sigma, None, None
