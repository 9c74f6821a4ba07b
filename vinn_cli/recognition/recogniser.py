"""A network, its posterior, and what turns features into phones."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from vinn_cli import config
from vinn_cli.errors import UserError
from vinn_cli.networks.ctc import frames_needed
from vinn_cli.networks.engine import Batch, Engine
from vinn_cli.networks.module import ModuleNetwork
from vinn_cli.recognition import building
from vinn_cli.speech.augmentation import Augmenter
from vinn_cli.speech.beam_search import BeamSearch
from vinn_cli.speech.decoding import Labels, best_path, prefix_search
from vinn_cli.speech.inputs import InputStage
from vinn_cli.speech.ngram import NGram
from vinn_cli.speech.prepared import Example
from vinn_cli.variational.noise import Noise

NETWORK = "network."
_VALUES_PER_PASS = 100_000  # bounds the memory of scoring; results do not depend on it


class LanguageModel(NamedTuple):
    ngram: NGram
    weight: float  # the one that validation data chose


class Recogniser:
    def __init__(
        self,
        settings: config.Settings,
        alphabet: Sequence[str],
        standardiser: np.ndarray,
        weights: Tensor | None = None,
    ) -> None:
        """`standardiser` holds the training features' means, then their standard deviations."""
        self.settings, self.alphabet = settings, tuple(alphabet)
        self.inputs = InputStage(settings.features, standardiser)
        self.network = network = building.network_of(settings, outputs=len(alphabet) + 1)
        trainer = settings.trainer
        self.device = building.device_of(trainer, network)
        first = building.first_weights(settings, network) if weights is None else weights
        self.posterior = building.posterior_of(settings, network, first).to(self.device)
        if weights is not None:
            self.posterior.centre_on(weights.to(self.device))
        if isinstance(network, ModuleNetwork):
            network.flat.module.to(self.device)
        self.twins = building.twins_of(trainer, self.device)
        width = standardiser.shape[1]
        self.engine = self.twins.engine(network, width)
        self.training_precision = self.twins.precision(network, width)
        self.language_model: LanguageModel | None = None
        self.is_exported = False
        self._classes = {phone: index for index, phone in enumerate(alphabet, start=1)}

    def training_engine(self) -> Engine:
        """Scoring stays in float32, so that a model hears the same on every machine."""
        if self.training_precision == "float32":
            return self.engine
        width = self.inputs.standardiser.shape[1]
        return self.twins.engine(self.network, width, self.training_precision)

    def labels(self, example: Example) -> np.ndarray:
        return np.array([self._classes[phone] for phone in example.utterance.phones])

    def can_emit(self, example: Example) -> bool:
        """Whether its phones are all known and fit in its frames; else its loss is infinite."""
        known = all(phone in self._classes for phone in example.utterance.phones)
        return known and self._fit_in(self.labels(example), len(example.recording.features))

    def _fit_in(self, labels: np.ndarray, frames: int) -> bool:
        if frames == 0 or self.failure_on(frames):
            return False
        return frames_needed(labels) <= self.network.output_frames(frames)

    def failure_on(self, frames: int) -> str | None:
        """What the user's network raises at this length, as a convolution does on a short one."""
        try:
            self.network.output_frames(frames)
        except UserError as error:
            return str(error)
        return None

    def batch(self, examples: Sequence[Example], augmenter: Augmenter | None = None) -> Batch:
        features, labels = [], [self.labels(example) for example in examples]
        for example, wanted in zip(examples, labels, strict=True):
            is_long_enough = partial(self._fit_in, wanted)
            augment = partial(augmenter, is_long_enough=is_long_enough) if augmenter else None
            features.append(self.inputs(example.recording.features, augment))
        return Batch(features, labels)

    def require_posterior(self, purpose: str) -> None:
        if self.is_exported:
            raise UserError(f"{purpose} needs the posterior, which a .vinn file lacks: use its run")

    def require_draws(self) -> None:
        self.require_posterior("--samples")
        if not self.posterior.is_random:
            raise UserError(
                "--samples needs a posterior with a spread, and this run's is a delta: leave it out"
            )

    def mean_weights(self) -> Tensor:
        return self.posterior.mean_weights().detach()

    @torch.no_grad()
    def drawn_weights(self, noise: Noise) -> Tensor:
        return self.posterior.drawn_weights(noise).detach()

    def logits(self, weights: Tensor, features: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        """Where the network fails, it hears one blank."""
        waiting, values = [], 0
        for index, utterance in enumerate(features, start=1):
            fails = self.failure_on(len(utterance))
            waiting += [] if fails else [self.inputs(utterance)]
            values += utterance.size
            if waiting and (fails or values >= _VALUES_PER_PASS or index == len(features)):
                yield from self.engine.logits(weights, waiting)
                waiting, values = [], 0
            if fails:
                yield np.eye(1, len(self.alphabet) + 1, dtype=np.float32)

    def decoder(self, method: str | None = None) -> Callable[[np.ndarray], Labels]:
        """From logits to labels, by the settings' method unless another is named."""
        decoding = self.settings.decoding
        match method or decoding.method:
            case "prefix_search":
                return partial(prefix_search, blank_threshold=decoding.blank_threshold)
            case "beam":
                if self.language_model is None:
                    raise UserError("decoding.method=beam needs an n-gram, and this model has none")
                return BeamSearch(self.language_model.ngram, self.lm_weight(), decoding.beam_width)
        return best_path

    def lm_weight(self) -> float:
        assert self.language_model
        typed = self.settings.decoding.lm_weight
        return self.language_model.weight if typed == "auto" else typed

    def phones(self, labels: Iterable[int]) -> list[str]:
        return [self.alphabet[label - 1] for label in labels]

    def noise(self, *purpose: int) -> Noise:
        return self.twins.noise(building.generator(self.settings, purpose, self.device))

    def state_dict(self) -> dict[str, Tensor]:
        """The posterior's, and the buffers of the user's network."""
        buffers = self.network.state_dict() if isinstance(self.network, ModuleNetwork) else {}
        return self.posterior.state_dict() | {
            NETWORK + name: value for name, value in buffers.items()
        }

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.posterior.load_state_dict(
            {k: v for k, v in state.items() if not k.startswith(NETWORK)}
        )
        self.load_buffers(state)

    def load_buffers(self, state: dict[str, Tensor]) -> None:
        if isinstance(self.network, ModuleNetwork):
            buffers = {
                k.removeprefix(NETWORK): v for k, v in state.items() if k.startswith(NETWORK)
            }
            self.network.load_state_dict(buffers)

    def fork(self) -> Self:
        """A copy that can be trained without touching this one."""
        twin = type(self)(self.settings, self.alphabet, self.inputs.standardiser)
        twin.load_state_dict(self.state_dict())
        twin.language_model = self.language_model
        return twin
