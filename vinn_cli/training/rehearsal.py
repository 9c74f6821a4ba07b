"""A run's update, rehearsed on a few weights and with scripted gradients."""

import numpy as np
import torch
from torch import Tensor

from vinn_cli.config import Settings
from vinn_cli.kernels.selection import KernelChoice, agree
from vinn_cli.networks.engine import Batch, Pass
from vinn_cli.networks.sequence import SequenceNetwork
from vinn_cli.recognition.building import posterior_of
from vinn_cli.training.update import Objective, build_optimizer, build_update
from vinn_cli.variational.noise import Noise

_NETWORK = SequenceNetwork("rnn", inputs=5, outputs=3, size=6, layers=1, bidirectional=False)
_RATES = {"lr": 0.01, "sigma_lr": 0.01, "curvature_rate": 0.1}
# With no gradient from the data the costs show alone, and a large one meets the guards.
_GRADIENT_SCALES = (0, 1, 10, 100)


class _ScriptedEngine:
    def __init__(self) -> None:
        self.gradient = self.last_draw = torch.zeros(0)

    def loss_and_gradient(self, weights: Tensor, batch: Batch) -> Pass:
        self.last_draw = weights.clone()
        return Pass(torch.zeros(()), self.gradient, [])


def kernel_follows_equations(settings: Settings, is_pruned: bool) -> bool:
    """The kernel restates the gradients, so it knows nothing of an equation that was edited."""
    plain, fused = (
        rehearse(
            settings, is_pruned, KernelChoice(compiled), Noise(torch.Generator().manual_seed(0))
        )
        for compiled in (False, True)
    )
    return all(map(agree, plain, fused))


def rehearse(
    settings: Settings,
    is_pruned: bool,
    kernels: KernelChoice,
    noise: Noise,
    dtype: torch.dtype = torch.float32,
) -> list[Tensor]:
    """After each update: its draw, the optimiser's moments, and each parameter's movement."""
    settings = settings.model_copy(
        update={"optimizer": settings.optimizer.model_copy(update=_RATES)}
    )
    random, size, trainer = np.random.RandomState(0), _NETWORK.layout.size, settings.trainer
    weights, *gradients = torch.tensor(random.randn(1 + len(_GRADIENT_SCALES), size), dtype=dtype)
    posterior, engine = posterior_of(settings, _NETWORK, 0.1 * weights), _ScriptedEngine()
    for parameter in posterior.parameters():  # equal sigmas could leave a gradient of mere rounding
        parameter.data *= torch.tensor(1 + 0.1 * random.rand(len(parameter)), dtype=dtype)
    if is_pruned:
        posterior.prune(torch.arange(size) % 5 > 0)
    first = [parameter.detach().clone() for parameter in posterior.parameters()]
    optimizer = build_optimizer(settings, posterior, _NETWORK.layout)
    objective = Objective(engine, posterior, 7, 0.05, trainer.samples, trainer.max_weight_gradient)
    update, seen = build_update(objective, optimizer, trainer, kernels), []
    utterances = [np.zeros(0)] * (1 if posterior.takes_one_example else 3)
    update.begin(noise, rate_share=0.8)
    for scale, gradient in zip(_GRADIENT_SCALES, gradients, strict=True):
        engine.gradient = scale * gradient
        update(Batch(utterances, utterances))
        seen += [engine.last_draw, *(m.clone() for moments in optimizer.moments for m in moments)]
        seen += [p.detach() - start for p, start in zip(posterior.parameters(), first, strict=True)]
    return [*seen, posterior.mean_weights().detach()]
