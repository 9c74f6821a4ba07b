"""From settings to a network, a posterior and a device."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from vinn_cli import config
from vinn_cli.devices import card_or_cpu
from vinn_cli.errors import Infeasible, UserError, blaming, described
from vinn_cli.kernels.selection import Twins
from vinn_cli.networks.engine import Network
from vinn_cli.networks.mdlstm import MdlstmNetwork
from vinn_cli.networks.module import ModuleNetwork
from vinn_cli.networks.sequence import SequenceNetwork
from vinn_cli.randomness import seed_shared_generators
from vinn_cli.recognition.runtime import usable_threads
from vinn_cli.speech.features import feature_width
from vinn_cli.targets import arguments_of, find
from vinn_cli.variational import Noise, Posterior, Prior
from vinn_cli.variational.density import Density
from vinn_cli.variational.pairing import PRIORS, build_posterior
from vinn_cli.variational.previous import PreviousPrior


def generator(
    settings: config.Settings, purpose: tuple[int, ...], device: torch.device
) -> torch.Generator:
    """Each purpose, such as an epoch, has its own stream: no random state needs saving."""
    private, shared = np.random.SeedSequence(settings.seed, spawn_key=purpose).generate_state(2)
    if settings.customs:  # the user's code, such as nn.Dropout, draws from the shared generators
        seed_shared_generators(int(shared))
    return torch.Generator(device).manual_seed(int(private))


def network_of(settings: config.Settings, outputs: int) -> Network:
    model, inputs = settings.model, feature_width(settings.features)
    network: Network
    if isinstance(model, config.Custom):
        generator(settings, (), torch.device("cpu"))
        build, keys = find(model.target), arguments_of(model)
        with blaming(f"{model.target}({', '.join(['inputs', 'outputs', *keys])})"):
            module = build(inputs=inputs, outputs=outputs, **keys)
        if not isinstance(module, nn.Module):
            raise UserError(f"{model.target} gave a {described(module)}; expected an nn.Module")
        network = ModuleNetwork(module, model.target, inputs, outputs)
    elif isinstance(model, config.MdlstmModel):
        sizes = (model.cells, model.tanh_sizes, model.windows)
        network = MdlstmNetwork(outputs, *sizes, model.gradient_clip)
    else:
        shape = config.settled(model.size), config.settled(model.layers), model.bidirectional
        network = SequenceNetwork(model.name, inputs, outputs, *shape)
    if network.layout.size > config.MOST_WEIGHTS:
        typed = ", ".join(f"model.{key}={value}" for key, value in model.options().items())
        raise Infeasible(
            f"{typed} make {network.layout.size:,} weights; the limit is {config.MOST_WEIGHTS:,}"
        )
    return network


def first_weights(settings: config.Settings, network: Network) -> Tensor:
    if isinstance(network, ModuleNetwork):
        return network.flat.first_weights()
    stream = generator(settings, (), torch.device("cpu"))
    options = settings.model.options()
    weights = torch.randn(network.layout.size, generator=stream) * options["init_std"]
    if blank_bias := options.get("init_blank"):
        network.layout.split(weights)["output.bias"][0] += blank_bias
    return weights


def posterior_of(settings: config.Settings, network: Network, weights: Tensor) -> Posterior:
    section, prior = settings.posterior, _prior_of(settings, len(weights))
    shapes, options = list(network.layout.shapes.values()), section.options()
    if isinstance(section, config.Custom):
        kind = find(section.target)
        posterior = _users_posterior(section, kind, weights, prior, shapes)
    else:
        options.pop("sigma_lr_share", None)
        if isinstance(section, config.GaussPosterior):
            options["log_space"] = settings.optimizer.options()["sigma_space"] == "log"
            options["max_fisher_gradient"] = settings.trainer.max_fisher_gradient
        name = "gauss" if section.name == "ivon" else section.name  # IVON differs in its optimiser
        posterior = build_posterior(name, weights, shapes, prior, **options)
    if isinstance(network, ModuleNetwork) and (padding := network.flat.padding()).any():
        posterior.prune(~padding)
    return posterior


def _prior_of(settings: config.Settings, size: int) -> Prior:
    section = settings.prior
    if isinstance(section, config.PreviousPrior):
        return PreviousPrior(size)
    if not isinstance(section, config.Custom):
        return PRIORS[section.name](**section.options())
    build, keys = find(section.target), arguments_of(section)
    with blaming(f"{section.target}({', '.join(keys)})"):
        return Density(build(**keys), section.target)


def _users_posterior(
    section: config.Custom, kind: Any, weights: Tensor, prior: Prior, shapes: list[tuple[int, ...]]
) -> Posterior:
    name = section.target
    if not (isinstance(kind, type) and issubclass(kind, Posterior)):
        raise UserError(f"{name} must be a subclass of vinn_cli.variational.Posterior")
    with blaming(f"{name}({', '.join(['weights', 'prior', *section.options()])})"):
        posterior = build_posterior(kind, weights, shapes, prior, **arguments_of(section))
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


def device_of(trainer: config.Trainer, network: Network) -> torch.device:
    # Our networks are small, so wherever a kernel serves, a card would wait on launches.
    has_kernel = Twins(True, batch_size=config.settled(trainer.batch_size)).serves(network)
    return card_or_cpu("cpu" if trainer.device == "auto" and has_kernel else trainer.device)


def twins_of(trainer: config.Trainer, device: torch.device) -> Twins:
    return Twins(
        compiled=device.type == "cpu" and trainer.kernels == "compiled",
        threads=usable_threads(trainer.threads),
        batch_size=config.settled(trainer.batch_size),
        wants_bfloat16=trainer.precision == "bfloat16",
    )
