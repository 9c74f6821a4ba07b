"""Choosing a run's device and back end."""

import torch

from vinn_cli.backends.base import Backend
from vinn_cli.backends.cpu.backend import CpuBackend
from vinn_cli.backends.reference.backend import ReferenceBackend
from vinn_cli.backends.self_check import Rehearsal
from vinn_cli.config import Machine
from vinn_cli.cores import usable_threads
from vinn_cli.devices import card_or_cpu
from vinn_cli.networks.network import Network


def device_of(machine: Machine, network: Network) -> torch.device:
    """`auto` stays on the CPU wherever a kernel serves the network there."""
    stays = machine.device == "auto" and CpuBackend(machine).serves(network)
    return card_or_cpu("cpu" if stays else machine.device)


def choose_backend(
    machine: Machine, network: Network, rehearsal: Rehearsal | None = None
) -> Backend:
    """A model that will not be trained needs no rehearsal of its update."""
    device, threads = device_of(machine, network), usable_threads(machine.threads)
    if machine.kernels == "compiled" and device.type == "cpu":
        return CpuBackend(machine, rehearsal)
    return ReferenceBackend(device, threads)
