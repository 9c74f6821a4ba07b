"""The base class of post-hoc posteriors."""

import torch
from torch import Tensor

from vinn_cli.variational.noise import Noise
from vinn_cli.variational.posteriors import DeltaPosterior


class PostHocPosterior(DeltaPosterior):
    """A posterior that starts from a finished point estimate, whose weights become `mean`.

    The point estimate is the run with the same settings and `posterior=delta`. A subclass overrides
    any of `after_epoch`, `fit`, `logits` and `draw`. Further epochs train `mean` as a point
    estimate, so `draw` serves only for predictions.

    Attributes:
        epochs: How many further epochs to train for, before `fit`.
        lr_share: Their constant learning rate, as a share of `optimizer.lr`.
    """

    epochs = 0
    lr_share = 1.0

    @property
    def is_random(self) -> bool:  # type: ignore[override]
        return type(self).draw is not DeltaPosterior.draw

    def drawn_weights(self, noise: Noise) -> Tensor:
        return self.masked(self.mean) if self.training else super().drawn_weights(noise)

    def summary(self) -> dict[str, float]:
        """Return the prior's parameters alone, as the point estimate's history has them."""
        return {f"prior_{name}": value for name, value in self.prior.summary().items()}

    @torch.no_grad()
    def refit_prior(self) -> None:
        """Fit the prior to the point estimate, whatever spread this posterior gives it."""
        if len(weights := self.surviving(self.mean)):
            self.prior.refit(weights, None)
