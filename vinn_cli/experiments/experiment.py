"""Takes one run from start to finish: it is started, resumed, extended, repaired or skipped."""

import functools
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass

from vinn_cli.config.data import DataConfig
from vinn_cli.config.features import FeaturesConfig
from vinn_cli.config.settings import Settings
from vinn_cli.config.trainer import Machine
from vinn_cli.data.prepared import PreparedCorpus, UnsplitCorpus, count_hours, read_examples
from vinn_cli.evaluation.provenance import split_for
from vinn_cli.evaluation.scorer import by_decoder_of
from vinn_cli.experiments.memory import room_for
from vinn_cli.experiments.preflight import checked_start
from vinn_cli.experiments.results import opening_result, publish_finished
from vinn_cli.features.extractor import extractor_of
from vinn_cli.model.building import network_of
from vinn_cli.model.runtime import computing
from vinn_cli.model.storage import as_arrays
from vinn_cli.runs.folder import CHECKPOINT, LOG, RESULT, TENSORBOARD, NewerFormat, RunFolder
from vinn_cli.runs.identity import LIMITS, Identity, find_run
from vinn_cli.runs.records import Epoch, Result
from vinn_cli.training.dataset import alphabet_of, build_dataset, new_learner
from vinn_cli.training.loop import Diverged, Training
from vinn_cli.training.sizing import sized
from vinn_cli.utils.console import details, logging_to
from vinn_cli.utils.cores import free_cores
from vinn_cli.utils.errors import UserError
from vinn_cli.utils.files import locked
from vinn_cli.utils.turns import stepping_aside
from vinn_cli.variational.posteriors import UNIFORM_SIGMA_CAP

log = logging.getLogger(__name__)

Watcher = Callable[[Epoch], object]


def run_experiment(
    settings: Settings,
    typed: tuple[str, ...],
    submission: str,
    force: bool,
    watch: Watcher,
    on_sized: Callable[[Settings], object] = lambda settings: None,
    is_alone: bool = False,
) -> tuple[RunFolder, Result]:
    """Bring the run with these settings to its end, and return its folder and its result.

    Args:
        settings: The run's settings, whose `auto` sizes are not yet resolved.
        typed: The keys that were set on the command line.
        submission: An id that all jobs of one command share, even when one is requeued.
        force: Whether to discard a stored run and train it again.
        watch: Called with the record of each epoch.
        on_sized: Called with the settings once their sizes are resolved.
        is_alone: Whether this is the only job, which may then use all free cores for features.
    """
    with computing(settings.trainer.threads), ExitStack() as stack:
        settings, start = checked_start(settings, typed)
        machine = settings.trainer.machine
        if is_alone and "trainer.threads" not in typed:  # threads do not change the features
            machine = machine.model_copy(update={"threads": max(machine.threads, free_cores())})
        unsplit = _read_once(submission, settings.data, settings.features, machine)
        corpus = split_for(settings, unsplit)
        asked = _for_corpus(settings, corpus)
        asked = start.for_phones(asked, alphabet_of(asked, corpus)) if start else asked
        on_sized(asked)
        identity = Identity.of(asked, corpus.digest, extractor_of(asked.features).probe())
        folder, run_id = find_run(asked, corpus.corpus.name, identity)
        lengths = [len(recording.features) for _, recording in corpus.splits["train"]]
        network, width = network_of(asked, outputs=2), extractor_of(asked.features).width
        stack.enter_context(room_for(asked, network, width, lengths))
        if start:
            learner = start.learner(asked, alphabet_of(asked, corpus))
        else:
            learner = new_learner(asked, corpus)
        dataset = build_dataset(learner, corpus)
        with locked(folder.path):
            if force:
                folder.clear_once(submission)
            opening = opening_result(learner, corpus, dataset, typed, folder, run_id)
            with logging_to(folder.path / LOG):
                result = _Run(folder, Training(learner, dataset), opening, watch).complete()
            has_its_decoder = result.settings["decoding"] == opening.settings["decoding"]
            if result.status == "finished" and not has_its_decoder:
                result = by_decoder_of(asked, folder, result)
            return folder, result


def _for_corpus(settings: Settings, corpus: PreparedCorpus) -> Settings:
    train = corpus.splits["train"]
    hours = count_hours(train)
    if settings.protocol.name == "quick" and hours > 1:
        log.info(
            "With %.1f hours of speech, protocol=modern makes far fewer errors than quick", hours
        )
    return sized(settings, len(train), hours)


@functools.lru_cache(maxsize=1)
def _read_once(
    submission: str, data: DataConfig, features: FeaturesConfig, machine: Machine
) -> UnsplitCorpus:
    return read_examples(data, features, machine)


@dataclass
class _Run:
    folder: RunFolder
    training: Training
    opening: Result
    watch: Watcher

    def complete(self) -> Result:
        """Finish the run. An earlier result and its files remain until a newer one is ready."""
        folder, finished = self.folder, self._finished_result()
        standing = finished if finished and folder.is_whole(finished) else None
        if standing and _limits(standing) == _limits(self.opening):
            details.info("Already finished, so skipped; --force trains it again: %s", folder.path)
            return standing
        if finished and not folder.has(CHECKPOINT):
            need = "extend" if standing else "restore its damaged files from"
            raise UserError(f"{folder.path} has no checkpoint to {need}; --force trains it again")
        seconds = self._resume()
        history, end = self.training.history, self.training.end()
        if end and end.epoch < len(history):
            past = (
                f"{folder.path} has already trained for {len(history)} epochs, past the limits "
                "asked for, and is kept as it is; use another runs_dir, or --force to replace it"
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
            seconds=time.perf_counter() - started,
        )
        self.folder.remove_scorings()
        return publish_finished(
            self.folder, result, training.learner, training.dataset, training.history
        )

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
        if self.training.history:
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
