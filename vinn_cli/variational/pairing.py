"""Builds a posterior by name, after checking that it can be paired with its prior."""

import math
from typing import Any

from torch import Tensor

from vinn_cli.config.compatibility import check_pairing
from vinn_cli.variational.base import Posterior
from vinn_cli.variational.dropout import DropoutPosterior
from vinn_cli.variational.groups import Shapes
from vinn_cli.variational.posteriors import DeltaPosterior, GaussPosterior
from vinn_cli.variational.priors import GaussPrior, LaplacePrior, PerBlock, Prior, UniformPrior
from vinn_cli.variational.spike_slab import SpikeSlabPosterior, SpikeSlabPrior

PRIORS: dict[str, type[Prior]] = {
    "uniform": UniformPrior,
    "gauss": GaussPrior,
    "laplace": LaplacePrior,
    "spike_slab": SpikeSlabPrior,
}


def build_posterior(
    kind: str | type[Posterior], weights: Tensor, shapes: Shapes, prior: Prior, /, **options: Any
) -> Posterior:
    prior_name = next((name for name, family in PRIORS.items() if isinstance(prior, family)), None)
    adapts = getattr(prior, "adapts_mean", False) or getattr(prior, "adapts_width", False)
    check_pairing(kind, prior_name, adapts)
    if isinstance(prior, SpikeSlabPrior):
        return SpikeSlabPosterior(weights, prior, shapes, **options)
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
