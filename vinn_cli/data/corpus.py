"""The types that a corpus reader returns, and the names of the splits."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from vinn_cli.audio.source import ArchiveEntry, Source, Span

SPLITS = ("train", "valid", "test")
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "validation", "val", "dev"], "valid"),
    **dict.fromkeys(["test", "testing"], "test"),
}


@dataclass(frozen=True, slots=True)
class Utterance:
    id: str
    path: Path
    speaker: str  # empty when unknown
    phones: tuple[str, ...]
    split: str
    span: Span | None = None
    channel: int | None = None
    words: tuple[str, ...] = ()  # set if the phones were derived from words
    place: str = field(default="", compare=False)  # the file and the line that give its labels
    entry: ArchiveEntry | None = None  # set if Kaldi's feats.scp gives its frames

    @property
    def source(self) -> Source:
        return Source(self.path, self.span, self.channel, self.entry)


@dataclass(frozen=True)
class Corpus:
    name: str
    utterances: list[Utterance]
    problems: list[str] = field(default_factory=list)  # reported together with the bad audio
    alphabet: tuple[str, ...] | None = None  # None means the phones of the training set
    standard_timit: bool = False
    # The utterances that are left out, each with the words that the lexicon lacks.
    unpronounced: dict[str, list[str]] = field(default_factory=dict)


def split_named(name: str) -> str | None:
    """Return the split that a name such as dev, train-clean-100 or an4_test.json implies."""
    splits = {SPLIT_NAMES.get(word) for word in re.findall(r"[a-z]+", name.lower())} - {None}
    return splits.pop() if len(splits) == 1 else None


def shuffled(names: Iterable[str]) -> list[str]:
    """Return the distinct names in a pseudo-random order that depends on the names alone.

    No seed, library version or file system can change it.
    """
    return sorted(set(names), key=lambda name: hashlib.sha256(name.encode()).digest())
