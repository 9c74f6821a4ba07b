"""Phones with their times and confidences, from the mean weights or from several draws."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp

from vinn_cli.recognition.learner import Draws
from vinn_cli.recognition.model import Model
from vinn_cli.speech.alignment import peaks, spans_of
from vinn_cli.speech.decoding import Labels
from vinn_cli.speech.scoring import consensus

_VALUES_AT_ONCE = 20_000_000  # bounds the memory of many draws; results do not depend on it


class Prediction(NamedTuple):
    phones: list[str]
    spans: np.ndarray  # each phone's first output frame, and the one after its last
    confidences: np.ndarray  # each phone's
    confidence: float  # the utterance's
    log_probs: np.ndarray  # [draws, frames, outputs]


def drawn_logits(
    models: Draws | list[Model], features: Sequence[np.ndarray], outputs: int
) -> Iterator[np.ndarray]:
    """[draws, frames, outputs] for each utterance. Every utterance meets the same draws."""
    together = max(1, _VALUES_AT_ONCE // (max(map(len, features)) * outputs * len(models)))
    for first in range(0, len(features), together):
        each = [list(model.logits(features[first : first + together])) for model in models]
        yield from map(np.stack, zip(*each, strict=True))


def averaged(log_probs: np.ndarray) -> np.ndarray:
    """The log of the draws' mean probability."""
    return logsumexp(log_probs, axis=0) - np.log(len(log_probs), dtype=log_probs.dtype)


def predict(model: Model, logits: np.ndarray, decode: Callable[[np.ndarray], Labels]) -> Prediction:
    labels, agreement = consensus([decode(draw) for draw in logits])
    log_probs = log_softmax(logits, axis=2)
    spans = spans_of(labels, averaged(log_probs))
    confidences = np.exp(peaks(labels, spans, log_probs)).mean(axis=0, dtype=np.float64)
    # Draws can agree on silence or noise, which says nothing for their phones.
    confidence = agreement * float(confidences.mean()) if labels else 0.0
    return Prediction(model.phones(labels), spans, confidences, confidence, log_probs)
