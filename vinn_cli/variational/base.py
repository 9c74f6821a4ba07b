"""What every posterior is. Autograd differentiates its draws and its cost."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from vinn_cli.variational.noise import Noise
from vinn_cli.variational.priors import Prior


class PruningRule(NamedTuple):
    removes: str
    thresholds: tuple[float, ...]  # worth trying
    most: float = math.inf


BY_MAGNITUDE = PruningRule("abs(w) below", (0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3))
BY_SIGNAL_TO_NOISE = PruningRule("abs(mu/sigma) below", (0, 0.1, 0.2, 0.5, 0.83, 1, 1.25, 1.5, 2))


class _Prunable(nn.Module):
    """Pruned weights are zero in every draw, and leave the cost and the prior's refit."""

    kept: Tensor
    _survivors: Tensor | None

    def __init__(self, weights: Tensor, prior: Prior) -> None:
        super().__init__()
        self.mean = nn.Parameter(weights.detach().clone())
        self.prior = prior.to(weights)
        self.register_buffer("kept", torch.ones_like(weights, dtype=torch.bool))
        self.register_buffer("_survivors", None, persistent=False)

    def masked(self, values: Tensor) -> Tensor:
        """With zeros for the pruned weights."""
        return values if self._survivors is None else values * self.kept

    def surviving(self, values: Tensor) -> Tensor:
        """Without the pruned weights."""
        return values if self._survivors is None else values.index_select(0, self._survivors)

    @torch.no_grad()
    def prune(self, keep: Tensor) -> None:
        self.kept &= keep
        self.mean.mul_(self.kept)
        self._index_survivors()

    def _index_survivors(self) -> None:
        self._survivors = None if self.kept.all() else self.kept.nonzero()[:, 0]
        self.prior.restrict(self.kept)

    def _load_from_state_dict(self, *arguments: Any, **options: Any) -> None:
        super()._load_from_state_dict(*arguments, **options)
        self._index_survivors()


class Posterior(_Prunable):
    has_description_length = False
    is_random = True
    takes_one_example = False  # whether a batch's gradient must reach it one example at a time

    # A subclass must write these two.

    def draw(self, noise: Noise) -> Tensor:
        """One vector of weights, as a differentiable function of the parameters."""
        raise NotImplementedError

    def complexity(self, drawn: Tensor) -> Tensor:
        """L^C = KL(Q || P) in nats, up to a constant unless `has_description_length`.

        Where it has no closed form, it is estimated at the weights `drawn`.
        """
        raise NotImplementedError

    # It may write these.

    def expected_weights(self) -> Tensor:
        """The posterior mean, which predictions use."""
        return self.mean

    def sigma(self) -> Tensor | None:
        """The spread of each weight, which pruning and the prior's refit use."""
        return None

    def standard_deviation(self) -> Tensor | None:
        return self.sigma()

    def weight_costs(self) -> Tensor | None:
        """Each surviving weight's part of L^C in nats, where that is a code length."""
        return None

    def centre_on(self, weights: Tensor) -> None:
        """Set the parameters so that `expected_weights` gives these, for a warm start."""

    def constrain(self) -> None:
        """Bring the parameters back into range after a step."""

    @contextmanager
    def sigma_falling_at_most(self, share: float) -> Iterator[None]:
        """A step inside the block takes no more than this share from a learned sigma."""
        yield

    # The rest follows from those above.

    def drawn_weights(self, noise: Noise) -> Tensor:
        return self.masked(self.draw(noise))

    def mean_weights(self) -> Tensor:
        return self.masked(self.expected_weights())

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
