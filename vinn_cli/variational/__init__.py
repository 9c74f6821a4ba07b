"""Posteriors, priors and pruning for any `torch.nn.Module`. The names below are public."""

from vinn_cli.variational.module import Variational
from vinn_cli.variational.priors import GaussPrior, LaplacePrior, UniformPrior
from vinn_cli.variational.spike_slab import SpikeSlabPrior

__all__ = ["GaussPrior", "LaplacePrior", "SpikeSlabPrior", "UniformPrior", "Variational"]
