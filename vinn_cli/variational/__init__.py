"""Variational inference for any `torch.nn.Module`: posteriors, priors and pruning.

Training minimises L^E + beta L^C. The error loss L^E is the expected negative log likelihood under
the posterior Q. The complexity loss L^C is KL(Q || P), for the prior P. With beta = 1 the sum is
the negative ELBO, and a smaller beta tempers the KL term. docs/paper/method.md gives the equations.

The names in `__all__` are public.
"""

from vinn_cli.variational.base import Posterior
from vinn_cli.variational.fitting import FitData
from vinn_cli.variational.module import Variational
from vinn_cli.variational.noise import Noise
from vinn_cli.variational.post_hoc.base import PostHocPosterior
from vinn_cli.variational.priors import GaussPrior, LaplacePrior, Prior, UniformPrior
from vinn_cli.variational.spike_slab import SpikeSlabPrior

__all__ = [
    "FitData",
    "GaussPrior",
    "LaplacePrior",
    "Noise",
    "PostHocPosterior",
    "Posterior",
    "Prior",
    "SpikeSlabPrior",
    "UniformPrior",
    "Variational",
]
