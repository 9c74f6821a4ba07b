"""A finished run, for recordings of one's own. `vinn_cli.load` returns one."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from vinn_cli.config import MOST_DRAWS
from vinn_cli.errors import UserError
from vinn_cli.recognition.prediction import Prediction, averaged, predictions
from vinn_cli.recognition.recogniser import Recogniser
from vinn_cli.recognition.runtime import computing
from vinn_cli.speech.audio import from_array, read_whole
from vinn_cli.speech.features import compute_features, frame_seconds

Audio = str | os.PathLike[str] | np.ndarray | Tensor


class Phone(NamedTuple):
    phone: str
    start: float  # in seconds
    end: float
    confidence: float


class Transcription(NamedTuple):
    phones: list[Phone]
    confidence: float


class Trained:
    """`audio` is a path, or samples at `rate`, which defaults to `sample_rate`.

    `samples` is a number of weight draws to use in place of the mean weights.
    """

    def __init__(self, recogniser: Recogniser) -> None:
        self._recogniser = recogniser
        self.phones = list(recogniser.alphabet)  # output 0 is the blank, and these follow it
        self.sample_rate = recogniser.settings.features.sample_rate

    @property
    def mean(self) -> dict[str, np.ndarray]:
        """The posterior mean of each named block of weights."""
        return self._blocks(self._recogniser.mean_weights())

    @property
    @torch.no_grad()
    def sigma(self) -> dict[str, np.ndarray]:
        """Zero for a pruned weight, and under a delta posterior."""
        posterior = self._recogniser.posterior
        sigma = posterior.standard_deviation()
        return self._blocks(
            posterior.masked(torch.zeros_like(posterior.mean) if sigma is None else sigma)
        )

    def transcribe(
        self, audio: Audio, rate: int | None = None, samples: int | None = None
    ) -> list[str]:
        return self._predict(audio, rate, samples)[0].phones

    def log_probs(
        self, audio: Audio, rate: int | None = None, samples: int | None = None
    ) -> np.ndarray:
        """[frames, outputs]."""
        return averaged(self._predict(audio, rate, samples)[0].log_probs)

    def align(
        self, audio: Audio, rate: int | None = None, samples: int | None = None
    ) -> Transcription:
        """Each phone with its time and confidence."""
        prediction, edges = self._predict(audio, rate, samples)
        starts, ends = edges[prediction.spans].T.tolist()
        phones = list(map(Phone, prediction.phones, starts, ends, prediction.confidences.tolist()))
        return Transcription(phones, prediction.confidence)

    def _predict(
        self, audio: Any, rate: int | None, samples: int | None
    ) -> tuple[Prediction, np.ndarray]:
        """With the times at which the output frames meet."""
        if samples is not None and not 2 <= samples <= MOST_DRAWS:
            raise UserError(f"samples must be from 2 to {MOST_DRAWS}, not {samples}")
        settings = self._recogniser.settings
        sound = (
            read_whole(Path(audio).expanduser())
            if isinstance(audio, str | os.PathLike)
            else from_array(np.asarray(audio), rate or self.sample_rate)
        )
        with computing(settings.trainer.threads):
            features = compute_features(sound.samples, sound.rate, settings.features)
            (prediction,) = predictions(self._recogniser, [features], samples)
        frames = prediction.log_probs.shape[1]
        seconds = len(features) * frame_seconds(settings.features)
        return prediction, np.linspace(0, seconds, frames + 1).clip(max=sound.seconds)

    def _blocks(self, values: Tensor) -> dict[str, np.ndarray]:
        named = self._recogniser.network.layout.split(values.detach().cpu())
        return {name: block.numpy().copy() for name, block in named.items()}
