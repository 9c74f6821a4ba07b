"""Computes a model's error rate, its error loss L^E and its complexity loss L^C."""

import logging
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch

from vinn_cli.data.prepared import Example
from vinn_cli.decoding.ctc import best_path
from vinn_cli.decoding.error_rate import Scored, error_rate, score
from vinn_cli.model.learner import DESCRIPTION, Learner
from vinn_cli.model.model import Model
from vinn_cli.utils.errors import listed

log = logging.getLogger(__name__)

_LOSSES_AT_ONCE = 64  # a GPU computes this many in one batch


def features_of(examples: Sequence[Example]) -> list[np.ndarray]:
    return [example.recording.features for example in examples]


def warn_of_failures(model: Model, examples: Sequence[Example]) -> None:
    reasons = {u.id: model.failure_on(len(recording.features)) for u, recording in examples}
    if failed := [f"{name}: {reason}" for name, reason in reasons.items() if reason]:
        outcome = "they are not trained on, and their phones count as deleted"
        log.warning(
            "the network fails on %d utterance(s); %s:%s", len(failed), outcome, listed(failed, 5)
        )


def score_all(examples: Sequence[Example], hypotheses: Sequence[Sequence[str]]) -> list[Scored]:
    return [
        score(utterance.id, utterance.phones, hypothesis, utterance.speaker)
        for (utterance, _), hypothesis in zip(examples, hypotheses, strict=True)
    ]


def evaluate(model: Model, examples: Sequence[Example], method: str | None = None) -> list[Scored]:
    outputs, decode = model.logits(features_of(examples)), model.decoder(method)
    return score_all(examples, [model.phones(decode(logits)) for logits in outputs])


def monitor(model: Model, examples: Sequence[Example]) -> tuple[float, float]:
    """Return the sum of the finite CTC losses, and the error rate of best-path decoding."""
    loss, hypotheses = 0.0, []
    outputs = zip(examples, model.logits(features_of(examples)), strict=True)
    while group := list(islice(outputs, _LOSSES_AT_ONCE)):
        hypotheses += [model.phones(best_path(logits)) for _, logits in group]
        finite = [(example, logits) for example, logits in group if model.can_emit(example)]
        labels = [model.labels(example) for example, _ in finite]
        for nats in model.engine.losses([logits for _, logits in finite], labels):
            loss += nats
    return loss, error_rate(score_all(examples, hypotheses))


def sampled_error_loss(learner: Learner, examples: Sequence[Example]) -> float:
    """Estimate L^E, with a fresh draw of the weights for each utterance."""
    noise = learner.noise(DESCRIPTION)
    return sum(monitor(learner.model(noise), [example])[0] for example in examples)


@torch.no_grad()
def complexity_loss(learner: Learner) -> float:
    """Return L^C. If it has no closed form, each epoch estimates it with the same noise."""
    return learner.posterior.complexity(learner.model(learner.noise(DESCRIPTION)).weights).item()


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
