"""One update of the posterior, towards the least description length L = L^E + L^C."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from vinn_cli import config
from vinn_cli.kernels.selection import KernelChoice
from vinn_cli.layout import Layout
from vinn_cli.networks.engine import Batch, Differentiator
from vinn_cli.training.optimizers import Adam, Ivon, Optimizer, Sgd
from vinn_cli.training.own_optimizer import OwnOptimizer
from vinn_cli.variational.base import Posterior
from vinn_cli.variational.noise import Noise

if TYPE_CHECKING:
    from vinn_cli.kernels.fused_step import CompiledStep

# A batch's L^E, and each frame's likeliest class. On a GPU they stay there.
BatchOutput = tuple[Tensor | float, Sequence[Tensor | np.ndarray]]


@dataclass(frozen=True)
class Objective:
    engine: Differentiator
    posterior: Posterior
    utterances: int  # N, the size of the training set
    complexity_weight: float
    samples: int = 1
    max_weight_gradient: float | None = None  # for each utterance

    def complexity_share(self, batch: Batch) -> float:
        return self.complexity_weight * len(batch.labels) / self.utterances

    @torch.enable_grad()
    def gradients(self, batch: Batch, noise: Noise) -> tuple[BatchOutput, list[Tensor]]:
        """Of the batch's L^E, plus B/N of the weighted L^C."""
        posterior, losses = self.posterior, []
        parts = batch.one_by_one() if posterior.takes_one_example else [batch]
        posterior.zero_grad()
        for _ in range(self.samples):
            weights = posterior.drawn_weights(noise)
            paths: list[Tensor | np.ndarray] = []
            for part in parts:
                loss, gradient, part_paths = self.engine.loss_and_gradient(weights.detach(), part)
                if self.max_weight_gradient:
                    limit = self.max_weight_gradient * len(part.labels)
                    gradient = gradient.clamp(-limit, limit)
                weights.backward(gradient, retain_graph=True)
                losses.append(loss)
                paths += part_paths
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
        self._objective, self._optimizer, self._max_fall = objective, optimizer, max_sigma_fall
        self._whole_weight = objective.complexity_weight

    def begin(self, noise: Noise, rate_share: float, weight_share: float = 1.0) -> None:
        """Before an epoch, with its shares of the learning rate and of the complexity weight."""
        self._noise, self._rate_share = noise, rate_share
        weight = weight_share * self._whole_weight
        self._objective = replace(self._objective, complexity_weight=weight)
        self._optimizer.effective_size = self._objective.utterances / weight if weight else np.inf

    def __call__(self, batch: Batch) -> BatchOutput:
        posterior = self._objective.posterior
        posterior.refit_prior()
        output, gradients = self._objective.gradients(batch, self._noise)
        with posterior.sigma_falling_at_most(self._max_fall) if self._max_fall else nullcontext():
            self._optimizer.step(gradients, self._rate_share, len(batch.labels))
        posterior.constrain()
        return output


class FusedUpdate(Update):
    """The same update, in which one pass over the weights steps and makes the next draw."""

    def __init__(self, objective: Objective, optimizer: Optimizer, step: "CompiledStep") -> None:
        super().__init__(objective, optimizer)
        self._step = step

    def begin(self, noise: Noise, rate_share: float, weight_share: float = 1.0) -> None:
        super().begin(noise, rate_share, weight_share)
        self._step.begin(noise)

    def __call__(self, batch: Batch) -> BatchOutput:
        examples, objective = len(batch.labels), self._objective
        return self._step(
            batch,
            complexity_share=objective.complexity_share(batch),
            max_weight_gradient=(objective.max_weight_gradient or np.inf) * examples,
            max_norm=(self._optimizer.max_norm or np.inf) * examples,
            **self._optimizer.next_sizes(self._rate_share, examples)._asdict(),
        )


def build_optimizer(settings: config.Settings, posterior: Posterior, layout: Layout) -> Optimizer:
    section, max_norm = settings.optimizer, settings.trainer.max_gradient_norm
    if isinstance(section, config.Ivon):
        return Ivon(posterior, section, max_norm, settings.posterior.options()["init_sigma"])
    parameters = [parameter for parameter in posterior.parameters() if parameter.requires_grad]
    spikes = settings.posterior
    sigma_share = spikes.sigma_lr_share if isinstance(spikes, config.SpikeSlabPosterior) else 1
    if isinstance(section, config.Custom):
        return OwnOptimizer(parameters, section, max_norm, layout, sigma_share)
    section = section.model_copy(update={"sigma_lr": sigma_share * section.sigma_lr})
    return (Sgd if isinstance(section, config.Sgd) else Adam)(parameters, section, max_norm)


def build_update(
    objective: Objective, optimizer: Optimizer, trainer: config.Trainer, kernels: KernelChoice
) -> Update:
    engine, posterior, max_fall = objective.engine, objective.posterior, trainer.max_sigma_fall
    # The kernel serves an update that runs the network once.
    if trainer.samples == 1 and (trainer.batch_size == 1 or not posterior.takes_one_example):
        step = kernels.fused_step(engine, posterior, optimizer, max_fall)
        if step:
            return FusedUpdate(objective, optimizer, step)
    return Update(objective, optimizer, max_fall)
