"""Brings one run's folder to its end: it is started, resumed, extended, repaired or skipped."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

from vinn_cli.experiments.point_estimate import PointEstimate
from vinn_cli.experiments.results import publish_finished
from vinn_cli.model.scoring import monitor
from vinn_cli.model.storage import as_arrays
from vinn_cli.runs.folder import CHECKPOINT, RESULT, TENSORBOARD, NewerFormat, RunFolder
from vinn_cli.runs.identity import LIMITS
from vinn_cli.runs.records import Epoch, Result
from vinn_cli.training.fitting import fit_posterior
from vinn_cli.training.loop import Diverged, Training
from vinn_cli.utils.console import details
from vinn_cli.utils.errors import UserError
from vinn_cli.utils.turns import stepping_aside
from vinn_cli.variational.posteriors import UNIFORM_SIGMA_CAP

log = logging.getLogger(__name__)

Watcher = Callable[[Epoch], object]


@dataclass
class Run:
    folder: RunFolder
    training: Training
    opening: Result
    watch: Watcher
    code: dict[str, bytes]  # the source of its custom classes, by path
    point: PointEstimate | None  # where its posterior is post hoc

    def complete(self) -> Result:
        """Finish the run. An earlier result and its files remain until a newer one is ready."""
        folder, finished = self.folder, self._finished_result()
        standing = finished if finished and folder.is_whole(finished) else None
        if standing and _limits(standing) == _limits(self.opening):
            details.info("Already finished, so skipped; --force trains it again: %s", folder.path)
            return standing
        # Without further epochs there is no checkpoint, and the point estimate serves instead.
        if finished and not (folder.has(CHECKPOINT) or (self.point and self.training.end())):
            need = "extend" if standing else "restore its damaged files from"
            raise UserError(f"{folder.path} has no checkpoint to {need}; --force trains it again")
        seconds = self._resume()
        history, end = self.training.history, self.training.end()
        if end and end.epoch < len(history):
            past = (
                f"{folder.path} has already trained for {len(history)} epochs, past the limits "
                "asked for, and is kept as it is; use another runs_dir, or replace it with "
                f"`{self.training.learner.settings.command} --force`"
            )
            if not standing:
                raise UserError(past)
            log.warning(past)
            return standing
        if standing:
            return self._extend(seconds)
        return self._train_or_fail(seconds)

    def _finished_result(self) -> Result | None:
        try:
            stored = self.folder.read_result() if self.folder.has(RESULT) else None
        except NewerFormat:
            raise
        except UserError:  # nothing is lost, because the checkpoint can reproduce it
            return None
        return stored if stored and stored.status == "finished" else None

    def _resume(self) -> float:
        if not self.folder.has(CHECKPOINT):
            return 0.0
        try:
            return self.training.resume(self.folder.read_arrays(CHECKPOINT))
        except NewerFormat:
            raise
        except UserError as error:
            raise UserError(f"{error}; --force starts this run again") from None

    def _extend(self, seconds: float) -> Result:
        try:
            return self._train(seconds, shows_history=False)
        except Diverged as error:
            raise UserError(f"{error}. The earlier result in {self.folder.path} stands") from None

    def _train_or_fail(self, seconds: float) -> Result:
        training, settings = self.training, self.training.learner.settings
        self.folder.write_recipe(settings.command, self.code)
        self.folder.publish(settings, self.opening, training.history)
        try:
            return self._train(seconds, shows_history=True)
        except OSError:
            raise  # a full disk is an interruption, not the run's failure
        except Exception as error:
            epochs_run, model = len(training.history), None
            result = self.opening.updated(status="failed", reason=str(error), epochs_run=epochs_run)
            if not isinstance(error, Diverged):
                with suppress(OSError):
                    self.folder.publish(settings, result)
                raise
        details.info("Failed: %s", result.reason)
        result = result.updated(stop_reason="diverged")
        if training.history:
            training.restore_best()
            result = result.updated(epochs=training.best().epoch)
            model = as_arrays(training.learner)
        self.folder.publish(settings, result, model=model)
        return result

    def _train(self, seconds: float, shows_history: bool) -> Result:
        training, opening, started = self.training, self.opening, time.perf_counter() - seconds
        method = opening.row or f"{opening.posterior}/{opening.prior}"
        self._log_start()
        with self._curves() as draw, closing(training.epochs()) as epochs:
            for line in epochs:
                checkpoint = training.checkpoint(time.perf_counter() - started)
                with stepping_aside():
                    self.folder.write_arrays(CHECKPOINT, checkpoint)
                    if shows_history:
                        self.folder.write_history(training.history)
                details.info("%s  [%s, seed %d]", line, method, opening.seed)
                draw(line)
                self.watch(line)
        training.restore_best()
        best, end = training.best(), training.end()
        result = opening.updated(
            epochs=best.epoch,
            valid_error=best.valid_error,
            epochs_run=len(training.history),
            stop_reason=end and end.reason,
        )
        if training.learner.posterior.overrides("fit"):
            result = self._fitted(result)
        result = self._timed(result, time.perf_counter() - started)
        self.folder.remove_scorings()
        return publish_finished(
            self.folder, result, training.learner, training.dataset, training.history
        )

    def _fitted(self, result: Result) -> Result:
        """Fit the posterior. The checkpoint is left as it was, so an extended run fits afresh."""
        learner, dataset = self.training.learner, self.training.dataset
        fitted = fit_posterior(learner, dataset)
        valid_error = monitor(learner.model(), dataset.valid)[1] if dataset.valid else None
        return result.updated(fitted=fitted, valid_error=valid_error)

    def _timed(self, result: Result, seconds: float) -> Result:
        if not self.point:
            return result.updated(seconds=seconds)
        earlier = self.point.result
        whole = (earlier.seconds or 0) + seconds
        return result.updated(seconds=whole, post_hoc_seconds=seconds, point_estimate=earlier.id)

    def _log_start(self) -> None:
        opening, settings = self.opening, self.training.learner.settings
        sizes = f"{opening.weights} weights, {opening.utterances['train']} training utterances"
        details.info(
            "%s: %s, complexity weight %.4g", opening.folder, sizes, opening.complexity_weight
        )
        if settings.prior.name == "uniform" and getattr(settings.posterior, "sigma", 0) is None:
            log.warning(
                "a learned sigma grows without bound under a uniform prior, so it is capped at %g",
                UNIFORM_SIGMA_CAP,
            )
        if self.point and len(self.training.history) == len(self.point.history):
            details.info("Starting from the point estimate %s", self.point.result.folder)
        elif self.training.history:
            details.info("Resuming after epoch %d", len(self.training.history))

    @contextmanager
    def _curves(self) -> Iterator[Watcher]:
        if not self.training.learner.settings.trainer.tensorboard:
            yield lambda line: None
            return
        from vinn_cli.experiments.tensorboard_log import tensorboard_curves

        with tensorboard_curves(self.folder.path / TENSORBOARD, self.training.history) as draw:
            yield draw


def _limits(result: Result) -> list[int | None]:
    return [result.settings["trainer"].get(limit) for limit in LIMITS]
