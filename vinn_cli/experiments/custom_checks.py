"""Tries a user's classes on synthetic input, because mending one of them makes a new run."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from vinn_cli.backends.base import Batch
from vinn_cli.backends.reference.update import Objective, Update, build_optimizer
from vinn_cli.config.settings import Settings
from vinn_cli.data.corpus import Utterance
from vinn_cli.data.prepared import Example
from vinn_cli.features.augmentation import augment_of
from vinn_cli.features.cache import Recording
from vinn_cli.features.extractor import extractor_of
from vinn_cli.model.learner import Learner
from vinn_cli.model.round_trip import check_round_trip
from vinn_cli.training.fitting import call_fit
from vinn_cli.utils.errors import UserError, blaming, described
from vinn_cli.variational import PostHocPosterior

_STAND_IN_PHONES = "abcdef"


def try_first_step(settings: Settings) -> None:
    """Take one step before the corpus is read, so the number of its phones is not yet known."""
    try:
        _after_one_step(settings, _STAND_IN_PHONES)
    except UserError as error:
        trial = f"This was a trial on synthetic input, with {len(_STAND_IN_PHONES) + 1} outputs."
        raise UserError(f"{error}\n{trial}") from error


def try_hooks_and_storage(settings: Settings, alphabet: Sequence[str]) -> None:
    """Take one step with the corpus's phones, call each hook, and check what would be saved."""
    learner, features = _after_one_step(settings, alphabet)
    targets = _targets_in(settings)
    _try_epoch_hooks(learner, targets)
    if _would_a_failed_fit_lose_training(learner):
        examples = [_example_of(frames, alphabet[0]) for frames in features]
        call = f"a trial of fit with {targets}, on {len(examples)} synthetic utterances,"
        call_fit(learner, train=examples, valid=examples, call=call)
    check_round_trip(learner, features[0])


def _targets_in(settings: Settings) -> str:
    return ", ".join(part.target for part in settings.customs.values())


def _after_one_step(
    settings: Settings, alphabet: Sequence[str]
) -> tuple[Learner, list[np.ndarray]]:
    """Return a throwaway learner, and the synthetic features of its step."""
    width, random = extractor_of(settings.features).width, np.random.default_rng(0)
    learner = Learner(settings, alphabet, np.array([[0] * width, [1] * width], np.float32))
    features = [random.standard_normal((frames, width), np.float32) for frames in (90, 71)]
    if augment := augment_of(settings, random):
        augment(features[0], is_long_enough=lambda frames: True)
    optimizer = build_optimizer(settings, learner.posterior, learner.network.layout)
    update = Update(Objective(learner.training_engine(), learner.posterior, 2, 1), optimizer)
    with blaming(f"a first step with {_targets_in(settings)}"), learner.updating():
        update.begin(learner.noise(), rate_share=1)
        update(Batch(features, [np.array([1])] * 2))
        optimizer.load_state_dict(optimizer.state_dict())
        learner.network.output_frames(len(features[0]))
    return learner, features


def _try_epoch_hooks(learner: Learner, targets: str) -> None:
    logits = torch.zeros(3, len(learner.alphabet) + 1, device=learner.device)
    with blaming(f"a trial of after_epoch and logits with {targets}"), torch.no_grad():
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


def _example_of(features: np.ndarray, phone: str) -> Example:
    utterance = Utterance("synthetic", Path(), speaker="", phones=(phone,), split="train")
    recording = Recording(features, file_digest="", seconds=0, digest="", rate=0, oddity=None)
    return Example(utterance, recording)
