"""Tries a user's classes on synthetic input, because mending one of them makes a new run."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from vinn_cli.backends.base import Batch
from vinn_cli.backends.reference.update import Objective, Update, build_optimizer
from vinn_cli.config.settings import Settings
from vinn_cli.data.corpus import Utterance
from vinn_cli.data.prepared import Example
from vinn_cli.experiments.warm_start import WarmStart
from vinn_cli.features.augmentation import augment_of
from vinn_cli.features.cache import Recording
from vinn_cli.features.extractor import extractor_of
from vinn_cli.model.learner import Learner
from vinn_cli.model.round_trip import check_round_trip
from vinn_cli.training.fitting import call_fit
from vinn_cli.utils.console import silenced
from vinn_cli.utils.errors import UserError, blaming, described
from vinn_cli.variational import PostHocPosterior

log = logging.getLogger(__name__)

_STAND_IN_PHONES = "abcdef"
# A sound `fit` may raise these after one epoch on two utterances. A misspelling raises others.
_FOR_WANT_OF_DATA = (ArithmeticError, AssertionError, LookupError, RuntimeError, ValueError)


def try_first_step(settings: Settings) -> None:
    """Take one step before the corpus is read, so the number of its phones is not yet known."""
    try:
        learner = _untrained(settings, _STAND_IN_PHONES)
        _try_step(learner, _synthetic_features(learner))
    except UserError as error:
        trial = f"This was a trial on synthetic input, with {len(_STAND_IN_PHONES) + 1} outputs."
        raise UserError(f"{error}\n{trial}") from error


def try_hooks_and_storage(
    settings: Settings, alphabet: Sequence[str], start: WarmStart | None
) -> None:
    """Take one step from the run's own start, call each hook, and check what would be saved."""
    with silenced():  # the run's own learner says the same
        learner = start.learner(settings, alphabet) if start else _untrained(settings, alphabet)
    features = _synthetic_features(learner)
    _try_step(learner, features)
    _try_epoch_hooks(learner)
    if _would_a_failed_fit_lose_training(learner):
        try:
            _try_fit(learner, features)
        except UserError as error:
            if not isinstance(error.__cause__, _FOR_WANT_OF_DATA):
                raise
            log.warning("%s. If that is not for want of data, stop this run and mend it", error)
            return
    check_round_trip(learner, features[0])


def _targets_of(learner: Learner) -> str:
    return ", ".join(part.target for part in learner.settings.customs.values())


def _untrained(settings: Settings, alphabet: Sequence[str]) -> Learner:
    width = extractor_of(settings.features).width
    return Learner(settings, alphabet, np.array([[0] * width, [1] * width], np.float32))


def _synthetic_features(learner: Learner) -> list[np.ndarray]:
    width, random = learner.inputs.width, np.random.default_rng(0)
    return [random.standard_normal((frames, width), np.float32) for frames in (90, 71)]


def _try_step(learner: Learner, features: list[np.ndarray]) -> None:
    if augment := augment_of(learner.settings, np.random.default_rng(0)):
        augment(features[0], is_long_enough=lambda frames: True)
    optimizer = build_optimizer(learner.settings, learner.posterior, learner.network.layout)
    update = Update(Objective(learner.training_engine(), learner.posterior, 2, 1), optimizer)
    with blaming(f"a first step with {_targets_of(learner)}"), learner.updating():
        update.begin(learner.noise(), rate_share=1)
        update(Batch(features, [np.array([1])] * 2))
        optimizer.load_state_dict(optimizer.state_dict())
        learner.network.output_frames(len(features[0]))


def _try_epoch_hooks(learner: Learner) -> None:
    logits = torch.zeros(3, len(learner.alphabet) + 1, device=learner.device)
    with blaming(f"a trial of after_epoch and logits with {_targets_of(learner)}"), torch.no_grad():
        learner.posterior.after_epoch()
        adjust_logits = learner.model().adjust_logits
        adjusted = adjust_logits(logits) if adjust_logits else logits
    if getattr(adjusted, "shape", None) != logits.shape:
        raise UserError(
            f"the posterior's logits(logits) returned {described(adjusted)}; expected a tensor of "
            f"shape {list(logits.shape)}"
        )


def _would_a_failed_fit_lose_training(learner: Learner) -> bool:
    """A post-hoc posterior loses only its further epochs, as its point estimate is another run."""
    posterior = learner.posterior
    has_own_epochs = not isinstance(posterior, PostHocPosterior) or posterior.epochs > 0
    return "posterior" in learner.settings.customs and posterior.overrides("fit") and has_own_epochs


def _try_fit(learner: Learner, features: list[np.ndarray]) -> None:
    examples = [_example_of(frames, learner.alphabet[0]) for frames in features]
    call = f"a trial of fit with {_targets_of(learner)}, after one epoch on synthetic utterances,"
    call_fit(learner, train=examples, valid=examples, call=call)


def _example_of(features: np.ndarray, phone: str) -> Example:
    utterance = Utterance("synthetic", Path(), speaker="", phones=(phone,), split="train")
    recording = Recording(features, file_digest="", seconds=0, digest="", rate=0, oddity=None)
    return Example(utterance, recording)
