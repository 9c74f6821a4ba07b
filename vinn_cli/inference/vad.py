"""Voice activity detection (VAD), with Silero's model."""

import functools
import os
from collections.abc import Iterable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch

from vinn_cli.audio.reading import Sound
from vinn_cli.audio.resampling import at_one_level, resampled

_RATE = 16000
STEP_SECONDS = 512 / _RATE  # Silero gives a probability for each step
PIECE_SECONDS = 32  # a whole number of steps, and of samples at any rate

# docs/recogniser/models.md describes these settings.
_THRESHOLD = 0.35
_LEAST_SPEECH, _LEAST_PAUSE = 0.06, 0.6  # in seconds
_MARGIN_BEFORE, _MARGIN_AFTER = 0.2, 0.2  # seconds, for weak sounds that VAD misses at the edges


class Interval(NamedTuple):
    start: float  # in seconds
    end: float


class SpeechSegments(NamedTuple):
    """A recording's length and its segments of speech, which a first pass over it finds."""

    seconds: float
    speech: list[Interval]
    probabilities: np.ndarray  # of speech, for each step


def find_speech(pieces: Iterable[Sound]) -> SpeechSegments:
    """Detect the speech in a recording. All pieces but the last must be `PIECE_SECONDS` long."""
    seconds, parts = 0.0, []
    for piece in pieces:
        seconds += piece.seconds
        parts.append(_probabilities(piece))
    probabilities = np.concatenate(parts)
    return SpeechSegments(seconds, speech_in(probabilities, seconds), probabilities)


def speech_in(probabilities: np.ndarray, seconds: float) -> list[Interval]:
    found = _silero().get_speech_timestamps_from_probs(
        probabilities,
        threshold=_THRESHOLD,
        min_speech_duration_ms=1000 * _LEAST_SPEECH,
        min_silence_duration_ms=1000 * _LEAST_PAUSE,
        speech_pad_ms=0,
    )
    speech = []
    for samples in found:
        start, end = samples["start"] / _RATE, samples["end"] / _RATE
        # A short pause is kept at either end too, because training utterances have such pauses.
        start = 0.0 if start < _LEAST_PAUSE else start - _MARGIN_BEFORE
        end = seconds if seconds - end < _LEAST_PAUSE else end + _MARGIN_AFTER
        speech.append(Interval(start, end))
    return speech


def all_as_speech(pieces: Iterable[Sound]) -> SpeechSegments:
    seconds = sum(piece.seconds for piece in pieces)
    return SpeechSegments(
        seconds, [Interval(0.0, seconds)], np.ones(int(seconds / STEP_SECONDS) + 1)
    )


def _probabilities(piece: Sound) -> np.ndarray:
    """Return the probabilities of speech. The level is normalised, as VAD misses quiet speech."""
    samples = resampled(torch.from_numpy(piece.samples)[None], piece.rate, _RATE)[0]
    return _vad_model().audio_forward(at_one_level(samples).numpy())


@functools.cache
def _vad_model() -> Any:
    return _silero().load_silero_vad(sequence=True)


@functools.cache
def _silero() -> ModuleType:
    # Without this, ONNX Runtime, which runs Silero's model, sends Microsoft reports of its use.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    threads = torch.get_num_threads()
    import onnxruntime
    import silero_vad

    onnxruntime.disable_telemetry_events()  # on Windows, older versions ignore that variable
    torch.set_num_threads(threads)  # importing it sets them to 1
    return silero_vad
