"""Turns settings into a run: reads its corpus, builds its learner and finds its folder."""

import functools
import logging
from collections.abc import Callable
from contextlib import ExitStack

from vinn_cli.config.data import DataConfig
from vinn_cli.config.features import FeaturesConfig
from vinn_cli.config.settings import Settings
from vinn_cli.config.trainer import Machine
from vinn_cli.data.prepared import PreparedCorpus, UnsplitCorpus, count_hours, read_examples
from vinn_cli.evaluation.provenance import split_for
from vinn_cli.evaluation.scorer import by_decoder_of
from vinn_cli.experiments.custom_checks import try_hooks_and_storage
from vinn_cli.experiments.memory import room_for
from vinn_cli.experiments.point_estimate import PointEstimate, like_its_point_estimate
from vinn_cli.experiments.preflight import checked_start
from vinn_cli.experiments.results import opening_result
from vinn_cli.experiments.run import Run, Watcher
from vinn_cli.features.extractor import extractor_of
from vinn_cli.model.building import is_post_hoc, network_of
from vinn_cli.model.custom_code import code_of, make_importable
from vinn_cli.model.round_trip import stateful_targets
from vinn_cli.model.runtime import computing
from vinn_cli.runs.folder import LOG, RunFolder
from vinn_cli.runs.identity import Identity, find_run
from vinn_cli.runs.records import Result
from vinn_cli.training.dataset import alphabet_of, build_dataset, new_learner
from vinn_cli.training.loop import Training
from vinn_cli.training.post_hoc import PostHocTraining
from vinn_cli.training.sizing import sized
from vinn_cli.utils.console import logging_to
from vinn_cli.utils.cores import free_cores
from vinn_cli.utils.errors import Infeasible, UserError
from vinn_cli.utils.files import locked

log = logging.getLogger(__name__)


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
        make_importable(settings)
        if is_post_hoc(settings):
            settings = like_its_point_estimate(settings)
        settings, start = checked_start(settings, typed)
        code = code_of(settings)
        machine = settings.trainer.machine
        if is_alone and "trainer.threads" not in typed:  # threads do not change the features
            machine = machine.model_copy(update={"threads": max(machine.threads, free_cores())})
        unsplit = _read_once(submission, settings.data, settings.features, machine)
        corpus = split_for(settings, unsplit)
        asked = _for_corpus(settings, corpus)
        asked = start.for_phones(asked, alphabet_of(asked, corpus)) if start else asked
        if stateful_targets(asked):
            try_hooks_and_storage(asked, alphabet_of(asked, corpus), start)
        point = None
        if is_post_hoc(asked):
            _check_post_hoc(asked, corpus)
            point = _point_estimate(asked, typed, submission, watch, on_sized, is_alone)
            asked = point.named_in(asked)
        on_sized(asked)
        identity = Identity.of(asked, corpus.digest, extractor_of(asked.features).probe())
        folder, run_id = find_run(asked, corpus.corpus.name, identity)
        lengths = [len(recording.features) for _, recording in corpus.splits["train"]]
        network, width = network_of(asked, outputs=2), extractor_of(asked.features).width
        stack.enter_context(room_for(asked, network, width, lengths))
        if point:
            learner = point.learner(asked)
        elif start:
            learner = start.learner(asked, alphabet_of(asked, corpus))
        else:
            learner = new_learner(asked, corpus)
        dataset = build_dataset(learner, corpus)
        with locked(folder.path):
            if force:
                folder.clear_once(submission)
            opening = opening_result(learner, corpus, dataset, typed, folder, run_id)
            with logging_to(folder.path / LOG):
                if point:
                    training: Training = PostHocTraining(learner, dataset, point.history)
                else:
                    training = Training(learner, dataset)
                result = Run(folder, training, opening, watch, code, point).complete()
            has_its_decoder = result.settings["decoding"] == opening.settings["decoding"]
            if result.status == "finished" and not has_its_decoder:
                result = by_decoder_of(asked, folder, result)
            return folder, result


def _check_post_hoc(settings: Settings, corpus: PreparedCorpus) -> None:
    """Refuse what would otherwise fail only after the point estimate has been trained."""
    if not corpus.splits["valid"]:
        raise UserError(
            f"posterior={settings.posterior.name} is fitted after training, and needs a corpus "
            "with a validation set"
        )
    if "posterior" not in settings.customs and (
        blocks := settings.posterior.options().get("blocks")
    ):
        network_of(settings, outputs=2).layout.matching(blocks)


def _point_estimate(
    settings: Settings,
    typed: tuple[str, ...],
    submission: str,
    watch: Watcher,
    on_sized: Callable[[Settings], object],
    is_alone: bool,
) -> PointEstimate:
    """Return the finished run with a delta posterior, and train it first if need be.

    `--force` does not reach it, because other runs may share it.
    """
    assert settings.point_estimate
    typed = tuple(key for key in typed if not key.startswith("posterior."))
    folder, result = run_experiment(
        settings.point_estimate, typed, submission, False, watch, on_sized, is_alone
    )
    if result.status != "finished":
        raise Infeasible(f"its point estimate failed: {result.reason} ({folder.path})")
    with locked(folder.path, quietly=True):  # another job may be extending it
        return PointEstimate.read(folder)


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
