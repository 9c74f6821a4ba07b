"""Estimates the memory that a run needs, and checks it against what is available."""

import functools
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from vinn_cli.backends.cpu.backend import CpuBackend
from vinn_cli.config.base import as_number
from vinn_cli.config.posterior import SwagConfig
from vinn_cli.config.settings import Settings
from vinn_cli.networks.network import Network
from vinn_cli.utils.devices import gpu_budget, gpu_or_cpu
from vinn_cli.utils.errors import Infeasible
from vinn_cli.utils.memory_budget import Budget

# Saving a checkpoint holds each array of the state in several copies at once.
_COPIES_OF_THE_STATE, _WORKING_VECTORS = 4, 4
# A run's graphs pad their batches, and those of the smaller shapes keep memory of their own.
_BATCHES_IN_GRAPHS = 5
_OVERHEAD_BYTES = 128e6  # library workspaces on the GPU, and cached features on the host
_OWN_GROUPS, _ALL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


class _Need(NamedTuple):
    """An estimate of memory, in bytes. For a custom network, it leaves out the activations."""

    for_weights: float
    for_batch: float
    weights: int
    frames: int  # of the largest batch

    def check(self, free: float, limit: str) -> None:
        if (needed := self.for_weights + self.for_batch) <= free:
            return
        cause = f"{self.weights:,} weights: lower the network's size or the features' width"
        if self.for_batch > self.for_weights:
            cause = (
                f"batches of {self.frames:,} frames: lower trainer.batch_size, or cut utterances"
            )
        raise Infeasible(
            f"this run needs about {needed / 1e9:.1f} GB of memory, and {limit} leaves "
            f"{max(0, free) / 1e9:.1f} GB. Most is for {cause}"
        )


def check_memory(settings: Settings, network: Network, width: int) -> None:
    """Refuse a run whose weights alone cannot fit. This needs no corpus."""
    _need(settings, network, width, lengths=()).check(*min(_limits()))


@contextmanager
def room_for(
    settings: Settings, network: Network, width: int, lengths: Sequence[int]
) -> Iterator[None]:
    """Refuse a run that cannot fit, and make a GPU run wait until other jobs leave it room.

    `lengths` holds the number of frames in each training utterance.
    """
    need = _need(settings, network, width, lengths)
    need.check(*min(_limits()))
    if not settings.trainer.device.startswith("cuda"):
        yield
        return
    gpu = gpu_budget(gpu_or_cpu(settings.trainer.device))
    need.check(gpu.total, "the GPU")
    on_gpu = need.for_weights + _BATCHES_IN_GRAPHS * need.for_batch + _OVERHEAD_BYTES
    with gpu.reserved(on_gpu), _host_budget().reserved(need.for_weights + _OVERHEAD_BYTES):
        yield


def _need(settings: Settings, network: Network, width: int, lengths: Sequence[int]) -> _Need:
    trainer = settings.trainer
    frames = sum(sorted(lengths)[-as_number(trainer.batch_size) :])
    for_batch = 4 * frames * (2 * width + network.floats_per_frame(width))
    may_round = trainer.kernels == "compiled" and not trainer.device.startswith("cuda")
    if may_round and CpuBackend(trainer).rounds(network):
        for_batch *= 2  # scoring stays in float32, with buffers of its own
    weights = network.layout.size
    return _Need(4 * weights * _vectors(settings), for_batch, weights, frames)


@functools.cache
def _host_budget() -> Budget:
    return Budget(min(psutil.virtual_memory().available, min(_limits())[0]))


def _vectors(settings: Settings) -> int:
    """Return how many vectors of the weights' length training holds at its peak."""
    posterior = settings.posterior
    learns_sigma = posterior.name in ("gauss", "ivon") and not posterior.options().get("sigma")
    learned = 2 if learns_sigma else 1
    moments = 1 if settings.optimizer.name in ("sgd", "ivon") else 2
    # Each parameter has its moments, and a copy from the best epoch.
    state = learned * (2 + moments)
    if isinstance(posterior, SwagConfig):
        state += 2 + min(posterior.rank, posterior.epochs)
    return _WORKING_VECTORS + _COPIES_OF_THE_STATE * state


def _limits() -> list[tuple[int, str]]:
    """Return the bytes that each memory limit leaves to this process, with the limit's name."""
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
    """Return the limit files of this process's cgroup and its parents, as under Docker or Slurm."""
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
