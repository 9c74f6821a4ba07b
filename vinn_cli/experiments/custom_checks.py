"""Tries a user's classes on synthetic input, because mending one of them makes a new run."""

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
from vinn_cli.training.fitting import call_fit
from vinn_cli.utils.errors import UserError, blaming, described
from vinn_cli.variational import PostHocPosterior


def try_custom_classes(settings: Settings) -> None:
    """Take one step and call each hook. A failure is a `UserError` that names the classes."""
    width, random = extractor_of(settings.features).width, np.random.default_rng(0)
    learner = Learner(settings, "abcdef", np.array([[0] * width, [1] * width], np.float32))
    features = [random.standard_normal((frames, width), np.float32) for frames in (90, 71)]
    if augment := augment_of(settings, random):
        augment(features[0], is_long_enough=lambda frames: True)
    targets = ", ".join(part.target for part in settings.customs.values())
    _try_step(learner, features, targets)
    _try_epoch_hooks(learner, targets)
    if _would_a_failed_fit_lose_training(learner):
        examples = [_example_of(frames, learner.alphabet[0]) for frames in features]
        call = f"a first fit with {targets}, on {len(examples)} synthetic utterances,"
        call_fit(learner, train=examples, valid=examples, call=call)


def _try_step(learner: Learner, features: list[np.ndarray], targets: str) -> None:
    optimizer = build_optimizer(learner.settings, learner.posterior, learner.network.layout)
    update = Update(Objective(learner.training_engine(), learner.posterior, 2, 1), optimizer)
    with blaming(f"a first step with {targets}"), learner.updating():
        update.begin(learner.noise(), rate_share=1)
        update(Batch(features, [np.array([1])] * 2))
        optimizer.load_state_dict(optimizer.state_dict())
        learner.network.output_frames(len(features[0]))


def _try_epoch_hooks(learner: Learner, targets: str) -> None:
    logits = torch.zeros(3, len(learner.alphabet) + 1, device=learner.device)
    with blaming(f"a first epoch with {targets}"), torch.no_grad():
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
