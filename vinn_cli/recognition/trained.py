"""A finished run, for recordings of one's own. `vinn_cli.load` returns one."""

import logging
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vinn_cli.recognition.listening import Audio, Listening
from vinn_cli.recognition.prediction import Outputs, averaged, normalised, predict
from vinn_cli.recognition.runtime import computing
from vinn_cli.recognition.storage import Loaded
from vinn_cli.speech.alignment import extents
from vinn_cli.speech.detection import Interval
from vinn_cli.speech.features import frame_seconds

log = logging.getLogger(__name__)

_IN_A_PAUSE = -100.0  # a phone's log probability; finite, so that sums of them stay numbers


class Phone(NamedTuple):
    phone: str
    start: float  # in seconds
    end: float
    confidence: float


class Transcription(NamedTuple):
    phones: list[Phone]
    confidence: float


def transcription_and_speech(
    loaded: Loaded,
    audio: Audio,
    rate: int | None,
    samples: int | None,
    whole: bool,
    channel: int | None,
) -> tuple[Transcription, list[Interval]]:
    phones: list[Phone] = []
    model = loaded.model
    confidence, decode = 0.0, model.decoder()
    with computing(model.settings.trainer.threads):
        listening = Listening(loaded, audio, rate, samples, whole, channel)
        for logits, edges in listening.stretches():
            heard = predict(model.alphabet, [Outputs.of(logits, decode)])
            starts, ends = extents(edges[heard.spans], edges[0], edges[-1]).T.tolist()
            phones += map(Phone, heard.phones, starts, ends, heard.confidences.tolist())
            confidence += heard.confidence * len(heard.phones)
    if not phones:
        _warn_of_nothing_heard(listening.name, whole)
    return Transcription(phones, confidence / max(1, len(phones))), listening.survey.speech


def _warn_of_nothing_heard(name: str, whole: bool) -> None:
    hint = "" if whole else "; --whole (in Python, whole=True) hears it with no detector of speech"
    log.warning("nothing was heard in %s%s", name, hint)


class Trained:
    """`audio` is a path, or samples at `rate`, which defaults to `sample_rate`.

    `samples` is a number of weight draws to use in place of the mean weights.
    `whole` hears everything, with no detector of speech.
    `channel` counts from 1; without it, the channels are mixed.
    """

    def __init__(self, loaded: Loaded) -> None:
        self._loaded, self._model = loaded, loaded.model
        self.phones = list(self._model.alphabet)  # output 0 is the blank, and these follow it
        self.sample_rate = self._model.settings.features.sample_rate

    @property
    def mean(self) -> dict[str, np.ndarray]:
        """The posterior mean of each named block of weights."""
        return self._blocks(self._model.weights)

    @property
    @torch.no_grad()
    def sigma(self) -> dict[str, np.ndarray]:
        """Zero for a pruned weight, and under a delta posterior."""
        posterior = self._loaded.learner_for("sigma").posterior
        sigma = posterior.standard_deviation()
        return self._blocks(
            posterior.masked(torch.zeros_like(posterior.mean) if sigma is None else sigma)
        )

    def transcribe(
        self,
        audio: Audio,
        rate: int | None = None,
        samples: int | None = None,
        whole: bool = False,
        channel: int | None = None,
    ) -> list[str]:
        return [phone.phone for phone in self.align(audio, rate, samples, whole, channel).phones]

    def align(
        self,
        audio: Audio,
        rate: int | None = None,
        samples: int | None = None,
        whole: bool = False,
        channel: int | None = None,
    ) -> Transcription:
        """Each phone with its time and confidence."""
        return transcription_and_speech(self._loaded, audio, rate, samples, whole, channel)[0]

    def log_probs(
        self,
        audio: Audio,
        rate: int | None = None,
        samples: int | None = None,
        whole: bool = False,
        channel: int | None = None,
    ) -> np.ndarray:
        """[frames, outputs], over all of the recording. In a pause the blank is certain."""
        parts, frames = [], 0
        with computing(self._model.settings.trainer.threads):
            listening = Listening(self._loaded, audio, rate, samples, whole, channel)
            for logits, edges in listening.stretches():
                pause = self._pause_until(edges[0], frames)
                parts += [pause, averaged(normalised(logits))]
                frames += len(pause) + logits.shape[1]
            seconds, speech, _ = listening.survey
            if not speech:
                _warn_of_nothing_heard(listening.name, whole)
            if not (parts and speech[-1].end == seconds):
                parts.append(self._pause_until(seconds, frames))
        return np.concatenate(parts)

    def _pause_until(self, seconds: float, frames_so_far: int) -> np.ndarray:
        network, features = self._model.network, self._model.settings.features
        outputs_an_input = (network.output_frames(240) - network.output_frames(120)) / 120
        frames = round(seconds / frame_seconds(features) * outputs_an_input)
        count = max(0, frames - frames_so_far)
        pause = np.full((count, len(self.phones) + 1), _IN_A_PAUSE, np.float32)
        pause[:, 0] = 0
        return pause

    def _blocks(self, values: Tensor) -> dict[str, np.ndarray]:
        named = self._model.network.layout.split(values.detach().cpu())
        return {name: block.numpy().copy() for name, block in named.items()}
