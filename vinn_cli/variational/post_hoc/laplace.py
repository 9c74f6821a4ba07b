"""A diagonal Laplace approximation (MacKay, 1992). It is no relative of the Laplace prior."""

import torch
from torch import Tensor

from vinn_cli.networks.layout import Patterns
from vinn_cli.variational.fitting import FitData
from vinn_cli.variational.noise import Noise
from vinn_cli.variational.post_hoc.base import PostHocPosterior
from vinn_cli.variational.post_hoc.search import minimise
from vinn_cli.variational.priors import Prior

# The search scores each precision with this many draws, on at most one validation utterance for
# every so many training utterances. That keeps its cost in proportion to an epoch's.
_SEARCH_DRAWS, _TRAINING_UTTERANCES_FOR_EACH = 8, 24
_LEAST_SEARCH_UTTERANCES = 16
# The precisions are a factor apart, and the search walks at most so many steps from its first.
_FACTOR, _MOST_STEPS = 4.0, 6
# The first precision gives the prior a spread of this share of the weights' root mean square.
_FIRST_SPREAD = 0.25


class LaplacePosterior(PostHocPosterior):
    """A Gaussian around the point estimate, with the variance 1 / (F + precision) for each weight.

    F is the diagonal of the empirical Fisher information: the sum, over training utterances, of the
    squared gradient of each one's CTC loss.

    Args:
        weights: The point estimate.
        prior: The point estimate's prior, which the approximation does not use.
        precision: The precision of its own Gaussian prior, or "auto" to choose on validation data.
        blocks: The blocks that get noise. The default is all of them.
    """

    fisher: Tensor
    precision: Tensor
    noisy: Tensor

    def __init__(
        self,
        weights: Tensor,
        prior: Prior,
        precision: float | str = "auto",
        blocks: Patterns = "*",
    ) -> None:
        super().__init__(weights, prior)
        self._chooses_precision = precision == "auto"
        first_precision = 1.0 if self._chooses_precision else float(precision)
        self.register_buffer("fisher", torch.zeros_like(weights))
        self.register_buffer("precision", weights.new_tensor(first_precision))
        self.register_buffer("noisy", self.layout.mask(blocks).to(weights), persistent=False)

    def sigma(self) -> Tensor:
        return self.noisy * (self.fisher + self.precision).rsqrt()

    def draw(self, noise: Noise) -> Tensor:
        return torch.addcmul(self.mean, self.sigma(), noise.normal(self.mean))

    def fit(self, data: FitData) -> dict[str, float]:
        self.fisher.zero_()
        for gradient in data.train.gradients(self.mean_weights()):
            self.fisher.addcmul_(gradient, gradient)
        if self._chooses_precision:
            self.precision.fill_(self._best_precision(data))
        return {"precision": self.precision.item()}

    def _best_precision(self, data: FitData) -> float:
        """Return the precision under which the draws give validation data the most likelihood."""
        count = max(_LEAST_SEARCH_UTTERANCES, len(data.train) // _TRAINING_UTTERANCES_FOR_EACH)
        valid = data.valid[:count]

        def mixture_loss(precision: float) -> float:
            self.precision.fill_(precision)
            noise = data.noise()  # the same for each precision, so that the curve is smooth
            losses = [valid.losses(self.drawn_weights(noise)) for _ in range(_SEARCH_DRAWS)]
            return -torch.stack(losses).neg().logsumexp(dim=0).sum().item()

        mean_square = self.mean[self.noisy > 0].square().mean().item() or 1.0
        first = 1 / (_FIRST_SPREAD**2 * mean_square)
        return minimise(mixture_loss, first, _FACTOR, _MOST_STEPS, "precision")
