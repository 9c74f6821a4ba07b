"""A posterior with its prior, by name."""

import math
from collections.abc import Callable
from typing import Any

from torch import Tensor

from vinn_cli.variational.dropout import DropoutPosterior
from vinn_cli.variational.groups import Shapes
from vinn_cli.variational.posteriors import DeltaPosterior, GaussPosterior, Posterior
from vinn_cli.variational.priors import GaussPrior, LaplacePrior, PerBlock, Prior, UniformPrior
from vinn_cli.variational.spike_slab import SpikeSlabPosterior, SpikeSlabPrior

PRIORS: dict[str, Callable[..., Prior]] = {
    "uniform": UniformPrior,
    "gauss": GaussPrior,
    "laplace": LaplacePrior,
    "spike_slab": SpikeSlabPrior,
}


def build_posterior(
    kind: str | type[Posterior], weights: Tensor, shapes: Shapes, prior: Prior, /, **options: Any
) -> Posterior:
    if kind == "spike_slab" and isinstance(prior, SpikeSlabPrior):
        return SpikeSlabPosterior(weights, prior, shapes, **options)
    if kind == "spike_slab" or isinstance(prior, SpikeSlabPrior):
        raise ValueError(
            "the spike-and-slab posterior is defined through its prior, and no other posterior "
            "has a finite cost under a spike: use the two together"
        )
    adapts_laplace = isinstance(prior, LaplacePrior) and (prior.adapts_mean or prior.adapts_width)
    if kind == "dropout" and adapts_laplace:
        raise ValueError("a Laplace prior cannot adapt to dropout: give its mean and b")
    if prior.scope == "layer":
        prior = PerBlock(prior, [math.prod(shape) for shape in shapes])
    match kind:
        case "delta":
            return DeltaPosterior(weights, prior, **options)
        case "gauss":
            return GaussPosterior(weights, prior, **options)
        case "dropout":
            return DropoutPosterior(weights, prior, shapes, **options)
        case "ivon":
            raise ValueError("'ivon' is 'gauss' under an optimiser of its own: use `vinn train`")
    if isinstance(kind, type) and issubclass(kind, Posterior):
        return kind(weights, prior, **options)
    raise ValueError(
        "posterior must be 'delta', 'gauss', 'dropout', 'spike_slab' or a subclass of Posterior, "
        f"not {kind!r}"
    )
