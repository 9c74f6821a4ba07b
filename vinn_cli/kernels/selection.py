"""The one place that chooses between plain code and its compiled twin.

Twins are imported only once chosen, so a plain run loads no compiler.
"""

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch

from vinn_cli.networks.engine import Engine, Network, PlainEngine
from vinn_cli.networks.mdlstm import MdlstmNetwork
from vinn_cli.networks.sequence import SequenceNetwork
from vinn_cli.variational.noise import Noise
from vinn_cli.variational.posteriors import Posterior

if TYPE_CHECKING:
    from vinn_cli.kernels.fused_step import FusedStep, Stepper

# On wider layers, or with more utterances to share a product, torch's own matrix products win.
_ALWAYS_COMPILED_SIZE, _WIDEST_COMPILED_SIZE, _SMALL_BATCH = 160, 300, 8


@dataclass(frozen=True)
class Twins:
    compiled: bool  # wanted, and on a CPU
    threads: int = 1
    batch_size: int = 1

    def serves(self, network: Network) -> bool:
        """Whether the network has a kernel, and the kernel is the faster."""
        widest = _WIDEST_COMPILED_SIZE if self.batch_size <= _SMALL_BATCH else _ALWAYS_COMPILED_SIZE
        return self.compiled and (
            isinstance(network, MdlstmNetwork)
            or (isinstance(network, SequenceNetwork) and network.size <= widest)
        )

    def engine(self, network: Network, width: int) -> Engine:
        if isinstance(network, MdlstmNetwork | SequenceNetwork) and self.serves(network):
            from vinn_cli.kernels.engine import CompiledEngine

            return CompiledEngine(network, width, self.threads)
        return PlainEngine(network)

    def noise(self, generator: torch.Generator) -> Noise:
        if not self.compiled:
            return Noise(generator)
        from vinn_cli.kernels.noise import CompiledNoise

        return CompiledNoise(generator)

    def fused_step(
        self,
        engine: Engine,
        posterior: Posterior,
        optimizer: "Stepper",
        max_sigma_fall: float | None,
        passes: int,
    ) -> "FusedStep | None":
        """`passes` is how often an update runs the network."""
        if not self.compiled or passes > 1:
            return None
        from vinn_cli.kernels.engine import CompiledEngine
        from vinn_cli.kernels.fused_step import FusedStep, has_kernel

        if not has_kernel(posterior):
            return None
        # Helpers that wait in a loop would take the cores from torch's own threads.
        threads = self.threads if isinstance(engine, CompiledEngine) else 1
        return FusedStep(engine, posterior, optimizer, max_sigma_fall, threads)


def seconds_compiling() -> float:
    """So far in this process, loading from the cache included."""
    compiler = sys.modules.get("vinn_cli.kernels.compiler")
    return compiler.Kernel.seconds_spent if compiler else 0.0
