"""The phones of a recording, with their times and confidences."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vinn_cli.decoding.ctc import Labels
from vinn_cli.inference.outputs import RecordingOutputs
from vinn_cli.inference.prediction import Outputs, predict


class Phone(NamedTuple):
    phone: str
    start: float  # in seconds
    end: float
    confidence: float


class Transcription(NamedTuple):
    phones: list[Phone]
    confidence: float


def recognised(outputs: RecordingOutputs, decode: Callable[[np.ndarray], Labels]) -> Transcription:
    """The times are those of the spikes."""
    phones: list[Phone] = []
    confidence = 0.0
    for logits, edges in outputs.stretches():
        heard = predict(outputs.alphabet, [Outputs.of(logits, decode)])
        starts, ends = edges[heard.spans].T.tolist()
        phones += map(Phone, heard.phones, starts, ends, heard.confidences.tolist())
        confidence += heard.confidence * len(heard.phones)
    if not phones:
        outputs.warn_of_no_phones()
    return Transcription(phones, confidence / max(1, len(phones)))
