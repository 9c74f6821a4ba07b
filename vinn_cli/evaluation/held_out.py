"""Chooses the utterances that `evaluate` scores. Training speech never counts as held out."""

import logging
from dataclasses import replace
from typing import NamedTuple

from vinn_cli.audio.seen_audio import SeenAudio
from vinn_cli.config.settings import ModelSettings
from vinn_cli.data.prepared import Example, UnsplitCorpus
from vinn_cli.evaluation.provenance import as_trained, audio_seen_by
from vinn_cli.runs.vinn_file import Stored
from vinn_cli.utils.errors import UserError

log = logging.getLogger(__name__)


class Chosen(NamedTuple):
    corpus: str
    split: str
    examples: list[Example]
    trained_on: int | None  # how many examples were seen in training; None if that is unknown
    left_out: int  # how many utterances were left out because they were seen in training


def choose_examples(
    source: Stored, settings: ModelSettings, corpus: UnsplitCorpus, asked: str | None
) -> Chosen:
    seen_audio, name = audio_seen_by(source, corpus), corpus.corpus.name
    if prepared := as_trained(source, corpus):
        split = asked or "test"
        offered = corpus.examples if split == "all" else prepared.splits[split]
    else:
        log.info("This is not the corpus that the run was trained on, or it has changed")
        is_related = any(
            "train" in seen_audio.splits_with(example.fingerprint) for example in corpus.examples
        )
        can_be_unsplit = settings.data.name in ("manifest", "kaldi", "annotations")
        is_unsplit = can_be_unsplit and corpus.named == {"train"}
        split = asked or ("all" if is_unsplit and not is_related else "test")
        offered = _in_changed_corpus(corpus, split, seen_audio if is_related else None)
    if not offered:
        raise UserError(f"{name} has no {split} set; --split all scores every utterance")
    unseen = [example for example in offered if not seen_audio.has_trained_on(example.fingerprint)]
    trained_on = len(offered) - len(unseen)
    # A count of zero is reported only if the record can rule out copies of training speech.
    zero_or_unknown = 0 if prepared or _can_tell(source, seen_audio, unseen) else None
    if asked in ("train", "all"):
        return Chosen(name, split, offered, trained_on or zero_or_unknown, left_out=0)
    if not unseen:
        raise UserError(
            f"this model has trained on all {len(offered)} utterances of {name}'s {split} set; "
            "--split all scores them as training speech"
        )
    if trained_on:
        log.warning("left out %d utterance(s) that this model has trained on", trained_on)
    return Chosen(name, split, unseen, trained_on=zero_or_unknown, left_out=trained_on)


def _can_tell(source: Stored, seen_audio: SeenAudio, examples: list[Example]) -> bool:
    """Return whether absence from the model's record proves that it never trained on them."""
    unsure = [example for example in examples if not seen_audio.can_tell(example.fingerprint)]
    if not unsure:
        return True
    reason = (
        "their files are lossy" if seen_audio.knows_recordings else "it knows only its own files"
    )
    log.warning(
        "%s cannot tell whether it has trained on a copy of %d of these utterances, as %s",
        *(source.path.name, len(unsure), reason),
    )
    return False


def _in_changed_corpus(
    corpus: UnsplitCorpus, split: str, seen_audio: SeenAudio | None
) -> list[Example]:
    """Return a split's examples. `seen_audio` is given if the model trained on this corpus."""
    if split == "all":
        return corpus.examples
    if seen_audio and (split == "train" or split not in corpus.named):
        return _as_recorded(corpus, split, seen_audio.only(split))
    if "train" not in corpus.named or (split in corpus.named and split != "train"):
        return [example for example in corpus.examples if example.utterance.split == split]
    return corpus.split().splits[split]


def _as_recorded(corpus: UnsplitCorpus, split: str, own: SeenAudio) -> list[Example]:
    """Return the recorded split's utterances if all are present, or else those that overlap it."""
    wanted = {fingerprint.samples for _, fingerprint in own.entries}
    found = [example for example in corpus.examples if example.fingerprint.samples in wanted]
    if {example.fingerprint.samples for example in found} != wanted:
        found = [example for example in corpus.examples if own.splits_with(example.fingerprint)]
    if not found:
        raise UserError(
            f"{corpus.corpus.name} holds speech that this model has trained on, and nothing that "
            f"is known to be its {split} set; --split all scores every utterance"
        )
    log.info("Scoring the %d utterance(s) of its own %s set that are there", len(found), split)
    return [
        example._replace(utterance=replace(example.utterance, split=split)) for example in found
    ]
