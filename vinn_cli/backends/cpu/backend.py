"""The back end that runs the CPU's kernels.

Each kernel is imported only once it is chosen, so a run without kernels loads no compiler.
"""

import functools
import math
import sys
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from vinn_cli.backends.base import Engine
from vinn_cli.backends.reference.backend import ReferenceBackend
from vinn_cli.backends.reference.optimizers import Optimizer
from vinn_cli.backends.reference.update import Objective, Update
from vinn_cli.backends.self_check import SelfCheck, agree, matches_network, warn_of_mismatch
from vinn_cli.config.base import Precision, as_number
from vinn_cli.config.trainer import Machine, TrainerConfig
from vinn_cli.networks.mdlstm import MdlstmNetwork
from vinn_cli.networks.network import Network
from vinn_cli.networks.sequence import SequenceNetwork
from vinn_cli.utils.cores import usable_threads
from vinn_cli.variational.noise import Noise

_CPU = torch.device("cpu")
# On wider layers, or with more utterances to share a product, torch's own matrix products win.
_ALWAYS_COMPILED_SIZE, _WIDEST_COMPILED_SIZE, _SMALL_BATCH = 160, 300, 8
# The kernels pad an utterance to whole output frames, each of so many input frames at most.
_MOST_PADDING = 256


class CpuBackend(ReferenceBackend):
    def __init__(self, machine: Machine, self_check: SelfCheck | None = None) -> None:
        """Without a `self_check` to verify it, the update uses no kernel."""
        super().__init__(_CPU, usable_threads(machine.threads))
        self._self_check, self._batch_size, self._wants_bfloat16 = self_check, 1, False
        if isinstance(machine, TrainerConfig):
            self._batch_size = as_number(machine.batch_size)
            self._wants_bfloat16 = machine.precision == "bfloat16"

    def serves(self, network: Network) -> bool:
        """Return whether the network has a kernel that is faster than the reference."""
        if isinstance(network, MdlstmNetwork):
            return math.prod(time for time, _ in network.windows) <= _MOST_PADDING
        is_small = self._batch_size <= _SMALL_BATCH
        widest = _WIDEST_COMPILED_SIZE if is_small else _ALWAYS_COMPILED_SIZE
        return isinstance(network, SequenceNetwork) and network.size <= widest

    def rounds(self, network: Network) -> bool:
        """Return whether bfloat16 was asked for, and is faster on this processor."""
        if self._wants_bfloat16 and isinstance(network, SequenceNetwork) and self.serves(network):
            from vinn_cli.backends.cpu.jit.compiler import has_fast_bfloat16

            return has_fast_bfloat16()
        return False

    def training_precision(self, network: Network, width: int) -> Precision:
        """Return bfloat16 only where the kernels run. Edited equations run in float32."""
        is_rounded = self.rounds(network) and _engines_agree(network, width)
        return "bfloat16" if is_rounded else "float32"

    def engine(self, network: Network, width: int, precision: Precision = "float32") -> Engine:
        if isinstance(network, MdlstmNetwork | SequenceNetwork) and self.serves(network):
            from vinn_cli.backends.cpu.engine import CompiledEngine

            if _engines_agree(network, width):
                return CompiledEngine(network, width, self.threads, precision == "bfloat16")
        return super().engine(network, width)

    def update(self, objective: Objective, optimizer: Optimizer) -> Update:
        from vinn_cli.backends.cpu.update import FusedUpdate

        if self._self_check and FusedUpdate.serves(objective, optimizer, self._batch_size):
            is_pruned = not objective.posterior.kept.all()
            if self._self_check.matches_equations(FusedUpdate, is_pruned):
                return FusedUpdate(objective, optimizer)
            warn_of_mismatch("the update")
        return super().update(objective, optimizer)

    def noise(self, generator: torch.Generator) -> Noise:
        return _compiled_noise()(generator)


def compiled_encoder(
    weights: Mapping[str, Tensor], heads: int, layers: int, plain: Callable[[Tensor], Tensor]
) -> Callable[[Tensor], Tensor] | None:
    """Return the compiled encoder if it matches `plain`, the reference, and is faster.

    Both map log-mel frames to the last layer's frames.
    """
    from vinn_cli.backends.cpu.kernels import encoder

    if not encoder.serves(weights, heads):
        return None
    compiled = encoder.CompiledEncoder(weights, heads, layers)
    trial = torch.arange(16.0 * weights["conv1.weight"].shape[1]).sin().view(-1, 16)
    if agree(plain(trial), compiled(trial), within=0.02):  # its own rounding is below 0.005
        return compiled
    warn_of_mismatch("the encoder")
    return None


@functools.cache
def _engines_agree(network: MdlstmNetwork | SequenceNetwork, width: int) -> bool:
    from vinn_cli.backends.cpu.engine import CompiledEngine

    return matches_network(CompiledEngine(network, width), network, width, _CPU)


@functools.cache
def _compiled_noise() -> type[Noise]:
    from vinn_cli.backends.cpu.kernels.noise import CompiledNoise

    kinds = Noise, CompiledNoise
    reference, compiled = (
        kind(torch.Generator().manual_seed(0)).normal(torch.zeros(99)) for kind in kinds
    )
    if agree(reference, compiled):
        return CompiledNoise
    warn_of_mismatch("the noise")
    return Noise


def seconds_compiling() -> float:
    """Return the seconds that this process has spent compiling kernels or loading cached ones."""
    compiler = sys.modules.get("vinn_cli.backends.cpu.jit.compiler")
    return compiler.Kernel.seconds_spent if compiler else 0.0
