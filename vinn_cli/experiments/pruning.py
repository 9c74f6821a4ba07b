"""Pruning a finished run at a threshold, beside pruning as many weights by magnitude."""

import logging
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from vinn_cli.errors import UserError
from vinn_cli.recognition.evaluation import evaluate, monitor
from vinn_cli.recognition.recogniser import Recogniser
from vinn_cli.runs.folder import History
from vinn_cli.speech.scoring import error_rate
from vinn_cli.training.dataset import Dataset
from vinn_cli.training.loop import Diverged, Training, describe_epoch

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pruned:
    recogniser: Recogniser  # retrained, if that was asked for
    line: dict[str, Any]
    history: History

    @property
    def final_valid_error(self) -> float | None:
        return self.line.get("retrained_valid_error", self.line["valid_error"])


def largest(weights: Tensor, count: int) -> Tensor:
    """The weights with all but the `count` largest in magnitude set to zero."""
    order = weights.abs().argsort(descending=True, stable=True)
    return weights.index_fill(0, order[count:], 0)


def _errors(
    recogniser: Recogniser, dataset: Dataset, weights: Tensor
) -> tuple[float | None, float]:
    valid = monitor(recogniser, dataset.valid, weights)[1] if dataset.valid else None
    return valid, error_rate(evaluate(recogniser, dataset.test, weights))


def prune(original: Recogniser, dataset: Dataset, threshold: float, retrain: bool) -> Pruned:
    pruned = original.fork()
    with torch.no_grad():
        pruned.posterior.prune(pruned.posterior.survivors_at(threshold))
    pruned.posterior.refit_prior()
    left = int(pruned.posterior.kept.sum())
    line: dict[str, Any] = {"threshold": threshold, "weights": left}
    line["share"] = left / original.network.layout.size
    line["valid_error"], line["error"] = _errors(pruned, dataset, pruned.mean_weights())
    baseline = largest(original.mean_weights(), left)
    line["magnitude_valid_error"], line["magnitude_error"] = _errors(original, dataset, baseline)
    if not retrain:
        return Pruned(pruned, line, [])
    training, epochs = Training(pruned, dataset, retraining=True), 0
    if left:
        try:
            for epoch in training.epochs():
                log.info("%s  [threshold %g]", describe_epoch(epoch), threshold)
        except Diverged as error:
            raise UserError(f"retraining at threshold {threshold:g} failed: {error}") from None
        training.restore_best()
        epochs = training.outcome()["epochs"]
    errors = _errors(pruned, dataset, pruned.mean_weights())
    line["retrained_valid_error"], line["retrained_error"] = errors
    return Pruned(pruned, line | {"retrained_epochs": epochs}, training.history)


def choose(
    candidates: list[Pruned], unpruned_valid_error: float, tolerance: float
) -> Pruned | None:
    """The smallest whose validation error is at most `tolerance` points above the unpruned."""
    good = [
        candidate
        for candidate in candidates
        if (error := candidate.final_valid_error) is not None
        and error <= unpruned_valid_error + tolerance
    ]
    return min(good, key=lambda candidate: candidate.line["weights"], default=None)
