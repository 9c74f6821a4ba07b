"""All that decoding needs: features, a network with its weights, the phones and any n-gram."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vinn_cli.backends.base import Batch, Engine
from vinn_cli.config.settings import ModelSettings
from vinn_cli.data.prepared import Example
from vinn_cli.decoding.beam_search import BeamSearch
from vinn_cli.decoding.ctc import Labels, best_path, prefix_search
from vinn_cli.decoding.ngram import NGram
from vinn_cli.features.augmentation import Augment
from vinn_cli.features.normalisation import InputStage
from vinn_cli.networks.ctc import frames_needed
from vinn_cli.networks.network import Network
from vinn_cli.utils.errors import UserError


class LanguageModel(NamedTuple):
    ngram: NGram
    weight: float  # chosen on the validation set


@dataclass(frozen=True)
class Model:
    settings: ModelSettings
    alphabet: tuple[str, ...]
    inputs: InputStage
    network: Network
    engine: Engine
    weights: Tensor
    language_model: LanguageModel | None
    adjust_logits: Callable[[Tensor], Tensor] | None = None  # as `Posterior.logits` does

    @cached_property
    def _classes(self) -> dict[str, int]:
        return {phone: index for index, phone in enumerate(self.alphabet, start=1)}

    def labels(self, example: Example) -> np.ndarray:
        return np.array([self._classes[phone] for phone in example.utterance.phones])

    def phones(self, labels: Iterable[int]) -> list[str]:
        return [self.alphabet[label - 1] for label in labels]

    def can_emit(self, example: Example) -> bool:
        """Return whether its phones are all known and fit in its frames, for a finite loss."""
        known = all(phone in self._classes for phone in example.utterance.phones)
        return known and self._fit_in(self.labels(example), len(example.recording.features))

    def _fit_in(self, labels: np.ndarray, frames: int) -> bool:
        if frames == 0 or self.failure_on(frames):
            return False
        return frames_needed(labels) <= self.network.output_frames(frames)

    def failure_on(self, frames: int) -> str | None:
        """Return the error that a custom network raises on an input of this length, if any.

        A convolution, for example, fails on an input that is shorter than its kernel.
        """
        try:
            self.network.output_frames(frames)
        except UserError as error:
            return str(error)
        return None

    def batch(self, examples: Sequence[Example], augment: Augment | None = None) -> Batch:
        features, labels = [], [self.labels(example) for example in examples]
        for example, wanted in zip(examples, labels, strict=True):
            is_long_enough = partial(self._fit_in, wanted)
            change = partial(augment, is_long_enough=is_long_enough) if augment else None
            features.append(self.inputs(example.recording.features, change))
        return Batch(features, labels)

    def logits(self, features: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield the logits with which each utterance is decoded."""
        return map(self.adjusted, self.network_logits(features))

    def adjusted(self, logits: np.ndarray) -> np.ndarray:
        if self.adjust_logits is None:
            return logits
        with torch.no_grad():
            copy = torch.tensor(logits, device=self.weights.device)  # it may be changed in place
            return self.adjust_logits(copy).float().cpu().numpy()

    def network_logits(self, features: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield each utterance's logits. Where the network fails, they are one blank frame."""
        waiting, values = [], 0
        for index, utterance in enumerate(features, start=1):
            fails = self.failure_on(len(utterance))
            if not fails:
                waiting.append(self.inputs(utterance))
            values += utterance.size
            is_full = values >= self.engine.values_per_pass
            if waiting and (fails or is_full or index == len(features)):
                yield from self.engine.logits(self.weights, waiting)
                waiting, values = [], 0
            if fails:
                yield np.eye(1, len(self.alphabet) + 1, dtype=np.float32)

    def log_likelihoods(self, log_probs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return the labels' log likelihood under each draw of [draws, frames, outputs]."""
        return -np.array(self.engine.losses(list(log_probs), [labels] * len(log_probs)))

    def decoder(self, method: str | None = None) -> Callable[[np.ndarray], Labels]:
        """Return a function from logits to labels. `method` overrides `decoding.method`."""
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

    def lacks_language_model(self) -> bool:
        stored = self.language_model
        return stored is None or stored.ngram.order != self.settings.decoding.lm_order
