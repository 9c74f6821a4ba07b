"""Posteriors, priors and pruning for any `torch.nn.Module`. The names below are public."""

from vinn_cli.variational.base import Posterior
from vinn_cli.variational.module import Variational
from vinn_cli.variational.noise import Noise
from vinn_cli.variational.priors import GaussPrior, LaplacePrior, Prior, UniformPrior
from vinn_cli.variational.spike_slab import SpikeSlabPrior

__all__ = [
    "GaussPrior",
    "LaplacePrior",
    "Noise",
    "Posterior",
    "Prior",
    "SpikeSlabPrior",
    "UniformPrior",
    "Variational",
]
