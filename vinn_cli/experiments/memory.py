"""The memory that a run will need, against what it can have."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from vinn_cli.config import Settings, settled
from vinn_cli.errors import Infeasible
from vinn_cli.networks.engine import Network
from vinn_cli.networks.mdlstm import REVERSED_AXES, MdlstmNetwork
from vinn_cli.networks.sequence import SequenceNetwork
from vinn_cli.recognition.building import twins_of

# Saving a checkpoint holds each array of the state in several copies at once.
_COPIES_OF_THE_STATE, _WORKING_VECTORS = 4, 4
_FLOATS_A_CELL = 12  # its gates, its state and its output, and their gradients
_OWN_GROUPS, _ALL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def check_memory(
    settings: Settings, network: Network, width: int, lengths: Sequence[int] = ()
) -> None:
    """`lengths` are the training utterances', in frames. A user's network counts by weights."""
    batch = sorted(lengths)[-settled(settings.trainer.batch_size) :]
    for_weights = 4 * network.layout.size * _vectors(settings)
    for_batch = 4 * sum(batch) * _floats_a_frame(network, width)
    if twins_of(settings.trainer, torch.device("cpu")).rounds(network):
        for_batch *= 2  # scoring stays in float32, with buffers of its own
    needed, (free, limit) = for_weights + for_batch, min(_limits())
    if needed > free:
        cause = f"{network.layout.size:,} weights: lower the network's size or the features' width"
        if for_batch > for_weights:
            cause = f"batches of {sum(batch):,} frames: lower trainer.batch_size, or cut utterances"
        raise Infeasible(
            f"this run needs about {needed / 1e9:.1f} GB of memory, and {limit} leaves "
            f"{max(0, free) / 1e9:.1f} GB. Most is for {cause}"
        )


def _vectors(settings: Settings) -> int:
    """As long as the weights."""
    posterior = settings.posterior
    learned = (
        2 if posterior.name in ("gauss", "ivon") and not posterior.options().get("sigma") else 1
    )
    moments = 2 if settings.optimizer.name == "adam" else 1
    # Each parameter has its moments, and a copy from the best epoch.
    return _WORKING_VECTORS + _COPIES_OF_THE_STATE * learned * (2 + moments)


def _floats_a_frame(network: Network, width: int) -> float:
    floats = 2.0 * width
    if isinstance(network, SequenceNetwork):
        floats += _FLOATS_A_CELL * network.size * network.directions * network.layers
    if isinstance(network, MdlstmNetwork):
        share, height = 1.0, width
        for cells, (time, frequency) in zip(network.cells, network.windows, strict=True):
            share, height = share / time, -(-height // frequency)
            floats += _FLOATS_A_CELL * cells * len(REVERSED_AXES) * height * share
    return floats


def _limits() -> list[tuple[int, str]]:
    """The bytes that each leaves to this process."""
    held = psutil.Process().memory_info()
    limits = [(psutil.virtual_memory().total - held.rss, "this machine")]
    if sys.platform == "linux":
        for kind, used in ((psutil.RLIMIT_AS, held.vms), (psutil.RLIMIT_DATA, held.data)):
            if (cap := psutil.Process().rlimit(kind)[0]) > 0:
                limits.append((cap - used, "the cap on this process"))
        for file in _container_limits():
            with suppress(OSError, ValueError):  # there is none, or it says "max"
                limits.append((int(file.read_text()) - held.rss, "the cap on this job"))
    return limits


def _container_limits() -> list[Path]:
    """Of this process's control group, as Docker and Slurm set them, and of those above it."""
    files = []
    with suppress(OSError):
        for line in _OWN_GROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            group = Path(path.lstrip("/"))
            for place in (group, *group.parents):
                if not controllers:  # version 2
                    files.append(_ALL_GROUPS / place / "memory.max")
                elif "memory" in controllers.split(","):
                    files.append(_ALL_GROUPS / controllers / place / "memory.limit_in_bytes")
    return files
