"""What a corpus reader returns, and the repeatable choice of held-out speakers."""

import hashlib
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from vinn_cli.errors import UserError

log = logging.getLogger(__name__)

SPLITS = ("train", "valid", "test")
_HELD_OUT_SHARE = 0.1


class Span(NamedTuple):
    """A part of a recording, in seconds."""

    start: float
    end: float | None  # None for the recording's own


@dataclass(frozen=True, slots=True)
class Utterance:
    id: str
    path: Path
    speaker: str  # empty when unknown
    phones: tuple[str, ...]
    split: str
    span: Span | None = None


@dataclass(frozen=True)
class Corpus:
    name: str
    utterances: list[Utterance]
    problems: list[str] = field(default_factory=list)  # reported together with the bad audio
    alphabet: tuple[str, ...] | None = None  # else the phones that training sees
    standard_timit: bool = False


def shuffled(names: Iterable[str]) -> list[str]:
    """An order that depends on the names alone: on no seed, library version or file system."""
    return sorted(set(names), key=lambda name: hashlib.sha256(name.encode()).digest())


def hold_out(
    utterances: list[Utterance], splits: list[str], unit: Callable[[Utterance], str]
) -> list[Utterance]:
    """Move a tenth of the training set's units, such as its speakers, to each of `splits`."""
    units = shuffled(unit(u) for u in utterances if u.split == "train")
    if len(units) <= len(splits):
        raise UserError(
            f"too little to hold out a {' and a '.join(splits)} set: "
            f"the training set has {len(units)} distinct speaker(s) or transcription(s)"
        )
    count = max(1, round(_HELD_OUT_SHARE * len(units)))
    moved = {name: splits[i // count] for i, name in enumerate(units[: count * len(splits)])}
    return [
        replace(u, split=moved.get(unit(u), "train")) if u.split == "train" else u
        for u in utterances
    ]


def with_all_splits(utterances: list[Utterance]) -> list[Utterance]:
    """Make any missing test or validation set from training speakers."""
    present = {utterance.split for utterance in utterances}
    if "train" not in present:
        raise UserError("the corpus has no utterance in the train split")
    missing = [split for split in ("test", "valid") if split not in present]
    if not missing:
        return utterances
    speakers = {u.speaker for u in utterances if u.split == "train"}
    if "" not in speakers and len(speakers) > len(missing):
        return hold_out(utterances, missing, lambda utterance: utterance.speaker)
    log.warning(
        "too few known speakers to hold some out, so the %s set shares voices with training",
        " and the ".join(missing),
    )
    return hold_out(utterances, missing, lambda utterance: " ".join(utterance.phones))
