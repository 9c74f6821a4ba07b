"""A finished run, for recordings of one's own. `vinn_cli.load` returns one."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import log_softmax
from torch import Tensor

from vinn_cli.config import MOST_DRAWS
from vinn_cli.console import printable, progress
from vinn_cli.errors import UserError
from vinn_cli.recognition.prediction import averaged, drawn_logits, predict
from vinn_cli.recognition.recogniser import Recogniser
from vinn_cli.recognition.runtime import computing
from vinn_cli.recognition.stitching import Stretch, stitched
from vinn_cli.speech.audio import BadAudio, duration, from_array, read_in_turn
from vinn_cli.speech.features import compute_features, frame_seconds
from vinn_cli.speech.oddities import noting_oddities
from vinn_cli.speech.windows import windows_of

Audio = str | os.PathLike[str] | np.ndarray | Tensor

_PIECE_SECONDS = 30  # read at a time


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
        self._recogniser.require_posterior("sigma")
        posterior = self._recogniser.posterior
        sigma = posterior.standard_deviation()
        return self._blocks(
            posterior.masked(torch.zeros_like(posterior.mean) if sigma is None else sigma)
        )

    def transcribe(
        self, audio: Audio, rate: int | None = None, samples: int | None = None
    ) -> list[str]:
        return [phone.phone for phone in self.align(audio, rate, samples).phones]

    def log_probs(
        self, audio: Audio, rate: int | None = None, samples: int | None = None
    ) -> np.ndarray:
        """[frames, outputs]."""
        with computing(self._recogniser.settings.trainer.threads):
            stretches = stitched(self._windows(audio, rate, samples))
            return np.concatenate([averaged(log_softmax(s.logits, axis=2)) for s in stretches])

    def align(
        self, audio: Audio, rate: int | None = None, samples: int | None = None
    ) -> Transcription:
        """Each phone with its time and confidence."""
        phones: list[Phone] = []
        confidence, decode = 0.0, self._recogniser.decoder()
        with computing(self._recogniser.settings.trainer.threads):
            for logits, edges in stitched(self._windows(audio, rate, samples)):
                heard = predict(self._recogniser, logits, decode)
                starts, ends = edges[heard.spans].T.tolist()
                phones += map(Phone, heard.phones, starts, ends, heard.confidences.tolist())
                confidence += heard.confidence * len(heard.phones)
        return Transcription(phones, confidence / max(1, len(phones)))

    def _windows(self, audio: Any, rate: int | None, samples: int | None) -> Iterator[Stretch]:
        if samples is not None and not 2 <= samples <= MOST_DRAWS:
            raise UserError(f"samples must be from 2 to {MOST_DRAWS}, not {samples}")
        settings = self._recogniser.settings.features
        if isinstance(audio, str | os.PathLike):
            name, path = str(audio), Path(audio).expanduser()
            count = math.ceil(duration(path) / _PIECE_SECONDS)
            pieces = progress(read_in_turn(path, _PIECE_SECONDS), printable(path.name), count)
        else:
            name, pieces = "the array", [from_array(np.asarray(audio), rate or self.sample_rate)]
        for window in windows_of(noting_oddities(name, pieces, self.sample_rate)):
            features = compute_features(window.samples, window.rate, settings)
            if failure := self._recogniser.failure_on(len(features)):
                raise BadAudio(name, failure)
            (logits,) = drawn_logits(self._recogniser, [features], samples)
            edges = np.linspace(0, len(features) * frame_seconds(settings), logits.shape[1] + 1)
            yield Stretch(logits, window.start + edges.clip(max=len(window.samples) / window.rate))

    def _blocks(self, values: Tensor) -> dict[str, np.ndarray]:
        named = self._recogniser.network.layout.split(values.detach().cpu())
        return {name: block.numpy().copy() for name, block in named.items()}
