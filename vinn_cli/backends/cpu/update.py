"""A compiled copy of the reference update. One pass steps the weights and samples the next."""

import math

from vinn_cli.backends.base import Batch
from vinn_cli.backends.cpu.fused_step import FusedStep
from vinn_cli.backends.cpu.spike_slab_step import SpikeSlabStep
from vinn_cli.backends.reference.optimizers import Optimizer
from vinn_cli.backends.reference.update import BatchOutput, Objective, StepNumbers, Update
from vinn_cli.variational.noise import Noise

_STEPS = FusedStep, SpikeSlabStep


class FusedUpdate(Update):
    @staticmethod
    def serves(objective: Objective, optimizer: Optimizer, batch_size: int) -> bool:
        """Return whether a kernel applies. It needs a built-in optimiser and one pass a step."""
        posterior = objective.posterior
        runs_once = objective.samples == 1 and (
            batch_size == 1 or not posterior.needs_per_example_gradients
        )
        return bool(optimizer.kind) and runs_once and any(k.serves(posterior) for k in _STEPS)

    def __init__(self, objective: Objective, optimizer: Optimizer) -> None:
        super().__init__(objective, optimizer)
        posterior = objective.posterior
        kind = next(kind for kind in _STEPS if kind.serves(posterior))
        self._compiled = kind(objective.engine, posterior, optimizer, objective.max_sigma_fall)

    def begin(self, noise: Noise, rate_share: float, weight_share: float = 1.0) -> None:
        super().begin(noise, rate_share, weight_share)
        self._compiled.begin(noise)

    def _step(self, batch: Batch, numbers: StepNumbers) -> BatchOutput:
        examples, sizes = len(batch.labels), numbers.sizes._asdict()
        del sizes["effective_size"]  # the kernel finds it from the share of L^C
        return self._compiled(
            batch,
            complexity_share=float(numbers.complexity_share),
            max_weight_gradient=(self._objective.max_weight_gradient or math.inf) * examples,
            max_norm=(self._optimizer.max_norm or math.inf) * examples,
            **sizes,
        )
