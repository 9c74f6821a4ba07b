"""The base class of posteriors, with their pruning."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import torch
from torch import Tensor, nn

from vinn_cli.networks.layout import Layout
from vinn_cli.variational.fitting import FitData
from vinn_cli.variational.noise import Noise
from vinn_cli.variational.priors import Prior
from vinn_cli.variational.pruning import BY_MAGNITUDE, BY_SIGNAL_TO_NOISE, PruningRule, survives


class _Prunable(nn.Module):
    """Holds the pruning mask.

    A pruned weight is zero in every draw. It counts neither in L^C nor in the prior's refit.
    """

    kept: Tensor
    _survivors: Tensor | None

    def __init__(self, weights: Tensor, prior: Prior) -> None:
        super().__init__()
        self.mean = nn.Parameter(weights.detach().clone())
        self.prior = prior.to(weights)
        self.register_buffer("kept", torch.ones_like(weights, dtype=torch.bool))
        self.register_buffer("_survivors", None, persistent=False)

    def masked(self, values: Tensor) -> Tensor:
        """Return one value for each weight, with those of pruned weights set to zero."""
        return values if self._survivors is None else values * self.kept

    def surviving(self, values: Tensor) -> Tensor:
        """Return the values of the unpruned weights only."""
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
    """An approximate posterior Q(w) over one flat vector of weights.

    A subclass must define `draw` and `complexity`, and autograd differentiates both. It sets
    `has_description_length` if `complexity` is the whole KL divergence, constants included.

    Args:
        weights: The initial weights, which are copied into the parameter `mean`.
        prior: The prior P(w).

    Attributes:
        layout: The names and shapes of the network's blocks of weights. It is set before `__init__`
            runs, so that a subclass can size its parameters by it.
    """

    layout: Layout
    has_description_length = False
    is_random = True
    # Whether a batch's gradient must reach it one example at a time.
    needs_per_example_gradients = False

    @classmethod
    def over(cls, layout: Layout, /, *arguments: Any, **options: Any) -> Self:
        """Build the posterior for a network with this layout, from its usual arguments."""
        posterior = cls.__new__(cls)
        posterior.layout = layout
        cls.__init__(posterior, *arguments, **options)
        return posterior

    # A subclass must define these two methods.

    def draw(self, noise: Noise) -> Tensor:
        """Return one sample of the weights, as a differentiable function of the parameters.

        Args:
            noise: The source of the sample's random numbers.
        """
        raise NotImplementedError

    def complexity(self, drawn: Tensor) -> Tensor:
        """Return L^C = KL(Q || P) in nats, which is the KL term of the negative ELBO.

        It may leave out a constant, unless `has_description_length` is true.

        Args:
            drawn: A sample from `draw`, for a Monte Carlo estimate where there is no closed form.
        """
        raise NotImplementedError

    # A subclass may override these methods.

    def expected_weights(self) -> Tensor:
        """Return the posterior mean, which predictions use."""
        return self.mean

    def sigma(self) -> Tensor | None:
        """Return each weight's spread, if it has one, for pruning and for the prior's refit."""
        return None

    def standard_deviation(self) -> Tensor | None:
        """Return each weight's standard deviation, which is not `sigma` under spike and slab."""
        return self.sigma()

    def weight_costs(self) -> Tensor | None:
        """Return each unpruned weight's part of L^C in nats, if L^C is a description length."""
        return None

    def centre_on(self, weights: Tensor) -> None:
        """Set the parameters so that `expected_weights` returns `weights`, for a warm start."""

    def constrain(self) -> None:
        """Bring the parameters back into range after a step."""

    def limiting_sigma_decrease(self, share: float) -> AbstractContextManager[None]:
        """Keep a step inside this block from shrinking a learned sigma by more than `share`."""
        return nullcontext()

    def after_epoch(self) -> None:
        """Act on the weights that an epoch has left, before they are validated and saved."""

    def fit(self, data: FitData) -> dict[str, float] | None:
        """Finish the posterior after training. Return any values to record in the run's result.

        Args:
            data: The training and validation utterances, which give losses and gradients.
        """
        return None

    def logits(self, logits: Tensor) -> Tensor:
        """Return the logits to predict with. Training updates do not pass through here.

        Args:
            logits: The network's output for one utterance, as [frames, outputs].
        """
        return logits

    # The remaining methods are derived from those above.

    def overrides(self, method: str) -> bool:
        """Return whether this posterior has its own version of an optional method."""
        own = getattr(type(self), method)
        return own is not getattr(Posterior, method)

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
        """Return a mask of the weights that pruning at this threshold would keep."""
        sigma = None if self.pruning_rule() is BY_MAGNITUDE else self.sigma()
        return self.kept & survives(self.expected_weights(), sigma, threshold)

    @torch.no_grad()
    def summary(self) -> dict[str, float]:
        """Return the prior's parameters and the quantiles of sigma, for the training history."""
        values = {f"prior_{name}": value for name, value in self.prior.summary().items()}
        sigma = self.sigma()
        if sigma is not None and self.kept.any():
            ordered = self.surviving(sigma).cpu().numpy().copy()
            ordered.sort()
            for percent in (5, 50, 95):
                values[f"sigma_q{percent:02}"] = float(ordered[len(ordered) * percent // 100])
        return values
