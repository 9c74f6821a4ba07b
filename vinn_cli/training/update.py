"""One update of the posterior, towards the least description length L = L^E + L^C."""

from dataclasses import dataclass

import torch
from torch import Tensor

from vinn_cli.networks.engines import Batch, Engine
from vinn_cli.training.optimizers import Optimizer
from vinn_cli.variational.posteriors import Posterior


@dataclass(frozen=True)
class Objective:
    engine: Engine
    posterior: Posterior
    utterances: int  # N, the size of the training set
    complexity_weight: float
    samples: int

    def gradients(self, batch: Batch, generator: torch.Generator) -> tuple[Tensor, list[Tensor]]:
        """The batch's L^E, and the gradients of that plus B/N of the weighted L^C."""
        share = self.complexity_weight * len(batch.labels) / self.utterances
        samples = []
        for _ in range(self.samples):
            draw = self.posterior.draw(generator)
            loss, gradient, magnitude = self._error_loss(draw.weights, batch)
            samples.append([loss, *draw.backward(gradient, magnitude, share)])
        loss, *gradients = map(_average, zip(*samples, strict=True))
        return loss, gradients

    def _error_loss(self, weights: Tensor, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        if len(batch.labels) == 1 or not self.posterior.needs_squared_gradients:
            loss, gradient = self.engine.loss_and_gradient(weights, batch)
            return loss, gradient, gradient
        # The square of a batch's gradient is not the sum of its utterances' squares.
        alone = [
            self.engine.loss_and_gradient(weights, Batch([features], [labels]))
            for features, labels in zip(*batch, strict=True)
        ]
        losses, gradients = (torch.stack(column) for column in zip(*alone, strict=True))
        return losses.sum(), gradients.sum(0), gradients.square().sum(0).sqrt()


def _average(values: tuple[Tensor, ...]) -> Tensor:
    return values[0] if len(values) == 1 else torch.stack(values).mean(0)


def update(
    objective: Objective,
    optimizer: Optimizer,
    batch: Batch,
    generator: torch.Generator,
    rate_share: float = 1.0,
) -> Tensor:
    """Refit the prior, draw, take the gradient, step. Returns the batch's L^E."""
    with torch.no_grad(), objective.posterior.unchanging():
        objective.posterior.refit_prior()
        loss, gradients = objective.gradients(batch, generator)
    optimizer.step(gradients, rate_share, len(batch.labels))
    objective.posterior.constrain()
    return loss
