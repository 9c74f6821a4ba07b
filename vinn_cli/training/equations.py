"""Detects edits to the equations that a run uses, so that edited code makes a new run.

Each trial computes one number from fixed input. It uses float64, so that all processors agree. The
number is compared with the one that the unedited package gave, which is in equations.json.
"""

import functools
import itertools
import json
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vinn_cli.backends.reference.update import Update
from vinn_cli.backends.self_check import SelfCheck
from vinn_cli.config.model import NetworkConfig
from vinn_cli.config.optimizer import AdamConfig, IvonConfig, SgdConfig
from vinn_cli.config.posterior import (
    DeltaConfig,
    DropoutConfig,
    GaussPosteriorConfig,
    IvonPosteriorConfig,
    PostHocConfig,
    SpikeSlabPosteriorConfig,
)
from vinn_cli.config.prior import (
    GaussPriorConfig,
    LaplacePriorConfig,
    PreviousPriorConfig,
    SpikeSlabPriorConfig,
    UniformConfig,
)
from vinn_cli.config.settings import Settings
from vinn_cli.config.targets import find
from vinn_cli.config.trainer import TrainerConfig
from vinn_cli.model.building import is_post_hoc, posterior_of
from vinn_cli.networks.ctc import ctc_loss
from vinn_cli.runs.identity import short_digest
from vinn_cli.training.schedule import Schedule
from vinn_cli.utils import source_edits
from vinn_cli.utils.errors import UserError
from vinn_cli.variational.noise import Noise

UNEDITED = Path(__file__).with_name("equations.json")
_TOLERANCE = 1e-5
# No trial reaches these files, so their digests are compared, in the runs that use them.
POST_HOC_FILES = tuple(
    f"variational/post_hoc/{name}.py"
    for name in ("base", "laplace", "search", "swag", "temperature")
)
BLOCKS_FILES = ("variational/partial.py",)

# The variants of each choice, which together reach all of its branches. The first of each group
# stands in for a custom class, whose source has a separate digest.
_GAUSS = GaussPosteriorConfig(name="gauss", sigma=None, init_sigma=0.07, estimator="reparam")
FORMS: dict[str, list[Any]] = {
    "posterior": [
        DeltaConfig(name="delta"),
        _GAUSS,
        _GAUSS.model_copy(update={"estimator": "fisher"}),
        _GAUSS.model_copy(update={"sigma": 0.07}),
        DropoutConfig(name="dropout", p=0.25),
        IvonPosteriorConfig(name="ivon", init_sigma=0.07),
        SpikeSlabPosteriorConfig(
            name="spike_slab", groups="rows", sigma_lr_share=0.5, init_sigma=None
        ),
    ],
    "prior": [
        UniformConfig(name="uniform"),
        GaussPriorConfig(name="gauss", mean=None, var=None, scope="global"),
        GaussPriorConfig(name="gauss", mean=None, var=None, scope="layer"),
        LaplacePriorConfig(name="laplace", mean=None, b=None, scope="global"),
        LaplacePriorConfig(name="laplace", mean=0, b=0.125, scope="global"),
        PreviousPriorConfig(name="previous"),
        SpikeSlabPriorConfig(name="spike_slab", f=0.25, l=3),
    ],
    "optimizer": [
        SgdConfig(name="sgd", lr=0.01, sigma_lr=0.01, sigma_space="linear", momentum=0.9),
        AdamConfig(name="adam", lr=0.01, sigma_lr=0.01, sigma_space="log"),
        IvonConfig(name="ivon", lr=0.01, momentum=0.9, curvature_rate=0.1),
    ],
}
_GUARDS: dict[str, Any] = {
    "samples": 2,
    "max_gradient_norm": 25,
    "max_weight_gradient": 30,
    "max_fisher_gradient": 10,
    "max_sigma_fall": 0.5,
}


def digest_of_edits(settings: Settings) -> str | None:
    """Return a digest of the edits to this run's equations, or None if they are unedited."""
    unedited = json.loads(UNEDITED.read_bytes())
    edited: dict[str, object] = {
        name: round(value, 4)
        for name, value in trials_of(settings).items()
        if not abs(value - unedited.get(name, np.inf)) <= _TOLERANCE
    }
    files: tuple[str, ...] = source_edits.FEATURES + source_edits.TRAINING
    if is_post_hoc(settings):
        files += POST_HOC_FILES
    if getattr(settings.posterior, "blocks", None):
        files += BLOCKS_FILES
    edited |= source_edits.edits_to(files)
    return short_digest(edited) if edited else None


def trials_of(settings: Settings) -> dict[str, float]:
    chosen = {group: getattr(settings, group).name for group in FORMS}
    chosen |= {group: FORMS[group][0].name for group in FORMS.keys() & settings.customs}
    if isinstance(settings.posterior, PostHocConfig):  # its updates are a point estimate's
        chosen["posterior"] = "delta"
    method = tuple(chosen.values())
    trials = {"loss": _trial(_loss), "/".join(method): _trial(_method, *method)}
    if "model" not in settings.customs:
        trials[settings.model.name] = _trial(_network, type(settings.model), settings.model.name)
    return trials


class _FixedNoise(Noise):
    """Uses NumPy's legacy generator, whose stream is guaranteed never to change."""

    def __init__(self) -> None:
        self.random = np.random.RandomState(0)

    def uniform(self, like: Tensor) -> Tensor:
        return torch.tensor(self.random.rand(*like.shape))

    def normal(self, like: Tensor) -> Tensor:
        return torch.tensor(self.random.randn(*like.shape))


@functools.cache
@torch.enable_grad()
def _trial(compute: Callable[..., list[Tensor]], *arguments: Hashable) -> float:
    """Reduce the values that `compute` returns to one number, by a fixed random projection.

    The asinh makes it sensitive to a relative change in any value, whatever that value's size.
    """
    joined = torch.cat([value.detach().flatten() for value in compute(*arguments)])
    return float(torch.asinh(1000 * joined) @ _FixedNoise().normal(joined))


def _loss() -> list[Tensor]:
    noise = _FixedNoise()
    logits = [noise.normal(torch.empty(frames, 4)).requires_grad_() for frames in (9, 4, 6)]
    loss = ctc_loss(logits, [np.array([1, 1, 3]), np.array([2]), np.array([3, 2])])
    return [loss, *torch.autograd.grad(loss, logits)]


def _network(kind: type[NetworkConfig], name: str) -> list[Tensor]:
    network, noise = find(kind.network).of(kind(name=name, **kind.small), 8, 4), _FixedNoise()
    weights = (0.5 * noise.normal(torch.empty(network.layout.size))).requires_grad_()
    logits = network.logits(weights, [noise.normal(torch.empty(frames, 8)) for frames in (9, 4, 6)])
    return [*logits, *torch.autograd.grad(logits, weights, [*map(noise.normal, logits)])]


def _method(*names: str) -> list[Tensor]:
    """Return the schedule and the results of updates, for a posterior, prior and optimiser."""
    schedule = Schedule(length=6, warmup=3)
    seen = [torch.tensor([schedule.rate_share(n), schedule.weight_share(n)]) for n in range(1, 8)]
    forms = [[f for f in FORMS[g] if f.name == name] for g, name in zip(FORMS, names, strict=True)]
    trainer = TrainerConfig.model_construct(**_GUARDS)
    for posterior, prior, optimizer in itertools.product(*forms):
        settings = Settings.model_construct(
            posterior=posterior, prior=prior, optimizer=optimizer, trainer=trainer
        )
        with suppress(UserError):  # these variants cannot be paired
            self_check = SelfCheck(settings, posterior_of)
            seen += self_check.run(Update, False, _FixedNoise(), torch.float64)
    return seen
