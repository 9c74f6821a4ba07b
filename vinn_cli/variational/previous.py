"""An earlier posterior as the prior, as in variational continual learning (Nguyen et al., 2018)."""

import math
from typing import Any

import torch
from torch import Tensor

from vinn_cli.variational.priors import GaussPrior, Prior


class PreviousPrior(Prior):
    """Each inherited weight has its own Gaussian. New weights share one adaptive Gaussian."""

    mean: Tensor
    sigma: Tensor
    is_new: Tensor
    # These are indices, because selecting by a mask would make the host wait for the GPU.
    _unpruned: Tensor | None  # the weights that pruning has left, if it has removed any
    _new_among_unpruned: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.ordinary = GaussPrior()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("sigma", torch.ones(size))
        self.register_buffer("is_new", torch.ones(size, dtype=torch.bool))
        self.register_buffer("_unpruned", None, persistent=False)
        self.register_buffer("_new_among_unpruned", torch.arange(size), persistent=False)

    def inherit(self, mean: Tensor, sigma: Tensor, is_new: Tensor) -> None:
        for buffer, values in ((self.mean, mean), (self.sigma, sigma), (self.is_new, is_new)):
            buffer.copy_(values)
        self._index_new_weights()

    def log_prob(self, weights: Tensor) -> Tensor:
        mean, sigma = self._mean_and_sigma()
        return -((weights - mean) / sigma).square() / 2 - (math.sqrt(2 * math.pi) * sigma).log()

    def cross_entropy(self, mean: Tensor, sigma: Tensor) -> Tensor:
        return (sigma / self._mean_and_sigma()[1]).square() / 2 - self.log_prob(mean)

    def refit(self, mean: Tensor, sigma: Tensor | None) -> None:
        if len(new := self._new_among_unpruned):
            self.ordinary.refit(mean[new], None if sigma is None else sigma[new])
            self.mean.copy_(self.ordinary.mean.where(self.is_new, self.mean))
            self.sigma.copy_(self.ordinary.var.sqrt().where(self.is_new, self.sigma))

    def restrict(self, kept: Tensor) -> None:
        self._unpruned = None if kept.all() else kept.nonzero()[:, 0]
        self._index_new_weights()

    def summary(self) -> dict[str, float]:
        return self.ordinary.summary() if self.is_new.any() else {}

    def _mean_and_sigma(self) -> tuple[Tensor, Tensor]:
        return self._of_unpruned(self.mean), self._of_unpruned(self.sigma)

    def _of_unpruned(self, values: Tensor) -> Tensor:
        return values if self._unpruned is None else values[self._unpruned]

    def _index_new_weights(self) -> None:
        self._new_among_unpruned = self._of_unpruned(self.is_new).nonzero()[:, 0]

    def _load_from_state_dict(self, *arguments: Any, **options: Any) -> None:
        super()._load_from_state_dict(*arguments, **options)
        self._index_new_weights()
