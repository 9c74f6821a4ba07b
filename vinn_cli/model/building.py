"""Builds the network, the prior and the posterior from the settings."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from vinn_cli.config.base import MOST_WEIGHTS, CustomConfig
from vinn_cli.config.posterior import DeltaConfig, GaussPosteriorConfig
from vinn_cli.config.prior import PreviousPriorConfig
from vinn_cli.config.settings import ModelSettings, Settings
from vinn_cli.config.targets import arguments_of, built, find
from vinn_cli.features.extractor import extractor_of
from vinn_cli.networks.layout import Layout
from vinn_cli.networks.network import Network
from vinn_cli.utils.errors import Infeasible, UserError, blaming, described
from vinn_cli.utils.random_state import seed_shared_generators
from vinn_cli.variational import Noise, Posterior, PostHocPosterior, Prior
from vinn_cli.variational.density import Density
from vinn_cli.variational.pairing import PRIORS, build_posterior
from vinn_cli.variational.post_hoc.laplace import LaplacePosterior
from vinn_cli.variational.post_hoc.swag import SwagPosterior
from vinn_cli.variational.post_hoc.temperature import TemperaturePosterior
from vinn_cli.variational.previous import PreviousPrior

# The posteriors that `build_posterior` does not know by their names.
_KINDS: dict[str, str | type[Posterior]] = {
    "ivon": "gauss",  # IVON differs in its optimiser
    "temperature": TemperaturePosterior,
    "laplace": LaplacePosterior,
    "swag": SwagPosterior,
}


def generator(
    settings: Settings, purpose: tuple[int, ...], device: torch.device
) -> torch.Generator:
    """Return a separate random stream for a purpose, such as one epoch.

    Each stream is derived from the seed, so a checkpoint needs no random state.
    """
    private, shared = _stream_seeds(settings.seed, purpose)
    if settings.customs:  # custom code, such as nn.Dropout, draws from the shared generators
        seed_shared_generators(shared)
    return torch.Generator(device).manual_seed(private)


def seed_as_when_built(seed: int) -> None:
    """Seed the shared generators as `untrained` does, so a network draws the same constants."""
    _, shared = _stream_seeds(seed, ())
    seed_shared_generators(shared)


def _stream_seeds(seed: int, purpose: tuple[int, ...]) -> list[int]:
    return [*map(int, np.random.SeedSequence(seed, spawn_key=purpose).generate_state(2))]


def network_of(settings: ModelSettings, outputs: int) -> Network:
    model = settings.model
    network = find(model.network).of(model, extractor_of(settings.features).width, outputs)
    if network.layout.size > MOST_WEIGHTS:
        typed = ", ".join(f"model.{key}={value}" for key, value in model.options().items())
        raise Infeasible(
            f"{typed} make {network.layout.size:,} weights; the limit is {MOST_WEIGHTS:,}"
        )
    return network


def untrained(settings: Settings, outputs: int) -> tuple[Network, Tensor]:
    """Return the network and its initial weights."""
    stream = generator(settings, (), torch.device("cpu"))
    network = network_of(settings, outputs)
    return network, network.initial_weights(settings.model, stream)


def posterior_of(settings: Settings, network: Network, weights: Tensor) -> Posterior:
    section, prior = settings.posterior, _prior_of(settings, len(weights))
    layout, options = network.layout, section.options()
    if isinstance(section, CustomConfig):
        kind = find(section.target)
        posterior = _custom_posterior(section, kind, weights, prior, layout)
    else:
        options.pop("sigma_lr_share", None)
        if isinstance(section, GaussPosteriorConfig):
            options["log_space"] = settings.optimizer.options().get("sigma_space") != "linear"
            options["max_fisher_gradient"] = settings.trainer.max_fisher_gradient
        kind = _KINDS.get(section.name, section.name)
        posterior = build_posterior(kind, weights, layout, prior, **options)
    if (held := network.held_at_zero()) is not None and held.any():
        posterior.prune(~held.to(weights.device))
    return posterior


def is_post_hoc(settings: Settings) -> bool:
    """Return whether the run's posterior starts from a finished point estimate."""
    section = settings.posterior
    kind = find(section.target) if isinstance(section, CustomConfig) else _KINDS.get(section.name)
    return isinstance(kind, type) and issubclass(kind, PostHocPosterior)


def for_self_check(settings: Settings) -> Settings:
    """Return the settings by which a kernel's update is checked, on a small network.

    A post-hoc posterior's updates are those of its point estimate.
    """
    if not is_post_hoc(settings):
        return settings
    return settings.model_copy(update={"posterior": DeltaConfig(name="delta")})


def _prior_of(settings: Settings, size: int) -> Prior:
    section = settings.prior
    if isinstance(section, PreviousPriorConfig):
        return PreviousPrior(size)
    if not isinstance(section, CustomConfig):
        return PRIORS[section.name](**section.options())
    return Density(built(section), section.target)


def _custom_posterior(
    section: CustomConfig, kind: Any, weights: Tensor, prior: Prior, layout: Layout
) -> Posterior:
    name = section.target
    if not (isinstance(kind, type) and issubclass(kind, Posterior)):
        raise UserError(f"{name} must be a subclass of vinn_cli.variational.Posterior")
    with blaming(f"{name}({', '.join(['weights', 'prior', *section.options()])})"):
        posterior = build_posterior(kind, weights, layout, prior, **arguments_of(section))
    posterior.eval()
    for method, arguments, shape in (
        ("draw", {"noise": Noise()}, weights.shape),
        ("expected_weights", {}, weights.shape),
        ("sigma", {}, weights.shape),
        ("complexity", {"drawn": weights}, ()),
    ):
        call = f"{name}.{method}({', '.join(arguments)})"
        with blaming(call):
            value = getattr(posterior, method)(*arguments.values())
        has_no_sigma = method == "sigma" and value is None
        if not (has_no_sigma or (isinstance(value, Tensor) and value.shape == shape)):
            raise UserError(
                f"{call} returned {described(value)}; expected a tensor of shape {list(shape)}"
            )
    return posterior
