"""The GPU's back end. This module imports Triton, so only a run on a GPU imports it."""

import logging
import warnings

import torch

from vinn_cli.backends.base import Engine
from vinn_cli.backends.cuda.engine import CudaEngine
from vinn_cli.backends.cuda.graphs import warn_of_eager_updates
from vinn_cli.backends.cuda.mdlstm import PaddedMdlstm, why_too_large
from vinn_cli.backends.cuda.sequence import PaddedSequence
from vinn_cli.backends.cuda.update import GraphUpdate
from vinn_cli.backends.reference.backend import ReferenceBackend
from vinn_cli.backends.reference.optimizers import Optimizer
from vinn_cli.backends.reference.update import Objective, Update
from vinn_cli.backends.self_check import matches_network
from vinn_cli.config.base import Precision
from vinn_cli.networks.mdlstm import MdlstmNetwork
from vinn_cli.networks.network import Network
from vinn_cli.networks.sequence import SequenceNetwork
from vinn_cli.utils.errors import first_line

log = logging.getLogger(__name__)

# torch warns of these, which are done here on purpose.
_EXPECTED_WARNINGS = (
    ".*does not have a deterministic implementation",
    "Deterministic behavior was enabled",
    "This instance was constructed with capturable=True",
)


class CudaBackend(ReferenceBackend):
    def __init__(self, device: torch.device, threads: int = 1) -> None:
        super().__init__(device, threads)
        torch.cuda.set_device(device)  # Triton launches on the current one
        # Otherwise sums over groups, as in spike and slab, would be added in a varying order.
        torch.set_deterministic_debug_mode("warn")
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
        for message in _EXPECTED_WARNINGS:
            warnings.filterwarnings("ignore", message)

    def engine(self, network: Network, width: int, precision: Precision = "float32") -> Engine:
        checked = None
        if isinstance(network, MdlstmNetwork | SequenceNetwork):
            checked = _checked_engine(network, width, self.device)
        return checked or super().engine(network, width)

    def update(self, objective: Objective, optimizer: Optimizer) -> Update:
        if not isinstance(engine := objective.engine, CudaEngine):
            warn_of_eager_updates(
                "its network runs as the reference implementation, which needs lengths on the host"
            )
        elif obstacle := optimizer.make_capturable():
            warn_of_eager_updates(obstacle)
        else:
            return GraphUpdate(objective, optimizer, engine)
        return super().update(objective, optimizer)


def _checked_engine(
    network: MdlstmNetwork | SequenceNetwork, width: int, device: torch.device
) -> CudaEngine | None:
    """Return the GPU's engine if it runs and matches the reference implementation, or else None.

    The check is not cached, so that each run's log says why it has no kernel.
    """
    if isinstance(network, SequenceNetwork):
        engine = CudaEngine(network, PaddedSequence(network), device)
    elif reason := why_too_large(network, width):
        log.warning(
            "the network runs as the reference implementation, which is far slower, as %s", reason
        )
        return None
    else:
        engine = CudaEngine(network, PaddedMdlstm(network, width, device), device)
    try:
        return engine if matches_network(engine, network, width, device) else None
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # Triton needs a C compiler, Python's headers and a recent GPU
        log.warning(
            "the network runs as the reference implementation, which is slower than "
            "trainer.device=cpu, as Triton cannot run its kernels here (%s)",
            first_line(error),
        )
        return None
