"""One update of the posterior, towards the least description length L = L^E + L^C."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from vinn_cli.networks.engine import Batch, Engine
from vinn_cli.training.optimizers import Ivon, Optimizer
from vinn_cli.variational.noise import Noise
from vinn_cli.variational.posteriors import Posterior

if TYPE_CHECKING:
    from vinn_cli.kernels.fused_step import FusedStep

# A batch's L^E, and each frame's likeliest class. On a GPU they stay there.
Seen = tuple[Tensor | float, Sequence[Tensor | np.ndarray]]


@dataclass(frozen=True)
class Objective:
    engine: Engine
    posterior: Posterior
    utterances: int  # N, the size of the training set
    complexity_weight: float
    samples: int = 1
    max_weight_gradient: float | None = None  # for each utterance

    def complexity_share(self, batch: Batch) -> float:
        return self.complexity_weight * len(batch.labels) / self.utterances

    @torch.enable_grad()
    def gradients(self, batch: Batch, noise: Noise) -> tuple[Seen, list[Tensor]]:
        """Of the batch's L^E, plus B/N of the weighted L^C."""
        posterior, losses = self.posterior, []
        parts = batch.one_by_one() if posterior.takes_one_example else [batch]
        posterior.zero_grad()
        for _ in range(self.samples):
            weights = posterior.drawn_weights(noise)
            paths: list[Tensor | np.ndarray] = []
            for part in parts:
                loss, gradient, own_paths = self.engine.loss_and_gradient(weights.detach(), part)
                if self.max_weight_gradient:
                    limit = self.max_weight_gradient * len(part.labels)
                    gradient = gradient.clamp(-limit, limit)
                weights.backward(gradient, retain_graph=True)
                losses.append(loss)
                paths += own_paths
            cost = self.complexity_share(batch) * posterior.complexity(weights)
            if cost.requires_grad:
                cost.backward()
        gradients = [
            torch.zeros_like(p) if p.grad is None else p.grad / self.samples
            for p in posterior.parameters()
            if p.requires_grad
        ]
        return (torch.stack(losses).sum() / self.samples, paths), gradients


class Update:
    """Refit the prior, draw, take the gradient, step."""

    def __init__(
        self, objective: Objective, optimizer: Optimizer, max_sigma_fall: float | None = None
    ) -> None:
        self._objective, self._optimizer, self._fall = objective, optimizer, max_sigma_fall
        self._whole_weight = objective.complexity_weight

    def begin(self, noise: Noise, rate_share: float, weight_share: float = 1.0) -> None:
        """Before an epoch, with its shares of the learning rate and of the complexity weight."""
        self._noise, self._rate_share = noise, rate_share
        weight = weight_share * self._whole_weight
        self._objective = replace(self._objective, complexity_weight=weight)
        if isinstance(self._optimizer, Ivon):
            self._optimizer.effective_size = self._objective.utterances / weight

    def __call__(self, batch: Batch) -> Seen:
        posterior = self._objective.posterior
        posterior.refit_prior()
        seen, gradients = self._objective.gradients(batch, self._noise)
        with posterior.sigma_falling_at_most(self._fall) if self._fall else nullcontext():
            self._optimizer.step(gradients, self._rate_share, len(batch.labels))
        posterior.constrain()
        return seen


class FusedUpdate(Update):
    """The same update, in which one pass over the weights steps and makes the next draw."""

    def __init__(self, objective: Objective, optimizer: Optimizer, step: "FusedStep") -> None:
        super().__init__(objective, optimizer)
        self._step = step

    def begin(self, noise: Noise, rate_share: float, weight_share: float = 1.0) -> None:
        super().begin(noise, rate_share, weight_share)
        self._step.begin(noise)

    def __call__(self, batch: Batch) -> Seen:
        examples, objective = len(batch.labels), self._objective
        limit = (objective.max_weight_gradient or np.inf) * examples
        pace = self._optimizer.next_pace(self._rate_share, examples)
        return self._step(batch, (objective.complexity_share(batch), limit, *pace))
