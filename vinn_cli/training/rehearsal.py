"""A run's update, rehearsed on a few weights by the plain code and by the kernel.

The kernel restates the gradients, so it knows nothing of an equation that someone has edited.
"""

import numpy as np
import torch
from torch import Tensor

from vinn_cli.config import Settings
from vinn_cli.kernels.selection import Twins, agree
from vinn_cli.networks.engine import Batch, Pass
from vinn_cli.networks.sequence import SequenceNetwork
from vinn_cli.recognition.building import posterior_of
from vinn_cli.training.optimizers import build_optimizer
from vinn_cli.training.update import Objective, build_update
from vinn_cli.variational.noise import Noise

_NETWORK = SequenceNetwork("rnn", inputs=5, outputs=3, size=6, layers=1, bidirectional=False)
_ONE_EXAMPLE = Batch([np.zeros(0)], [np.zeros(0)])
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
    settings = settings.model_copy(
        update={"optimizer": settings.optimizer.model_copy(update=_RATES)}
    )
    plain, fused = (_rehearse(settings, is_pruned, Twins(compiled)) for compiled in (False, True))
    return all(map(agree, plain, fused))


def _rehearse(settings: Settings, is_pruned: bool, twins: Twins) -> list[Tensor]:
    """After each update: its draw, the optimiser's moments, and each parameter's movement."""
    random, size = torch.Generator().manual_seed(0), _NETWORK.layout.size
    posterior = posterior_of(settings, _NETWORK, 0.1 * torch.randn(size, generator=random))
    for parameter in posterior.parameters():  # equal sigmas could leave a gradient of mere rounding
        parameter.data *= 1 + 0.1 * torch.rand(size, generator=random)
    if is_pruned:
        posterior.prune(torch.arange(size) % 5 > 0)
    first, engine = [p.detach().clone() for p in posterior.parameters()], _ScriptedEngine()
    limit, optimizer = settings.trainer.max_weight_gradient, build_optimizer(settings, posterior)
    objective = Objective(engine, posterior, 1, complexity_weight=0.02, max_weight_gradient=limit)
    update = build_update(objective, optimizer, settings.trainer, twins)
    gradients, seen = torch.randn(len(_GRADIENT_SCALES), size, generator=random), []
    update.begin(Noise(random), rate_share=1)
    for scale, gradient in zip(_GRADIENT_SCALES, gradients, strict=True):
        engine.gradient = scale * gradient
        update(_ONE_EXAMPLE)
        seen += [engine.last_draw, *(m.clone() for moments in optimizer.moments for m in moments)]
        seen += [p.detach() - start for p, start in zip(posterior.parameters(), first, strict=True)]
    return seen
