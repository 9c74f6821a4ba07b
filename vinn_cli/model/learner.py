"""`Learner`, a posterior over a network's weights, from which models are drawn."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from vinn_cli.backends.base import Engine
from vinn_cli.backends.choice import choose_backend
from vinn_cli.backends.self_check import SelfCheck
from vinn_cli.config.settings import Settings
from vinn_cli.features.normalisation import InputStage
from vinn_cli.model import building
from vinn_cli.model.model import LanguageModel, Model
from vinn_cli.variational.noise import Noise

NETWORK = "network."  # the prefix of the network's buffers in a state dict

# These identify the random streams. An epoch's stream is (EPOCH, its number).
EPOCH, DESCRIPTION, UNCERTAINTY, AUGMENTATION, FITTING, FITTING_ORDER = range(6)


class Learner:
    def __init__(
        self,
        settings: Settings,
        alphabet: Sequence[str],
        standardiser: np.ndarray,
        weights: Tensor | None = None,
    ) -> None:
        """`standardiser` holds the training features' means, then their standard deviations."""
        self.settings, self.alphabet = settings, tuple(alphabet)
        self.inputs = InputStage(settings.features, standardiser)
        self.network, fresh = building.untrained(settings, outputs=len(alphabet) + 1)
        self_check = SelfCheck(building.for_self_check(settings), building.posterior_of)
        self.backend = choose_backend(settings.trainer, self.network, self_check)
        self.device = self.backend.device
        first = fresh if weights is None else weights
        self.posterior = building.posterior_of(settings, self.network, first).to(self.device)
        self.posterior.eval()
        if weights is not None:
            self.posterior.centre_on(weights.to(self.device))
        self.network.to(self.device)
        self._engine = self.backend.engine(self.network, self.inputs.width)
        self.training_precision = self.backend.training_precision(self.network, self.inputs.width)
        self.language_model: LanguageModel | None = None

    @torch.no_grad()
    def model(self, noise: Noise | None = None) -> Model:
        """Return a model with the posterior mean as its weights, or with a draw from `noise`."""
        weights = self.posterior.drawn_weights(noise) if noise else self.posterior.mean_weights()
        parts = self.settings, self.alphabet, self.inputs, self.network, self._engine
        adjust_logits = self.posterior.logits if self.posterior.overrides("logits") else None
        return Model(*parts, weights.detach(), self.language_model, adjust_logits)

    @contextmanager
    def updating(self) -> Iterator[None]:
        """Put the posterior in training mode for the duration of the block."""
        self.posterior.train()
        try:
            yield
        finally:
            self.posterior.eval()

    def training_engine(self) -> Engine:
        """Return the engine for updates, which may use a lower precision.

        Scoring stays in float32, so that a model decodes alike on every machine.
        """
        if self.training_precision == "float32":
            return self._engine
        return self.backend.engine(self.network, self.inputs.width, self.training_precision)

    def noise(self, *purpose: int) -> Noise:
        return self.backend.noise(building.generator(self.settings, purpose, self.device))

    def state_dict(self) -> dict[str, Tensor]:
        buffers = {NETWORK + name: value for name, value in self.network.state_dict().items()}
        return self.posterior.state_dict() | buffers

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        own = {name: value for name, value in state.items() if not name.startswith(NETWORK)}
        self.posterior.load_state_dict(own)
        self.network.load_state_dict(buffers_in(state))

    def fork(self) -> Self:
        """Return a copy that can be trained without changing this learner."""
        copy = type(self)(self.settings, self.alphabet, self.inputs.standardiser)
        copy.load_state_dict(self.state_dict())
        copy.language_model = self.language_model
        return copy


def buffers_in(state: dict[str, Tensor]) -> dict[str, Tensor]:
    return {k.removeprefix(NETWORK): v for k, v in state.items() if k.startswith(NETWORK)}


@dataclass(frozen=True)
class Draws:
    """Models with weights drawn from the posterior. Every iteration gives the same draws."""

    learner: Learner
    count: int

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Model]:
        noise = self.learner.noise(UNCERTAINTY)
        return (self.learner.model(noise) for _ in range(self.count))
