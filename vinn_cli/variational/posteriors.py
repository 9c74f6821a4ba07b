"""Posteriors over one flat weight vector. Autograd differentiates their draws and their costs."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from vinn_cli.variational.noise import Noise
from vinn_cli.variational.priors import Prior, require, total

# Under a uniform prior, entropy pays for any sigma that the data do not object to.
UNIFORM_SIGMA_CAP = 1.0
LEAST_SIGMA = 1e-8
_UNIT_ENTROPY = math.log(2 * math.pi * math.e) / 2


class PruningRule(NamedTuple):
    removes: str
    thresholds: tuple[float, ...]  # worth trying
    most: float = math.inf


BY_MAGNITUDE = PruningRule("abs(w) below", (0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3))
BY_SIGNAL_TO_NOISE = PruningRule("abs(mu/sigma) below", (0, 0.1, 0.2, 0.5, 0.83, 1, 1.25, 1.5, 2))


class Posterior(nn.Module):
    """A subclass supplies `draw` and `complexity`, and `expected_weights` if that is not `mean`.

    Pruned weights are zero in every draw, and leave the cost and the prior's refit.
    """

    kept: Tensor
    _survivors: Tensor | None
    has_description_length = False
    is_random = True
    takes_one_example = False  # whether a batch's gradient must reach it one example at a time

    def __init__(self, weights: Tensor, prior: Prior) -> None:
        super().__init__()
        self.mean = nn.Parameter(weights.detach().clone())
        self.prior = prior.to(weights)
        self.register_buffer("kept", torch.ones_like(weights, dtype=torch.bool))
        self.register_buffer("_survivors", None, persistent=False)

    def draw(self, noise: Noise) -> Tensor:
        """One vector of weights, as a differentiable function of the parameters."""
        raise NotImplementedError

    def expected_weights(self) -> Tensor:
        """The posterior mean, which predictions use."""
        return self.mean

    def complexity(self, drawn: Tensor) -> Tensor:
        """L^C = KL(Q || P) in nats, up to a constant unless `has_description_length`.

        Where it has no closed form, it is estimated at the weights `drawn`.
        """
        raise NotImplementedError

    def sigma(self) -> Tensor | None:
        """The spread of each weight, which pruning and the prior's refit use."""
        return None

    def standard_deviation(self) -> Tensor | None:
        return self.sigma()

    def weight_costs(self) -> Tensor | None:
        """Each surviving weight's part of L^C in nats, where that is a code length."""
        return None

    def centre_on(self, weights: Tensor) -> None:
        """After it was built from these trained weights, if its mean is then elsewhere."""

    def constrain(self) -> None:
        """Bring the parameters back into range after a step."""

    @contextmanager
    def sigma_falling_at_most(self, share: float) -> Iterator[None]:
        """A step inside the block takes no more than this share from a learned sigma."""
        yield

    def drawn_weights(self, noise: Noise) -> Tensor:
        return self.masked(self.draw(noise))

    def mean_weights(self) -> Tensor:
        return self.masked(self.expected_weights())

    def masked(self, values: Tensor) -> Tensor:
        """With zeros for the pruned weights."""
        return values if self._survivors is None else values * self.kept

    def surviving(self, values: Tensor) -> Tensor:
        """Without the pruned weights."""
        return values if self._survivors is None else values.index_select(0, self._survivors)

    @torch.no_grad()
    def refit_prior(self) -> None:
        if self._survivors is None or len(self._survivors):
            sigma = self.sigma()
            sigma = None if sigma is None else self.surviving(sigma)
            self.prior.refit(self.surviving(self.expected_weights()), sigma)

    def pruning_rule(self) -> PruningRule:
        return BY_MAGNITUDE if self.sigma() is None else BY_SIGNAL_TO_NOISE

    def survivors_at(self, threshold: float) -> Tensor:
        """Which weights pruning at this threshold would keep."""
        sigma = None if self.pruning_rule() is BY_MAGNITUDE else self.sigma()
        least = threshold if sigma is None else threshold * sigma
        return self.kept & (self.expected_weights().abs() >= least)

    @torch.no_grad()
    def prune(self, keep: Tensor) -> None:
        self.kept &= keep
        self.mean.mul_(self.kept)
        self._index_survivors()

    @torch.no_grad()
    def summary(self) -> dict[str, float]:
        """The prior's parameters and the quantiles of sigma."""
        values = {f"prior_{name}": value for name, value in self.prior.summary().items()}
        sigma = self.sigma()
        if sigma is not None and self.kept.any():
            ordered = self.surviving(sigma).cpu().numpy().copy()
            ordered.sort()
            for percent in (5, 50, 95):
                values[f"sigma_q{percent:02}"] = float(ordered[len(ordered) * percent // 100])
        return values

    def _index_survivors(self) -> None:
        self._survivors = None if self.kept.all() else self.kept.nonzero()[:, 0]
        self.prior.restrict(self.kept)

    def _load_from_state_dict(self, *arguments: Any, **options: Any) -> None:
        super()._load_from_state_dict(*arguments, **options)
        self._index_survivors()


class DeltaPosterior(Posterior):
    """A point estimate. L^C = -log P(w)."""

    is_random = False

    def draw(self, noise: Noise) -> Tensor:
        return self.mean

    def complexity(self, drawn: Tensor) -> Tensor:
        return total(0 - self.prior.log_prob(self.surviving(self.mean)))  # never -0.0


class GaussPosterior(Posterior):
    """Independent Gaussians. L^C = cross-entropy - sum of log(sigma_i sqrt(2 pi e)).

    The error loss reaches a learned sigma through one of two estimators: `reparam`, which is the
    chain rule (Kingma and Welling, 2014), or `fisher` (Graves, 2011).
    """

    spread: Tensor  # log sigma, or sigma itself

    def __init__(
        self,
        weights: Tensor,
        prior: Prior,
        sigma: float | None = None,
        init_sigma: float = 0.075,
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
        self.takes_one_example = self.learns_sigma and estimator == "fisher"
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
        if self.takes_one_example:
            return _FisherDraw.apply(self.mean, self.sigma(), epsilon, self.max_fisher_gradient)
        return torch.addcmul(self.mean, self.sigma(), epsilon)

    def complexity(self, drawn: Tensor) -> Tensor:
        if not (self.learns_sigma or self.prior.proper):
            return self.mean.new_zeros((), dtype=torch.float64)
        mean, sigma = self.surviving(self.mean), self.surviving(self.sigma())
        cross_entropy = self.prior.cross_entropy(mean, sigma)
        if cross_entropy is None:
            # By the chain rule, whichever estimator the error loss takes.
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
    def sigma_falling_at_most(self, share: float) -> Iterator[None]:
        spread = self.spread.data
        floor = spread + math.log(1 - share) if self.log_space else spread * (1 - share)
        yield
        spread.clamp_(min=floor)


class _FisherDraw(torch.autograd.Function):
    """mean + sigma * epsilon, with dL^E/d(sigma_i^2) = g_i^2 / 2 for one example's gradient g."""

    @staticmethod
    def forward(context: Any, mean: Tensor, sigma: Tensor, epsilon: Tensor, limit: float) -> Tensor:
        context.save_for_backward(sigma)
        context.limit = limit
        return torch.addcmul(mean, sigma, epsilon)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (g,), (sigma,) = gradients, context.saved_tensors
        return g, g.clamp(-context.limit, context.limit).square() * sigma, None, None
