"""SWAG (Maddox et al., "A Simple Baseline for Bayesian Uncertainty in Deep Learning", 2019)."""

import math

import torch
from torch import Tensor

from vinn_cli.networks.layout import Patterns
from vinn_cli.variational.fitting import FitData
from vinn_cli.variational.noise import Noise
from vinn_cli.variational.post_hoc.base import PostHocPosterior
from vinn_cli.variational.priors import Prior


class SwagPosterior(PostHocPosterior):
    """A Gaussian fitted to the point estimate and to the weights after each further epoch.

    Its mean is their average. Its covariance is scale * (diag(variance) + D'D / (rank - 1)), where
    each row of D is how far one of the last epochs' weights lay from the average up to then.

    Args:
        weights: The point estimate.
        prior: The point estimate's prior, under which it trains on.
        epochs: How many further epochs to train for.
        lr_share: Their constant learning rate, as a share of `optimizer.lr`.
        rank: The number of rows of D, if there are as many epochs.
        scale: The factor on the covariance.
        blocks: The blocks that get noise. The default is all of them.
    """

    count: Tensor  # of the weight vectors in the average
    average: Tensor
    variance: Tensor
    deviations: Tensor  # D
    noisy: Tensor

    def __init__(
        self,
        weights: Tensor,
        prior: Prior,
        epochs: int,
        lr_share: float,
        rank: int,
        scale: float,
        blocks: Patterns = "*",
    ) -> None:
        super().__init__(weights, prior)
        self.epochs, self.lr_share, self._scale = epochs, lr_share, scale
        self.register_buffer("count", torch.tensor(1))
        self.register_buffer("average", weights.detach().clone())
        self.register_buffer("variance", torch.zeros_like(weights))
        self.register_buffer("deviations", weights.new_zeros(min(rank, epochs), len(weights)))
        self.register_buffer("noisy", self.layout.mask(blocks).to(weights), persistent=False)

    def after_epoch(self) -> None:
        # This is Welford's update. The mean square less the squared mean would lose its digits.
        self.count += 1
        from_old_average = self.mean - self.average
        self.average += from_old_average / self.count
        deviation = self.mean - self.average
        self.variance += (from_old_average * deviation - self.variance) / self.count
        self.deviations[int(self.count) % len(self.deviations)] = deviation  # over the oldest

    def fit(self, data: FitData) -> None:
        """Drop the last epoch's weights, so that `mean` is the posterior's mean."""
        self.mean.copy_(self.average)

    def expected_weights(self) -> Tensor:
        return self.average

    def sigma(self) -> Tensor:
        low_rank = sum(row.square() for row in self.deviations) / (len(self.deviations) - 1)
        return self.noisy * (self._scale * (self.variance + low_rank)).sqrt()

    def draw(self, noise: Noise) -> Tensor:
        diagonal = self.variance.sqrt() * noise.normal(self.average)
        mixture = noise.normal(self.deviations[:, 0].contiguous())
        low_rank = mixture @ self.deviations / math.sqrt(len(self.deviations) - 1)
        return self.average + math.sqrt(self._scale) * self.noisy * (diagonal + low_rank)
