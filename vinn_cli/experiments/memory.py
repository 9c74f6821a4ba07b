"""The memory that a run will need, against what it can have."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from vinn_cli.backends.cpu.backend import CpuBackend
from vinn_cli.config import Settings, as_number
from vinn_cli.errors import Infeasible
from vinn_cli.networks.network import Network

# Saving a checkpoint holds each array of the state in several copies at once.
_COPIES_OF_THE_STATE, _WORKING_VECTORS = 4, 4
_OWN_GROUPS, _ALL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def check_memory(
    settings: Settings, network: Network, width: int, lengths: Sequence[int] = ()
) -> None:
    """`lengths` are the training utterances', in frames. A user's network counts by weights."""
    batch = sorted(lengths)[-as_number(settings.trainer.batch_size) :]
    for_weights = 4 * network.layout.size * _vectors(settings)
    for_batch = 4 * sum(batch) * (2 * width + network.floats_a_frame(width))
    if settings.trainer.kernels == "compiled" and CpuBackend(settings.trainer).rounds(network):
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
    moments = 1 if settings.optimizer.name in ("sgd", "ivon") else 2
    # Each parameter has its moments, and a copy from the best epoch.
    return _WORKING_VECTORS + _COPIES_OF_THE_STATE * learned * (2 + moments)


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
