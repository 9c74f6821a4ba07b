"""What a corpus reader returns, and the repeatable choice of held-out speakers."""

import hashlib
import logging
import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from vinn_cli.errors import UserError

log = logging.getLogger(__name__)

SPLITS = ("train", "valid", "test")
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "validation", "val", "dev"], "valid"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_HELD_OUT_SHARE = 0.1


class Span(NamedTuple):
    """A part of a recording, in seconds."""

    start: float
    end: float | None  # None for the recording's own


class Source(NamedTuple):
    path: Path
    span: Span | None = None
    channel: int | None = None  # from 0; else they are mixed

    def __str__(self) -> str:
        text = str(self.path) + ("" if self.channel is None else f", channel {self.channel + 1}")
        if self.span is None:
            return text
        start, end = self.span
        return f"{text}, from {start:g} s" + ("" if end is None else f" to {end:g} s")


def span_between(start: str, end: str) -> Span:
    """A start that is empty is 0, and an end that is empty or -1 is the recording's."""
    first, last = seconds_in(start or "0", "start"), seconds_in(end or "-1", "end")
    if first < 0 or -1 != last <= first:
        raise UserError(f"a span cannot run from {first:g} to {last:g} seconds")
    return Span(first, None if last == -1 else last)


def seconds_in(text: str, name: str) -> float:
    with suppress(ValueError):
        if math.isfinite(seconds := float(text.replace(",", "."))):
            return seconds
    raise UserError(f"the {name} is {text[:40]!r}, and must be a number of seconds")


@dataclass(frozen=True, slots=True)
class Utterance:
    id: str
    path: Path
    speaker: str  # empty when unknown
    phones: tuple[str, ...]
    split: str
    span: Span | None = None
    channel: int | None = None
    words: tuple[str, ...] = ()  # where the phones were made from them

    @property
    def source(self) -> Source:
        return Source(self.path, self.span, self.channel)


@dataclass(frozen=True)
class Corpus:
    name: str
    utterances: list[Utterance]
    problems: list[str] = field(default_factory=list)  # reported together with the bad audio
    alphabet: tuple[str, ...] | None = None  # else the phones that training sees
    standard_timit: bool = False


def split_named(name: str) -> str | None:
    """Of a file or folder such as dev, train-clean-100 or an4_test.json."""
    splits = {SPLIT_NAMES.get(word) for word in re.findall(r"[a-z]+", name.lower())} - {None}
    return splits.pop() if len(splits) == 1 else None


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
