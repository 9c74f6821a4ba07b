"""Prunes a finished run at a threshold, with magnitude pruning of equal size as a baseline."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from vinn_cli.decoding.error_rate import error_rate
from vinn_cli.evaluation.provenance import training_corpus
from vinn_cli.experiments.results import publish_finished
from vinn_cli.model.learner import Learner
from vinn_cli.model.model import Model
from vinn_cli.model.scoring import evaluate, monitor
from vinn_cli.model.storage import as_arrays
from vinn_cli.runs.folder import RunFolder
from vinn_cli.runs.identity import deciding_settings, short_digest
from vinn_cli.runs.records import History
from vinn_cli.training.dataset import build_dataset
from vinn_cli.training.fitting import fit_posterior
from vinn_cli.training.loop import Diverged, Training
from vinn_cli.utils.errors import UserError
from vinn_cli.utils.files import locked
from vinn_cli.variational import PostHocPosterior

log = logging.getLogger(__name__)


class Errors(NamedTuple):
    valid_error: float | None
    error: float


@dataclass(frozen=True)
class Pruned:
    learner: Learner  # retrained, if that was asked for
    threshold: float
    weights: int
    errors: Errors
    by_magnitude: Errors
    retrained: Errors | None = None
    retrained_epochs: int = 0
    history: History | None = None

    @property
    def final_valid_error(self) -> float | None:
        return (self.retrained or self.errors).valid_error

    def record(self) -> dict[str, Any]:
        record: dict[str, Any] = {"threshold": self.threshold, "weights": self.weights}
        record["share"] = self.weights / self.learner.network.layout.size
        each = {"": self.errors, "magnitude_": self.by_magnitude, "retrained_": self.retrained}
        for prefix, errors in each.items():
            if errors:
                record |= {prefix + key: value for key, value in errors._asdict().items()}
        return record | ({"retrained_epochs": self.retrained_epochs} if self.retrained else {})


class Pruning:
    def __init__(self, original: Learner, folder: RunFolder) -> None:
        self._original, self._folder, self._result = original, folder, folder.read_result()
        self._dataset = build_dataset(original, training_corpus(folder, original.settings))

    def at(self, threshold: float, retrain: bool) -> Pruned:
        if retrain and isinstance(self._original.posterior, PostHocPosterior):
            raise UserError(
                "this run's posterior was fitted to a finished point estimate, which retraining "
                "would move: leave out --retrain, or prune the point estimate's run"
            )
        pruned = self._original.fork()
        with torch.no_grad():
            pruned.posterior.prune(pruned.posterior.survivors_at(threshold))
        pruned.posterior.refit_prior()
        left = int(pruned.posterior.kept.sum())
        errors, whole = self._errors(pruned.model()), self._original.model()
        baseline = self._errors(replace(whole, weights=_largest(whole.weights, left)))
        if not (retrain and left):
            return Pruned(pruned, threshold, left, errors, baseline, errors if retrain else None)
        training = self._retrained(pruned, threshold)
        after = self._errors(pruned.model()), training.best().epoch, training.history
        return Pruned(pruned, threshold, left, errors, baseline, *after)

    def choose(self, candidates: Sequence[Pruned], tolerance: float) -> Pruned | None:
        """Return the smallest candidate that adds at most `tolerance` to the validation error."""
        unpruned = self._result.valid_error
        good = [
            candidate
            for candidate in candidates
            if unpruned is not None and (candidate.final_valid_error or 0) <= unpruned + tolerance
        ]
        return min(good, key=lambda candidate: candidate.weights, default=None)

    def save(self, pruned: Pruned, folder: RunFolder) -> None:
        """Save the pruned model as a separate run.

        The pruning is added to its settings, so that no report averages it with the original.
        """
        source, decoding = self._result, deciding_settings(pruned.learner.settings)["decoding"]
        step = {"threshold": pruned.threshold, "retrained": bool(pruned.history)}
        steps = [*source.settings.get("pruning", []), step]
        result = source.updated(
            id=short_digest(
                [source.id, source.epochs_run, as_arrays(self._original).checksum(), step, decoding]
            ),
            pruned_from=source.id,
            settings=source.settings | {"pruning": steps, "decoding": decoding},
            changed=[*source.changed, "pruning"],
            weights=pruned.weights,
            valid_error=pruned.final_valid_error,
            folder=folder.path.name,
        )
        if pruned.history:
            result = result.updated(epochs=pruned.retrained_epochs, epochs_run=len(pruned.history))
        with locked(folder.path):
            folder.copy_code_from(self._folder)
            publish_finished(folder, result, pruned.learner, self._dataset, pruned.history or [])

    def _errors(self, model: Model) -> Errors:
        valid, test = self._dataset.valid, self._dataset.test
        return Errors(
            monitor(model, valid)[1] if valid else None, error_rate(evaluate(model, test))
        )

    def _retrained(self, pruned: Learner, threshold: float) -> Training:
        training = Training(pruned, self._dataset, is_retraining=True)
        try:
            for line in training.epochs():
                log.info("%s  [threshold %g]", line, threshold)
        except Diverged as error:
            raise UserError(f"retraining at threshold {threshold:g} failed: {error}") from None
        training.restore_best()
        if pruned.posterior.overrides("fit"):
            fit_posterior(pruned, self._dataset)
        return training


def _largest(weights: Tensor, count: int) -> Tensor:
    """Return the weights with all but the `count` largest in magnitude set to zero."""
    order = weights.abs().argsort(descending=True, stable=True)
    return weights.index_fill(0, order[count:], 0)
