"""One run from start to finish: begun, resumed, extended or skipped."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from vinn_cli.config import Settings
from vinn_cli.console import logging_to
from vinn_cli.errors import UserError
from vinn_cli.experiments.results import opening_fields, score_and_save
from vinn_cli.files import locked
from vinn_cli.recognition.runtime import computing
from vinn_cli.runs.folder import CHECKPOINT, LOG, MODEL, RESULT, NewerFormat, RunFolder
from vinn_cli.runs.identity import LIMITS, run_path
from vinn_cli.speech.prepared import PreparedCorpus, prepare
from vinn_cli.training import stopping
from vinn_cli.training.dataset import build_dataset, new_recogniser
from vinn_cli.training.loop import Diverged, Training, describe_epoch
from vinn_cli.variational.posteriors import UNIFORM_SIGMA_CAP

log = logging.getLogger(__name__)


def run_experiment(
    settings: Settings, changed: Sequence[str] = (), force: bool = False
) -> tuple[RunFolder, dict[str, Any]]:
    """`changed` names the keys that were typed, which tells the report a variant from its base."""
    with computing(settings.trainer.threads):
        corpus = prepare(settings.data, settings.features)
        recogniser = new_recogniser(settings, corpus)
        training = Training(recogniser, build_dataset(recogniser, corpus))
        folder = RunFolder(run_path(settings, corpus.corpus.name, corpus.digest))
        with locked(folder.path):
            if force:
                folder.clear()
            with logging_to(folder.path / LOG):
                return folder, _continue(folder, training, corpus, changed)


def _continue(
    folder: RunFolder, training: Training, corpus: PreparedCorpus, changed: Sequence[str]
) -> dict[str, Any]:
    settings, stored = training.recogniser.settings, _stored_result(folder)
    limits = {limit: getattr(settings.trainer, limit) for limit in LIMITS}
    finished = stored is not None and stored["status"] == "finished" and folder.has(MODEL)
    if stored and finished and limits.items() <= stored["settings"]["trainer"].items():
        log.info("Already finished, so skipped; --force trains it again: %s", folder.path)
        return stored

    seconds = 0.0
    if folder.has(CHECKPOINT):
        try:
            seconds = training.resume(folder)
        except NewerFormat:
            raise
        except UserError as error:
            raise UserError(f"{error}; --force starts this run again") from None
    elif finished:
        raise UserError(f"{folder.path} has no checkpoint to extend; --force trains it again")
    end = stopping.stop(training.history, settings.trainer)
    if end and end[0] < len(training.history):
        past = (
            f"{folder.path} has already trained for {len(training.history)} epochs, past the "
            "limits asked for, and is kept as it is; use another runs_dir, or --force to replace it"
        )
        if not (stored and finished):
            raise UserError(past)
        log.warning(past)
        return stored

    result = opening_fields(training.recogniser, corpus, training.dataset)
    result["changed"] = sorted(changed)
    folder.write_settings(settings)
    folder.write_result(result)
    try:
        result |= _train(folder, training, result, seconds)
    except OSError:
        raise  # a full disk is an interruption, not the run's failure
    except Exception as error:
        result |= {"status": "failed", "reason": str(error), "epochs_run": len(training.history)}
        if not isinstance(error, Diverged):
            with suppress(OSError):
                folder.write_result(result)
            raise
        result["stop_reason"] = "diverged"
        log.info("Failed: %s", error)
        if training.history:
            training.restore_best()
            training.recogniser.save(folder)
            result["epochs"] = stopping.best_epoch(training.history, settings.trainer)
    folder.write_result(result)
    return result


def _stored_result(folder: RunFolder) -> dict[str, Any] | None:
    """A damaged result is no loss: the checkpoint gives it again."""
    try:
        stored = folder.read_result() if folder.has(RESULT) else {}
    except NewerFormat:
        raise
    except UserError:
        return None
    return stored if "settings" in stored else None


def _train(
    folder: RunFolder, training: Training, result: dict[str, Any], seconds: float
) -> dict[str, Any]:
    settings, started = training.recogniser.settings, time.perf_counter() - seconds
    log.info(
        "%s: %d weights, %d training utterances, complexity weight %.4g",
        *(folder.path.name, result["weights"], len(training.dataset.train)),
        result["complexity_weight"],
    )
    if settings.prior.name == "uniform" and getattr(settings.posterior, "sigma", 0) is None:
        log.warning(
            "a learned sigma grows without bound under a uniform prior, so it is capped at %g",
            UNIFORM_SIGMA_CAP,
        )
    if training.history:
        log.info("Resuming after epoch %d", len(training.history))
        folder.write_history(training.history)
    for line in training.epochs():
        training.save(folder, time.perf_counter() - started)
        folder.write_history(training.history)
        log.info(
            "%s  [%s, seed %d]", describe_epoch(line), result["row"] or result["id"], settings.seed
        )
    training.restore_best()
    closing = score_and_save(training.recogniser, training.dataset, folder)
    return closing | training.outcome() | {"seconds": time.perf_counter() - started}
