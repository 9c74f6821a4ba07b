"""Posteriors over one flat weight vector."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from vinn_cli.jit import fused
from vinn_cli.variational.noise import standard_normal
from vinn_cli.variational.priors import Prior, require

# Under a uniform prior, entropy pays for any sigma that the data do not object to.
UNIFORM_SIGMA_CAP = 1.0
LEAST_SIGMA = 1e-8


class Draw(NamedTuple):
    """Weights, and the way from their gradient to those of the posterior's `parameters()`.

    `backward(gradient, magnitude, share)` gives the gradients of the error loss plus share * L^C.
    Only a posterior that `needs_squared_gradients` reads `magnitude`, whose square is the sum of
    each example's own squared gradient: for one example, it is the gradient.
    """

    weights: Tensor
    backward: Callable[[Tensor, Tensor, float], list[Tensor]]


class Posterior(nn.Module):
    """Pruned weights are zero in every draw, and leave the cost and the prior's refit."""

    kept: Tensor
    _survivors: Tensor | None
    needs_squared_gradients = False
    has_description_length = False

    def __init__(self, weights: Tensor, prior: Prior) -> None:
        super().__init__()
        self.mean = nn.Parameter(weights.detach().clone())
        self.prior = prior.to(weights)
        self.register_buffer("kept", torch.ones_like(weights, dtype=torch.bool))
        self.register_buffer("_survivors", None, persistent=False)

    def draw(self, generator: torch.Generator | None) -> Draw:
        raise NotImplementedError

    def expected_weights(self) -> Tensor:
        """The posterior mean, which predictions use."""
        return self._masked(self.mean)

    def sigma(self) -> Tensor | None:
        """Each weight's standard deviation."""
        return None

    def complexity(self) -> Tensor:
        """L^C = KL(Q || P) in nats, up to a constant unless `has_description_length`."""
        raise NotImplementedError

    @torch.no_grad()
    def refit_prior(self) -> None:
        if self._survivors is None or len(self._survivors):
            self.prior.refit(*self._surviving_moments())

    @contextmanager
    def unchanging(self) -> Iterator[None]:
        """A promise that no parameter moves inside the block, so sigma is computed only once."""
        yield

    def constrain(self) -> None:
        """Bring the parameters back into range after a step."""

    def survivors_at(self, threshold: float) -> Tensor:
        """Which weights pruning at this threshold would keep."""
        raise NotImplementedError

    @torch.no_grad()
    def prune(self, keep: Tensor) -> None:
        self.kept &= keep
        self.mean.mul_(self.kept)
        self._index_survivors()

    @torch.no_grad()
    def summary(self) -> dict[str, float]:
        """The prior's parameters and the quantiles of sigma."""
        values = {f"prior_{name}": value.item() for name, value in self.prior.named_buffers()}
        sigma = self._surviving_moments()[1]
        if sigma is not None and len(sigma):
            ordered = sigma.cpu().numpy().copy()
            ordered.sort()
            for percent in (5, 50, 95):
                values[f"sigma_q{percent:02}"] = float(ordered[len(ordered) * percent // 100])
        return values

    def _masked(self, values: Tensor) -> Tensor:
        return values if self._survivors is None else values * self.kept

    def _surviving_moments(self) -> tuple[Tensor, Tensor | None]:
        sigma, index = self.sigma(), self._survivors
        if index is None:
            return self.mean, sigma
        mean = self.mean.index_select(0, index)
        return mean, None if sigma is None else sigma.index_select(0, index)

    def _index_survivors(self) -> None:
        self._survivors = None if self.kept.all() else self.kept.nonzero()[:, 0]

    def _load_from_state_dict(self, *arguments: Any, **options: Any) -> None:
        super()._load_from_state_dict(*arguments, **options)
        self._index_survivors()


class DeltaPosterior(Posterior):
    """A point estimate. L^C = -log P(w)."""

    def draw(self, generator: torch.Generator | None) -> Draw:
        def backward(gradient: Tensor, _: Tensor, share: float) -> list[Tensor]:
            slopes = self.prior.gradients(self.mean.detach(), None, share, plus=gradient)
            return [self._masked(slopes.by_mean)]

        return Draw(self.expected_weights().detach(), backward)

    def complexity(self) -> Tensor:
        return self.prior.cross_entropy(self._surviving_moments()[0].double(), None)

    def survivors_at(self, threshold: float) -> Tensor:
        return self.kept & (self.mean.abs() >= threshold)


class GaussPosterior(Posterior):
    """Independent Gaussians. L^C = cross-entropy - sum of log(sigma_i sqrt(2 pi e)).

    The error loss reaches a learned sigma through one of two estimators, with g its gradient:
    `reparam`, dL^E/dsigma_i = g_i eps_i (Kingma and Welling, 2014), or `fisher`,
    dL^E/d(sigma_i^2) = g_i^2 / 2 for one example's g (Graves, 2011).
    """

    spread: Tensor  # log sigma, or sigma itself
    _held_sigma: Tensor | None = None

    def __init__(
        self,
        weights: Tensor,
        prior: Prior,
        sigma: float | None = None,
        init_sigma: float = 0.075,
        estimator: str = "reparam",
        log_space: bool = True,
    ) -> None:
        super().__init__(weights, prior)
        require("sigma", sigma, above=0)
        require("init_sigma", init_sigma, above=0)
        if estimator not in ("reparam", "fisher"):
            raise ValueError(f"estimator must be 'reparam' or 'fisher', not {estimator!r}")
        self._learned = sigma is None
        self._log_space = log_space and self._learned
        self.needs_squared_gradients = self._learned and estimator == "fisher"
        self.has_description_length = prior.proper
        if sigma is None:
            start = math.log(init_sigma) if log_space else init_sigma
            self.spread = nn.Parameter(torch.full_like(weights, start))
        else:
            self.register_buffer("spread", torch.full_like(weights, sigma))

    def sigma(self) -> Tensor:
        if self._held_sigma is not None:
            return self._held_sigma
        return self.spread.exp() if self._log_space else self.spread

    @contextmanager
    def unchanging(self) -> Iterator[None]:
        self._held_sigma = self.sigma().detach()
        try:
            yield
        finally:
            self._held_sigma = None

    def draw(self, generator: torch.Generator | None) -> Draw:
        mean, sigma = self.mean.detach(), self.sigma().detach()
        noise = standard_normal(mean, generator)

        def backward(gradient: Tensor, magnitude: Tensor, share: float) -> list[Tensor]:
            d_mean, *prior_slope = self.prior.gradients(mean, sigma, share, plus=gradient)
            if not self._learned:
                return [self._masked(d_mean)]
            if self.needs_squared_gradients:
                formula = _fisher_by_log_sigma if self._log_space else _fisher_by_sigma
                d_spread = formula(magnitude, sigma, *prior_slope, share)
            else:
                formula = _reparam_by_log_sigma if self._log_space else _reparam_by_sigma
                d_spread = formula(gradient, noise, sigma, *prior_slope, share)
            return [self._masked(d_mean), self._masked(d_spread)]

        return Draw(self._masked(torch.addcmul(mean, sigma, noise)), backward)

    def complexity(self) -> Tensor:
        if not (self._learned or self.prior.proper):
            return self.mean.new_zeros((), dtype=torch.float64)
        mean, sigma = self._surviving_moments()
        assert sigma is not None
        entropy = sigma.double().log().sum() + len(sigma) / 2 * math.log(2 * math.pi * math.e)
        return self.prior.cross_entropy(mean.double(), sigma.double()) - entropy

    def constrain(self) -> None:
        if not self._learned:
            return
        cap = None if self.prior.proper else UNIFORM_SIGMA_CAP
        if self._log_space:
            self.spread.data.clamp_(math.log(LEAST_SIGMA), cap and math.log(cap))
        else:
            self.spread.data.abs_().clamp_(LEAST_SIGMA, cap)

    def survivors_at(self, threshold: float) -> Tensor:
        return self.kept & (self.mean.abs() >= threshold * self.sigma())


# Each is one pass over the weights, and has three terms: the error loss's, by its estimator; the
# cross-entropy's, `prior * scale`; and the entropy's.
@fused
def _reparam_by_sigma(g: Any, eps: Any, sigma: Any, prior: Any, scale: Any, share: Any) -> Any:
    return g * eps + prior * scale - share / sigma


@fused
def _reparam_by_log_sigma(g: Any, eps: Any, sigma: Any, prior: Any, scale: Any, share: Any) -> Any:
    return (g * eps + prior * scale) * sigma - share


@fused
def _fisher_by_sigma(g: Any, sigma: Any, prior: Any, scale: Any, share: Any) -> Any:
    return g * g * sigma + prior * scale - share / sigma


@fused
def _fisher_by_log_sigma(g: Any, sigma: Any, prior: Any, scale: Any, share: Any) -> Any:
    return (g * g * sigma + prior * scale) * sigma - share
