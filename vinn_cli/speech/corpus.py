"""What a corpus reader returns."""

import hashlib
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from vinn_cli.errors import UserError

SPLITS = ("train", "valid", "test")
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "validation", "val", "dev"], "valid"),
    **dict.fromkeys(["test", "testing"], "test"),
}


class Span(NamedTuple):
    """A part of a recording, in seconds."""

    start: float
    end: float | None  # None for the recording's own


class Source(NamedTuple):
    path: Path
    span: Span | None = None
    channel: int | None = None  # from 0; else they are mixed

    @property
    def start(self) -> float:
        return self.span.start if self.span else 0.0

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
    place: str = field(default="", compare=False)  # the file and the line that give its labels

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
    # The utterances that are left out, each with the words that the lexicon lacks.
    unpronounced: dict[str, list[str]] = field(default_factory=dict)


def split_named(name: str) -> str | None:
    """Of a file or folder such as dev, train-clean-100 or an4_test.json."""
    splits = {SPLIT_NAMES.get(word) for word in re.findall(r"[a-z]+", name.lower())} - {None}
    return splits.pop() if len(splits) == 1 else None


def shuffled(names: Iterable[str]) -> list[str]:
    """An order that depends on the names alone: on no seed, library version or file system."""
    return sorted(set(names), key=lambda name: hashlib.sha256(name.encode()).digest())
