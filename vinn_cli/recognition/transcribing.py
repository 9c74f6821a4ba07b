"""The phones of a recording, with their times and confidences."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vinn_cli.recognition.listening import Listening
from vinn_cli.recognition.prediction import Outputs, predict
from vinn_cli.speech.decoding import Labels


class Phone(NamedTuple):
    phone: str
    start: float  # in seconds
    end: float
    confidence: float


class Transcription(NamedTuple):
    phones: list[Phone]
    confidence: float


def recognised(listening: Listening, decode: Callable[[np.ndarray], Labels]) -> Transcription:
    """The times are those of the spikes."""
    phones: list[Phone] = []
    confidence = 0.0
    for logits, edges in listening.stretches():
        heard = predict(listening.alphabet, [Outputs.of(logits, decode)])
        starts, ends = edges[heard.spans].T.tolist()
        phones += map(Phone, heard.phones, starts, ends, heard.confidences.tolist())
        confidence += heard.confidence * len(heard.phones)
    if not phones:
        listening.warn_of_nothing_heard()
    return Transcription(phones, confidence / max(1, len(phones)))


def with_boundaries(listening: Listening, transcription: Transcription) -> Transcription:
    if not (phones := transcription.phones):
        return transcription
    names, spikes = [one.phone for one in phones], np.array([one[1:3] for one in phones])
    times = listening.phone_times(names, spikes, np.ones(len(phones), bool)).tolist()
    timed = [one._replace(start=a, end=b) for one, (a, b) in zip(phones, times, strict=True)]
    return transcription._replace(phones=timed)
