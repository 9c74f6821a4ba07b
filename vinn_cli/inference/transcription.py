"""The phones of a recording, with their times and confidences."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vinn_cli.decoding.ctc import Labels
from vinn_cli.inference.outputs import RecordingOutputs
from vinn_cli.inference.prediction import Outputs, predict


class Phone(NamedTuple):
    """One recognised phone, with its start and end in seconds, and its confidence from 0 to 1."""

    phone: str
    start: float
    end: float
    confidence: float


class Transcription(NamedTuple):
    """The phones that were recognised in a recording, and the confidence in them as a whole."""

    phones: list[Phone]
    confidence: float


def recognised(outputs: RecordingOutputs, decode: Callable[[np.ndarray], Labels]) -> Transcription:
    """Decode a recording. Each phone's times are those of its CTC spike."""
    phones: list[Phone] = []
    confidence = 0.0
    for logits, edges in outputs.stretches():
        prediction = predict(outputs.alphabet, [Outputs.of(logits, decode)])
        starts, ends = edges[prediction.spans].T.tolist()
        phones += map(Phone, prediction.phones, starts, ends, prediction.confidences.tolist())
        confidence += prediction.confidence * len(prediction.phones)
    if not phones:
        outputs.warn_of_no_phones()
    return Transcription(phones, confidence / max(1, len(phones)))
