"""One update of the posterior, which lowers the description length L = L^E + L^C.

L is the negative ELBO. The error cost L^E is the expected CTC loss, and the complexity cost L^C is
the KL divergence from the posterior to the prior. A complexity weight below 1 tempers L^C.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vinn_cli.backends.base import Batch, Batches, Differentiator
from vinn_cli.backends.reference.custom_optimizer import CustomOptimizer
from vinn_cli.backends.reference.optimizers import Adam, Ivon, Number, Optimizer, Sgd, StepSizes
from vinn_cli.config.base import CustomConfig
from vinn_cli.config.optimizer import IvonConfig, SgdConfig
from vinn_cli.config.posterior import SpikeSlabPosteriorConfig
from vinn_cli.config.settings import Settings
from vinn_cli.networks.layout import Layout
from vinn_cli.utils.console import progress
from vinn_cli.utils.turns import give_way
from vinn_cli.variational.base import Posterior
from vinn_cli.variational.noise import Noise

# A batch's L^E, and each frame's likeliest class. On a GPU they stay there.
BatchOutput = tuple[Tensor | float, Sequence[Tensor | np.ndarray]]
# The same for a whole epoch, on the host.
EpochOutput = tuple[float, list[np.ndarray]]


class StepNumbers(NamedTuple):
    """The numbers that change between updates, through the schedule or the step count."""

    complexity_share: Number
    sizes: StepSizes


@dataclass(frozen=True)
class Objective:
    engine: Differentiator
    posterior: Posterior
    utterances: int  # N, the size of the training set
    complexity_weight: float
    samples: int = 1
    max_weight_gradient: float | None = None  # for each utterance
    max_sigma_fall: float | None = None  # the share of a sigma that one update may take

    def complexity_share(self, examples: int) -> float:
        """A batch of B examples carries B/N of the weighted L^C."""
        return self.complexity_weight * examples / self.utterances

    @torch.enable_grad()
    def gradients(
        self, batch: Batch, noise: Noise, complexity_share: Number
    ) -> tuple[BatchOutput, list[Tensor]]:
        """Return the batch's output, and the gradients of its L^E plus its share of L^C."""
        posterior, losses = self.posterior, []
        parts = batch.one_by_one() if posterior.needs_per_example_gradients else [batch]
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
            cost = complexity_share * posterior.complexity(weights)
            if cost.requires_grad:
                cost.backward()
        gradients = [
            torch.zeros_like(p) if p.grad is None else self._averaged(p.grad)
            for p in posterior.parameters()
            if p.requires_grad
        ]
        summed_loss = losses[0] if len(losses) == 1 else torch.stack(losses).sum()
        return (self._averaged(summed_loss), paths), gradients

    def _averaged(self, over_draws: Tensor) -> Tensor:
        """Average over the samples. On a GPU, even a division by one would launch a kernel."""
        return over_draws if self.samples == 1 else over_draws / self.samples


class Update:
    """An update refits the prior, samples weights, takes the gradient and steps the optimiser."""

    def __init__(self, objective: Objective, optimizer: Optimizer) -> None:
        self._objective, self._optimizer = objective, optimizer
        self._whole_weight = objective.complexity_weight

    def begin(self, noise: Noise, rate_share: float, weight_share: float = 1.0) -> None:
        """Start an epoch, with its shares of the learning rate and of the complexity weight."""
        self._noise, self._rate_share = noise, rate_share
        weight = weight_share * self._whole_weight
        self._objective = replace(self._objective, complexity_weight=weight)
        self._optimizer.effective_size = self._objective.utterances / weight if weight else np.inf

    def epoch(self, batches: Batches, keeps_paths: bool) -> EpochOutput:
        """Update on each batch in turn."""
        total: Tensor | float = 0.0
        paths: list[Tensor | np.ndarray] = []
        for members in progress(batches.members, batches.title):
            loss, batch_paths = self(batches.build(members))
            total += loss
            paths += batch_paths if keeps_paths else []
            give_way()
        # These are the epoch's first waits for the device.
        return float(total), [torch.as_tensor(path).cpu().numpy() for path in paths]

    def close(self) -> None:
        """Release whatever the update holds on the device, once training has ended."""

    def __call__(self, batch: Batch) -> BatchOutput:
        return self._step(batch, self._next_numbers(len(batch.labels)))

    def _next_numbers(self, examples: int) -> StepNumbers:
        sizes = self._optimizer.next_sizes(self._rate_share, examples)
        return StepNumbers(self._objective.complexity_share(examples), sizes)

    def _step(self, batch: Batch, numbers: StepNumbers) -> BatchOutput:
        posterior, max_fall = self._objective.posterior, self._objective.max_sigma_fall
        posterior.refit_prior()
        output, gradients = self._objective.gradients(batch, self._noise, numbers.complexity_share)
        with posterior.limiting_sigma_decrease(max_fall) if max_fall else nullcontext():
            self._optimizer.step(gradients, numbers.sizes, len(batch.labels))
        posterior.constrain()
        return output


def build_optimizer(settings: Settings, posterior: Posterior, layout: Layout) -> Optimizer:
    section, max_norm = settings.optimizer, settings.trainer.max_gradient_norm
    if isinstance(section, IvonConfig):
        return Ivon(posterior, section, max_norm, settings.posterior.options()["init_sigma"])
    parameters = [parameter for parameter in posterior.parameters() if parameter.requires_grad]
    spikes = settings.posterior
    sigma_share = spikes.sigma_lr_share if isinstance(spikes, SpikeSlabPosteriorConfig) else 1
    if isinstance(section, CustomConfig):
        return CustomOptimizer(parameters, section, max_norm, layout, sigma_share)
    section = section.model_copy(update={"sigma_lr": sigma_share * section.sigma_lr})
    return (Sgd if isinstance(section, SgdConfig) else Adam)(parameters, section, max_norm)
