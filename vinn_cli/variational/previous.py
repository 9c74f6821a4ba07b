"""Yesterday's posterior as today's prior: variational continual learning (Nguyen et al., 2018)."""

import math

import torch
from torch import Tensor

from vinn_cli.variational.priors import GaussPrior, Prior


class PreviousPrior(Prior):
    """A Gaussian for each weight. Those that are new share an ordinary one, which adapts."""

    mean: Tensor
    sigma: Tensor
    is_new: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.ordinary = GaussPrior()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("sigma", torch.ones(size))
        self.register_buffer("is_new", torch.ones(size, dtype=torch.bool))
        self._shown: Tensor | slice = slice(None)

    def inherit(self, mean: Tensor, sigma: Tensor, is_new: Tensor) -> None:
        for buffer, values in ((self.mean, mean), (self.sigma, sigma), (self.is_new, is_new)):
            buffer.copy_(values)

    def log_prob(self, weights: Tensor) -> Tensor:
        mean, sigma = self._mean_and_sigma()
        return -((weights - mean) / sigma).square() / 2 - (math.sqrt(2 * math.pi) * sigma).log()

    def cross_entropy(self, mean: Tensor, sigma: Tensor) -> Tensor:
        return (sigma / self._mean_and_sigma()[1]).square() / 2 - self.log_prob(mean)

    def refit(self, mean: Tensor, sigma: Tensor | None) -> None:
        is_new = self.is_new[self._shown]
        if is_new.any():
            self.ordinary.refit(mean[is_new], None if sigma is None else sigma[is_new])
            self.mean.masked_fill_(self.is_new, self.ordinary.mean)
            self.sigma.masked_fill_(self.is_new, self.ordinary.var.sqrt())

    def restrict(self, kept: Tensor) -> None:
        self._shown = slice(None) if kept.all() else kept

    def summary(self) -> dict[str, float]:
        return self.ordinary.summary() if self.is_new.any() else {}

    def _mean_and_sigma(self) -> tuple[Tensor, Tensor]:
        return self.mean[self._shown], self.sigma[self._shown]
