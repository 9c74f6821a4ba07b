"""A posterior with its prior, by name."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from vinn_cli.variational.posteriors import DeltaPosterior, GaussPosterior, Posterior
from vinn_cli.variational.priors import GaussPrior, LaplacePrior, Prior, UniformPrior
from vinn_cli.variational.spike_slab import SpikeSlabPosterior, SpikeSlabPrior

PRIORS: dict[str, Callable[..., Prior]] = {
    "uniform": UniformPrior,
    "gauss": GaussPrior,
    "laplace": LaplacePrior,
    "spike_slab": SpikeSlabPrior,
}


def build_posterior(
    name: str, weights: Tensor, shapes: Sequence[tuple[int, ...]], prior: Prior, **options: Any
) -> Posterior:
    if name not in ("delta", "gauss", "spike_slab"):
        raise ValueError(f"posterior must be 'delta', 'gauss' or 'spike_slab', not {name!r}")
    if name == "spike_slab" and isinstance(prior, SpikeSlabPrior):
        return SpikeSlabPosterior(weights, prior, shapes, **options)
    if name == "spike_slab" or isinstance(prior, SpikeSlabPrior):
        raise ValueError(
            "the spike-and-slab posterior is defined through its prior, and no other posterior "
            "has a finite cost under a spike: use the two together"
        )
    return (DeltaPosterior if name == "delta" else GaussPosterior)(weights, prior, **options)
