"""Phones with their times and confidences, from the mean weights or from several draws."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp

from vinn_cli.recognition.evaluation import UNCERTAINTY
from vinn_cli.recognition.recogniser import Recogniser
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
    recogniser: Recogniser, features: Sequence[np.ndarray], samples: int | None
) -> Iterator[np.ndarray]:
    """[draws, frames, outputs] for each utterance. Every utterance meets the same draws."""
    if samples:
        recogniser.require_draws()
    longest = max(map(len, features)) * (len(recogniser.alphabet) + 1) * (samples or 1)
    together = max(1, _VALUES_AT_ONCE // longest)
    for first in range(0, len(features), together):
        noise, utterances = recogniser.noise(UNCERTAINTY), features[first : first + together]
        draws = (
            recogniser.drawn_weights(noise) if samples else recogniser.mean_weights()
            for _ in range(samples or 1)
        )
        outputs = [list(recogniser.logits(weights, utterances)) for weights in draws]
        yield from map(np.stack, zip(*outputs, strict=True))


def averaged(log_probs: np.ndarray) -> np.ndarray:
    """The log of the draws' mean probability."""
    return logsumexp(log_probs, axis=0) - np.log(len(log_probs), dtype=log_probs.dtype)


def predict(
    recogniser: Recogniser, logits: np.ndarray, decode: Callable[[np.ndarray], Labels]
) -> Prediction:
    labels, agreement = consensus([decode(draw) for draw in logits])
    log_probs = log_softmax(logits, axis=2)
    spans = spans_of(labels, averaged(log_probs))
    confidences = np.exp(peaks(labels, spans, log_probs)).mean(axis=0, dtype=np.float64)
    # Draws can agree on silence or noise, which says nothing for their phones.
    confidence = agreement * float(confidences.mean()) if labels else 0.0
    return Prediction(recogniser.phones(labels), spans, confidences, confidence, log_probs)
