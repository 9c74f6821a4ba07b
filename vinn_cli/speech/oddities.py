"""Warnings about a corpus that can be trained on, but whose figures would mislead."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from vinn_cli.speech.audio import SILENCE, Sound
from vinn_cli.speech.corpus import Utterance

if TYPE_CHECKING:  # it brings torch, which reading a corpus does without
    from vinn_cli.speech.cache import Recording

log = logging.getLogger(__name__)

Pairs = Sequence[tuple[Utterance, "Recording"]]


def _warn(what: str, names: Iterable[str]) -> None:
    if found := list(dict.fromkeys(names)):
        some = "; ".join(found[:5] + ["..."] * (len(found) > 5))
        log.warning("%d %s: %s", len(found), what, some)


def warn_of_shared_speakers(utterances: Sequence[Utterance]) -> None:
    splits = Counter(speaker for speaker, _ in {(u.speaker, u.split) for u in utterances})
    shared = sorted(speaker for speaker, count in splits.items() if speaker and count > 1)
    _warn("speaker(s) are in more than one split, which flatters the test error", shared)


def warn_of_odd_audio(pairs: Pairs, sample_rate: int) -> None:
    odd = defaultdict(list)
    for utterance, recording in pairs:
        if recording.oddity:
            odd[recording.oddity].append(str(utterance.source))
        if band := _narrow_band(recording.rate, sample_rate):
            odd[band].append(str(utterance.path))
    for oddity, names in odd.items():
        _warn(f"recording(s) have {oddity}", names)


def noting_oddities(name: str, pieces: Iterable[Sound], sample_rate: int) -> Iterator[Sound]:
    """The pieces of one recording. A silent piece is odd only if all are."""
    oddities = set()
    for piece in pieces:
        oddities.add(piece.oddity or _narrow_band(piece.rate, sample_rate))
        yield piece
    for oddity in oddities - {None, SILENCE} if len(oddities) > 1 else oddities - {None}:
        log.warning("%s has %s", name, oddity)


def _narrow_band(rate: int, sample_rate: int) -> str | None:
    return (
        f"a rate of {rate} Hz, below the features' {sample_rate} Hz" if rate < sample_rate else None
    )


def warn_of_shared_audio(pairs: Pairs) -> None:
    """By content, so under any name."""
    same_samples, same_file = defaultdict(list), defaultdict(list)
    for utterance, recording in pairs:
        same_samples[recording.digest].append(utterance)
        same_file[recording.file_digest, utterance.channel].append(utterance)
    twins = [(first, other) for first, *others in same_samples.values() for other in others]
    leaks = [(a, b) for a, b in twins if a.split != b.split]
    cut = [
        in_file for in_file in same_file.values() if any(utterance.span for utterance in in_file)
    ]
    leaks += [pair for in_file in cut for pair in _overlaps(in_file)]
    _warn("recording(s) or span(s) are in two splits, which flatters the error", map(_both, leaks))
    _warn(
        "recording(s) are listed twice or more",
        (_both(p) for p in twins if p[0].split == p[1].split),
    )
    tested = [in_file for in_file in cut if {"test"} < {utterance.split for utterance in in_file}]
    _warn(
        "recording(s) have spans in the test set and in another",
        (str(in_file[0].path) for in_file in tested),
    )


def _both(pair: tuple[Utterance, Utterance]) -> str:
    return " and ".join(sorted(f"{one.source} ({one.split})" for one in pair))


def _overlaps(utterances: list[Utterance]) -> Iterator[tuple[Utterance, Utterance]]:
    def limits(utterance: Utterance) -> tuple[float, float]:
        start, end = utterance.span or (0, None)
        return start, end or math.inf

    latest: dict[str, Utterance] = {}  # of each split so far, the one that ends last
    for current in sorted(utterances, key=limits):
        for split, other in latest.items():
            if split != current.split and limits(current)[0] < limits(other)[1]:
                yield other, current
        latest[current.split] = max(
            latest.get(current.split, current), current, key=lambda u: limits(u)[1]
        )
