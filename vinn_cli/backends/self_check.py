"""Checking each kernel against the reference implementation, so that edited equations are run."""

import itertools
import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from vinn_cli.backends.base import Batch, Differentiator, Pass
from vinn_cli.backends.reference.engine import ReferenceEngine
from vinn_cli.backends.reference.optimizers import Optimizer
from vinn_cli.backends.reference.update import Objective, Update, build_optimizer
from vinn_cli.config.settings import Settings
from vinn_cli.networks.network import Network
from vinn_cli.networks.sequence import SequenceNetwork
from vinn_cli.variational.base import Posterior
from vinn_cli.variational.noise import Noise

log = logging.getLogger(__name__)

UpdateMaker = Callable[[Objective, Optimizer], Update]

_NETWORK = SequenceNetwork("rnn", inputs=5, outputs=3, size=6, layers=1, bidirectional=False)
_RATES = {"lr": 0.01, "sigma_lr": 0.01, "curvature_rate": 0.1}
# A zero gradient from the data tests the complexity cost alone, and a large one tests the guards.
_GRADIENT_SCALES = (0, 1, 10, 100)


def agree(plain: Tensor, compiled: Tensor, within: float = 1e-3) -> bool:
    """Return whether two tensors agree up to rounding. A reference that overflowed passes."""
    error, size = (plain.double() - compiled.double()).norm(), plain.double().norm()
    return bool(error <= within * size + 1e-6 or not size.isfinite())


def warn_of_mismatch(work: str) -> None:
    log.warning(
        "the kernel for %s is set aside, because it differs from the reference implementation, "
        "which is slower; if you have edited its equations, this run does what you wrote",
        work,
    )


def matches_network(
    engine: Differentiator, network: Network, width: int, device: torch.device
) -> bool:
    """Return whether the engine gives the reference's loss and gradient, and warn if not."""
    random = np.random.default_rng(0)
    weights = torch.from_numpy(random.standard_normal(network.layout.size, np.float32))
    for block in network.layout.split(weights).values():
        block /= max(block.shape[-1], 16) ** 0.5
    # Unequal lengths, so that a mean over utterances, frames or labels differs from their sum.
    frames = next(count for count in itertools.count(5) if network.output_frames(count) >= 3)
    features = [random.standard_normal((count, width), np.float32) for count in (frames, 2, 3)]
    batch = Batch(features, [np.array([1, 1]), np.array([1]), np.array([1])])
    plain = ReferenceEngine(network).loss_and_gradient(weights, batch)
    loss, gradient, _ = engine.loss_and_gradient(weights.to(device), batch)
    is_same = agree(plain.loss, loss.cpu()) and agree(plain.gradient, gradient.cpu())
    if not is_same:
        warn_of_mismatch("the network")
    return is_same


class _ScriptedEngine:
    def __init__(self) -> None:
        self.gradient = self.last_draw = torch.zeros(0)

    def loss_and_gradient(self, weights: Tensor, batch: Batch) -> Pass:
        self.last_draw = weights.clone()
        return Pass(torch.zeros(()), self.gradient, [])


@dataclass(frozen=True)
class SelfCheck:
    """A run's update, applied to a few weights with scripted gradients."""

    settings: Settings
    posterior_of: Callable[[Settings, Network, Tensor], Posterior]

    def matches_equations(self, make_update: UpdateMaker, is_pruned: bool) -> bool:
        """Return whether an update matches the reference implementation.

        A kernel has its own copy of the gradients, so it does not follow an edited equation.
        """
        plain, other = (
            self.run(make, is_pruned, Noise(torch.Generator().manual_seed(0)))
            for make in (Update, make_update)
        )
        return all(map(agree, plain, other))

    def run(
        self,
        make_update: UpdateMaker,
        is_pruned: bool,
        noise: Noise,
        dtype: torch.dtype = torch.float32,
    ) -> list[Tensor]:
        """Return each update's sampled weights, optimiser moments and parameter changes."""
        settings = self.settings.model_copy(
            update={"optimizer": self.settings.optimizer.model_copy(update=_RATES)}
        )
        random, size, trainer = np.random.RandomState(0), _NETWORK.layout.size, settings.trainer
        rows = random.randn(1 + len(_GRADIENT_SCALES), size)
        weights, *gradients = torch.tensor(rows, dtype=dtype)
        posterior, engine = self.posterior_of(settings, _NETWORK, 0.1 * weights), _ScriptedEngine()
        parameters = list(posterior.parameters())
        for parameter in parameters:  # equal sigmas could leave a gradient of mere rounding
            parameter.data *= torch.tensor(1 + 0.1 * random.rand(len(parameter)), dtype=dtype)
        if is_pruned:
            posterior.prune(torch.arange(size) % 5 > 0)
        first = [parameter.detach().clone() for parameter in parameters]
        optimizer = build_optimizer(settings, posterior, _NETWORK.layout)
        guards = trainer.max_weight_gradient, trainer.max_sigma_fall
        objective = Objective(engine, posterior, 7, 0.05, trainer.samples, *guards)
        update, seen = make_update(objective, optimizer), []
        utterances = [np.zeros(0)] * (1 if posterior.needs_per_example_gradients else 3)
        update.begin(noise, rate_share=0.8)
        for scale, gradient in zip(_GRADIENT_SCALES, gradients, strict=True):
            engine.gradient = scale * gradient
            update(Batch(utterances, utterances))
            seen.append(engine.last_draw)
            seen += [moment.clone() for moments in optimizer.moments for moment in moments]
            seen += [p.detach() - start for p, start in zip(parameters, first, strict=True)]
        return [*seen, posterior.mean_weights().detach()]
