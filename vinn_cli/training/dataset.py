"""Selects the utterances that a run trains on, and derives its complexity weight from them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from vinn_cli.audio.seen_audio import SeenAudio
from vinn_cli.config.settings import Settings
from vinn_cli.data.prepared import Example, PreparedCorpus, count_phones, warn_of_unknown_phones
from vinn_cli.features.normalisation import InputStage
from vinn_cli.model.learner import Learner
from vinn_cli.model.scoring import warn_of_failures
from vinn_cli.utils.errors import Infeasible

log = logging.getLogger(__name__)

# Roughly the size of TIMIT's training set, on which the paper's untempered objective worked.
_TIMIT_PHONES = 140_000


@dataclass(frozen=True)
class Dataset:
    train: list[Example]
    valid: list[Example]  # empty when it has been merged into the training set
    test: list[Example]
    skipped: int  # training utterances that the network cannot emit
    complexity_weight: float  # beta, which multiplies the KL term
    seen_audio: SeenAudio


def alphabet_of(settings: Settings, corpus: PreparedCorpus) -> Sequence[str]:
    return corpus.alphabet(corpus.train_and_valid(settings.trains_on_valid)[0])


def new_learner(settings: Settings, corpus: PreparedCorpus) -> Learner:
    train, _ = corpus.train_and_valid(settings.trains_on_valid)
    inputs = InputStage.fitted(settings.features, [example.recording.features for example in train])
    return Learner(settings, corpus.alphabet(train), inputs.standardiser)


def build_dataset(learner: Learner, corpus: PreparedCorpus) -> Dataset:
    offered, valid = corpus.train_and_valid(learner.settings.trains_on_valid)
    model = learner.model()
    warn_of_failures(model, offered + valid + corpus.splits["test"])
    train = [example for example in offered if model.can_emit(example)]
    if not train:
        raise Infeasible(
            "every training utterance has more phones than the network has output frames: "
            "check the labels, or lower features.stack or model.windows"
        )
    if skipped := len(offered) - len(train):
        log.warning(
            "skipped %d of %d training utterances that have more phones than output frames, "
            "such as %s",
            skipped,
            len(offered),
            next(e.utterance.id for e in offered if not model.can_emit(e)),
        )
    warn_of_unknown_phones(learner.alphabet, "valid", valid)
    warn_of_unknown_phones(learner.alphabet, "test", corpus.splits["test"])
    weight = _complexity_weight(learner, count_phones(train))
    seen_audio = corpus.seen_audio(learner.settings.trains_on_valid)
    return Dataset(train, valid, corpus.splits["test"], skipped, weight, seen_audio)


def _complexity_weight(learner: Learner, phones: int) -> float:
    """Return beta, the factor on the KL term in L^E + beta L^C.

    Under `auto` it is proportional to the number of training phones, up to 1. A small corpus
    therefore gets a tempered posterior.
    """
    trainer = learner.settings.trainer
    if trainer.complexity_weight != "auto":
        return float(trainer.complexity_weight)
    if trainer.phones_per_weight is None:
        return min(1.0, phones / _TIMIT_PHONES)
    return min(1.0, phones / (trainer.phones_per_weight * learner.network.layout.size))
