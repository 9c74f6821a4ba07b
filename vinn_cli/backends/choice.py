"""Choosing a run's device and back end."""

import logging
from importlib.util import find_spec

import torch

from vinn_cli.backends.base import Backend
from vinn_cli.backends.cpu.backend import CpuBackend
from vinn_cli.backends.reference.backend import ReferenceBackend
from vinn_cli.backends.self_check import SelfCheck
from vinn_cli.config.trainer import Machine
from vinn_cli.networks.network import Network
from vinn_cli.utils.cores import usable_threads
from vinn_cli.utils.devices import gpu_or_cpu

log = logging.getLogger(__name__)


def device_of(machine: Machine, network: Network) -> torch.device:
    """Return the run's device. `auto` stays on the CPU if a CPU kernel serves the network."""
    stays = machine.device == "auto" and CpuBackend(machine).serves(network)
    return gpu_or_cpu("cpu" if stays else machine.device)


def choose_backend(
    machine: Machine, network: Network, self_check: SelfCheck | None = None
) -> Backend:
    """Return the back end for this machine and network.

    Args:
        machine: The device, the number of threads and the kind of kernels.
        network: The network that will be run.
        self_check: The check of a fused update. A model that will not be trained needs none.
    """
    device, threads = device_of(machine, network), usable_threads(machine.threads)
    if machine.kernels == "plain":
        return ReferenceBackend(device, threads)
    if machine.device.startswith("cuda"):
        return _cuda_backend(device, threads)
    # On a GPU, `auto` runs the reference implementation, as the GPU's kernels have yet to be timed.
    if device.type == "cuda":
        return ReferenceBackend(device, threads)
    return CpuBackend(machine, self_check)


def _cuda_backend(device: torch.device, threads: int) -> Backend:
    if not find_spec("triton"):  # torch installs it only on Linux
        log.warning(
            "Triton is not installed, so the GPU runs the reference implementation, which for "
            "small networks is slower than trainer.device=cpu"
        )
        return ReferenceBackend(device, threads)
    from vinn_cli.backends.cuda.backend import CudaBackend

    return CudaBackend(device, threads)
