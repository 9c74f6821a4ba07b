"""Builds a posterior by name, after checking that it can be paired with its prior."""

import inspect
import math
from functools import partial
from typing import Any

from torch import Tensor

from vinn_cli.config.compatibility import check_pairing
from vinn_cli.networks.layout import Layout
from vinn_cli.variational.base import Posterior
from vinn_cli.variational.dropout import DropoutPosterior
from vinn_cli.variational.partial import PartialPosterior
from vinn_cli.variational.post_hoc.base import PostHocPosterior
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
    kind: str | type[Posterior], weights: Tensor, layout: Layout, prior: Prior, /, **options: Any
) -> Posterior:
    """Build a posterior. The option `blocks` limits it to some blocks, or is the class's own."""
    if isinstance(kind, type) and "blocks" in inspect.signature(kind).parameters:
        return _over_all_blocks(kind, prior, options, weights, layout)
    if (blocks := options.pop("blocks", None)) is None:
        return _over_all_blocks(kind, prior, options, weights, layout)
    if isinstance(kind, type) and issubclass(kind, PostHocPosterior):
        raise ValueError("a post-hoc posterior can be limited only by its own `blocks` argument")
    build_inner = partial(_over_all_blocks, kind, prior, options)
    return PartialPosterior.over(layout, weights, blocks, build_inner)


def _over_all_blocks(
    kind: str | type[Posterior],
    prior: Prior,
    options: dict[str, Any],
    weights: Tensor,
    layout: Layout,
) -> Posterior:
    prior_name = next((name for name, family in PRIORS.items() if isinstance(prior, family)), None)
    adapts = getattr(prior, "adapts_mean", False) or getattr(prior, "adapts_width", False)
    check_pairing(kind, prior_name, adapts)
    shapes = list(layout.shapes.values())
    if isinstance(prior, SpikeSlabPrior):
        return SpikeSlabPosterior.over(layout, weights, prior, shapes, **options)
    if prior.scope == "layer":
        prior = PerBlock(prior, [math.prod(shape) for shape in shapes])
    match kind:
        case "delta":
            return DeltaPosterior.over(layout, weights, prior, **options)
        case "gauss":
            return GaussPosterior.over(layout, weights, prior, **options)
        case "dropout":
            return DropoutPosterior.over(layout, weights, prior, shapes, **options)
        case "ivon":
            raise ValueError("'ivon' is 'gauss' under an optimiser of its own: use `vinn train`")
    if isinstance(kind, type) and issubclass(kind, Posterior):
        return kind.over(layout, weights, prior, **options)
    raise ValueError(
        "posterior must be 'delta', 'gauss', 'dropout', 'spike_slab' or a subclass of Posterior, "
        f"not {kind!r}"
    )
