"""The one place that chooses between plain code and its compiled twin.

Each is imported only once chosen, so a plain run loads no compiler, and is tried against the
plain code first: whoever edits an equation must get what they wrote.
"""

import functools
import itertools
import logging
import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeGuard

import numpy as np
import torch
from torch import Tensor

from vinn_cli.config import Precision
from vinn_cli.networks.engine import Batch, Differentiator, Engine, PlainEngine
from vinn_cli.networks.mdlstm import MdlstmNetwork
from vinn_cli.networks.network import Network
from vinn_cli.networks.sequence import SequenceNetwork
from vinn_cli.variational.base import Posterior
from vinn_cli.variational.noise import Noise

if TYPE_CHECKING:
    from vinn_cli.kernels.fused_step import CompiledStep
    from vinn_cli.training.optimizers import Optimizer

log = logging.getLogger(__name__)

# On wider layers, or with more utterances to share a product, torch's own matrix products win.
_ALWAYS_COMPILED_SIZE, _WIDEST_COMPILED_SIZE, _SMALL_BATCH = 160, 300, 8
# The kernels pad an utterance to whole output frames, each of so many input frames at most.
_MOST_PADDING = 256


@dataclass(frozen=True)
class KernelChoice:
    compiled: bool  # wanted, and on a CPU
    threads: int = 1
    batch_size: int = 1
    wants_bfloat16: bool = False

    def serves(self, network: Network) -> bool:
        """Whether the network has a kernel, and the kernel is the faster."""
        widest = _WIDEST_COMPILED_SIZE if self.batch_size <= _SMALL_BATCH else _ALWAYS_COMPILED_SIZE
        if isinstance(network, MdlstmNetwork):
            return self.compiled and math.prod(time for time, _ in network.windows) <= _MOST_PADDING
        return self.compiled and isinstance(network, SequenceNetwork) and network.size <= widest

    def rounds(self, network: Network) -> TypeGuard[SequenceNetwork]:
        """Whether bfloat16 is wanted, and the faster here."""
        if self.wants_bfloat16 and isinstance(network, SequenceNetwork) and self.serves(network):
            from vinn_cli.kernels.compiler import has_fast_bfloat16

            return has_fast_bfloat16()
        return False

    def precision(self, network: Network, width: int) -> Precision:
        """That of a training step's products. Edited equations run in plain float32."""
        is_rounded = self.rounds(network) and _engines_agree(network, width)
        return "bfloat16" if is_rounded else "float32"

    def engine(self, network: Network, width: int, precision: Precision = "float32") -> Engine:
        if isinstance(network, MdlstmNetwork | SequenceNetwork) and self.serves(network):
            from vinn_cli.kernels.engine import CompiledEngine

            if _engines_agree(network, width):
                return CompiledEngine(network, width, self.threads, precision == "bfloat16")
        return PlainEngine(network)

    def noise(self, generator: torch.Generator) -> Noise:
        return _compiled_noise()(generator) if self.compiled else Noise(generator)

    def fused_step(
        self,
        engine: Differentiator,
        posterior: Posterior,
        optimizer: "Optimizer",
        max_sigma_fall: float | None,
    ) -> "CompiledStep | None":
        if not (self.compiled and optimizer.kind):
            return None
        from vinn_cli.kernels.fused_step import FusedStep
        from vinn_cli.kernels.spike_slab_step import SpikeSlabStep

        for kind in (FusedStep, SpikeSlabStep):
            if kind.serves(posterior):
                return kind(engine, posterior, optimizer, max_sigma_fall)
        return None


def encoder_twin(
    weights: Mapping[str, Tensor], heads: int, layers: int, plain: Callable[[Tensor], Tensor]
) -> Callable[[Tensor], Tensor] | None:
    """From log-mel frames to the last layer's, if a kernel gives what `plain` does, and faster."""
    from vinn_cli.kernels import encoder

    if not encoder.serves(weights, heads):
        return None
    twin = encoder.CompiledEncoder(weights, heads, layers)
    trial = torch.arange(16.0 * weights["conv1.weight"].shape[1]).sin().view(-1, 16)
    if agree(plain(trial), twin(trial), within=0.02):  # its own rounding is below 0.005
        return twin
    warn_of_kernel("the encoder")
    return None


def agree(plain: Tensor, compiled: Tensor, within: float = 1e-3) -> bool:
    """But for rounding. Plain values that have overflowed say nothing."""
    error, size = (plain - compiled).double().norm(), plain.double().norm()
    return bool(error <= within * size + 1e-6 or not size.isfinite())


def warn_of_kernel(work: str) -> None:
    log.warning(
        "the kernel for %s is set aside, because it differs from the plain equations, which are "
        "slower; if you have edited them, this run does what you wrote",
        work,
    )


@functools.cache
def _engines_agree(network: MdlstmNetwork | SequenceNetwork, width: int) -> bool:
    from vinn_cli.kernels.engine import CompiledEngine

    random = np.random.default_rng(0)
    weights = torch.from_numpy(random.standard_normal(network.layout.size, np.float32))
    for block in network.layout.split(weights).values():
        block /= max(block.shape[-1], 16) ** 0.5
    # Unequal lengths, so that a mean over utterances, frames or labels differs from their sum.
    frames = next(count for count in itertools.count(5) if network.output_frames(count) >= 3)
    features = [random.standard_normal((count, width), np.float32) for count in (frames, 2, 3)]
    batch = Batch(features, [np.array([1, 1]), np.array([1]), np.array([1])])
    plain = PlainEngine(network).loss_and_gradient(weights, batch)
    compiled = CompiledEngine(network, width).loss_and_gradient(weights, batch)
    is_same = agree(plain.loss, compiled.loss) and agree(plain.gradient, compiled.gradient)
    if not is_same:
        warn_of_kernel("the network")
    return is_same


@functools.cache
def _compiled_noise() -> type[Noise]:
    from vinn_cli.kernels.noise import CompiledNoise

    kinds = Noise, CompiledNoise
    plain, twin = (kind(torch.Generator().manual_seed(0)).normal(torch.zeros(99)) for kind in kinds)
    if agree(plain, twin):
        return CompiledNoise
    warn_of_kernel("the noise")
    return Noise


def seconds_compiling() -> float:
    """So far in this process, loading from the cache included."""
    compiler = sys.modules.get("vinn_cli.kernels.compiler")
    return compiler.Kernel.seconds_spent if compiler else 0.0
