"""The reference back end, on any device. The others fall back on it where they lack a kernel."""

import torch

from vinn_cli.backends.base import Engine
from vinn_cli.backends.reference.engine import ReferenceEngine
from vinn_cli.backends.reference.optimizers import Optimizer
from vinn_cli.backends.reference.update import Objective, Update
from vinn_cli.config.base import Precision
from vinn_cli.networks.network import Network
from vinn_cli.variational.noise import Noise


class ReferenceBackend:
    def __init__(self, device: torch.device, threads: int = 1) -> None:
        self.device, self.threads = device, threads

    def engine(self, network: Network, width: int, precision: Precision = "float32") -> Engine:
        return ReferenceEngine(network)

    def update(self, objective: Objective, optimizer: Optimizer) -> Update:
        return Update(objective, optimizer)

    def noise(self, generator: torch.Generator) -> Noise:
        return Noise(generator)

    def training_precision(self, network: Network, width: int) -> Precision:
        return "float32"
