"""Scoring a recogniser."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vinn_cli.errors import listed
from vinn_cli.networks.ctc import ctc_loss
from vinn_cli.recognition.recogniser import Recogniser
from vinn_cli.speech.decoding import best_path
from vinn_cli.speech.prepared import Example
from vinn_cli.speech.scoring import Scored, error_rate, score

log = logging.getLogger(__name__)

# Streams of random numbers; an epoch's is (0, its number).
EPOCH, DESCRIPTION, UNCERTAINTY, AUGMENTATION = range(4)


def features_of(examples: Sequence[Example]) -> list[np.ndarray]:
    return [example.recording.features for example in examples]


def warn_of_failures(recogniser: Recogniser, examples: Sequence[Example]) -> None:
    reasons = {u.id: recogniser.failure_on(len(recording.features)) for u, recording in examples}
    if failed := [f"{name}: {reason}" for name, reason in reasons.items() if reason]:
        outcome = "they are not trained on, and their phones count as deleted"
        log.warning(
            "the network fails on %d utterance(s); %s:%s", len(failed), outcome, listed(failed, 5)
        )


def score_all(examples: Sequence[Example], hypotheses: Sequence[Sequence[str]]) -> list[Scored]:
    return [
        score(utterance.id, utterance.phones, hypothesis)._replace(speaker=utterance.speaker)
        for (utterance, _), hypothesis in zip(examples, hypotheses, strict=True)
    ]


def evaluate(
    recogniser: Recogniser,
    examples: Sequence[Example],
    weights: Tensor | None = None,
    method: str | None = None,
) -> list[Scored]:
    weights = recogniser.mean_weights() if weights is None else weights
    outputs, decode = recogniser.logits(weights, features_of(examples)), recogniser.decoder(method)
    return score_all(examples, [recogniser.phones(decode(logits)) for logits in outputs])


def monitor(
    recogniser: Recogniser, examples: Sequence[Example], weights: Tensor | None = None
) -> tuple[float, float]:
    """The summed loss, over the utterances that have a finite one, and the best path's error."""
    weights = recogniser.mean_weights() if weights is None else weights
    loss, hypotheses, outputs = 0.0, [], recogniser.logits(weights, features_of(examples))
    for example, logits in zip(examples, outputs, strict=True):
        hypotheses.append(recogniser.phones(best_path(logits)))
        if recogniser.can_emit(example):
            loss += utterance_loss(logits, recogniser.labels(example))
    return loss, error_rate(score_all(examples, hypotheses))


def sampled_error_loss(recogniser: Recogniser, examples: Sequence[Example]) -> float:
    """An estimate of L^E with a fresh draw for each utterance."""
    noise = recogniser.noise(DESCRIPTION)
    return sum(
        utterance_loss(logits, recogniser.labels(example))
        for example in examples
        for logits in recogniser.logits(recogniser.drawn_weights(noise), features_of([example]))
    )


@torch.no_grad()
def complexity_loss(recogniser: Recogniser) -> float:
    """L^C. Where it has no closed form, every epoch estimates it with the same random numbers."""
    drawn = recogniser.drawn_weights(recogniser.noise(DESCRIPTION))
    return recogniser.posterior.complexity(drawn).item()


def utterance_loss(logits: np.ndarray, labels: np.ndarray) -> float:
    return ctc_loss([torch.from_numpy(logits).double()], [labels]).item()


def utterance_rows(
    scores: Sequence[Scored], confidences: Sequence[float] = ()
) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [
        {
            "id": scored.id,
            "labels": len(scored.reference),
            "errors": scored.errors,
            "substitutions": scored.substitutions,
            "deletions": scored.deletions,
            "insertions": scored.insertions,
            "reference": " ".join(scored.reference),
            "hypothesis": " ".join(scored.hypothesis),
        }
        for scored in scores
    ]
    if confidences:
        rows = [row | {"confidence": c} for row, c in zip(rows, confidences, strict=True)]
    rows = [row | {"speaker": scored.speaker} for row, scored in zip(rows, scores, strict=True)]
    return sorted(rows, key=lambda row: row["id"])
