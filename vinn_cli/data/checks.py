"""Warnings about a corpus that can be trained on, but whose figures would mislead."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from vinn_cli.audio.reading import SILENCE, Sound
from vinn_cli.data.corpus import Utterance

if TYPE_CHECKING:  # it imports torch, which reading a corpus does not need
    from vinn_cli.features.cache import Recording

log = logging.getLogger(__name__)

Pairs = Sequence[tuple[Utterance, "Recording"]]


def _warn(what: str, names: Iterable[str]) -> None:
    if found := list(dict.fromkeys(names)):
        some = "; ".join([*found[:5], "..."] if len(found) > 5 else found)
        log.warning("%d %s: %s", len(found), what, some)


def warn_of_shared_speakers(utterances: Sequence[Utterance]) -> None:
    splits = Counter(speaker for speaker, _ in {(u.speaker, u.split) for u in utterances})
    shared = sorted(speaker for speaker, count in splits.items() if speaker and count > 1)
    _warn("speaker(s) are in more than one split, which makes the test error too low", shared)


def warn_of_odd_audio(pairs: Pairs, sample_rate: int) -> None:
    odd = defaultdict(list)
    for utterance, recording in pairs:
        if recording.oddity:
            odd[recording.oddity].append(str(utterance.source))
        if band := _narrow_band(recording.rate, sample_rate):
            odd[band].append(str(utterance.path))
    for oddity, names in odd.items():
        _warn(f"recording(s) have {oddity}", names)


def warning_of_anomalies(name: str, pieces: Iterable[Sound], sample_rate: int) -> Iterator[Sound]:
    """Yield the pieces of one recording, and then warn of any anomalies in them.

    Silence is reported only if every piece is silent.
    """
    oddities = set()
    for piece in pieces:
        oddities.add(piece.oddity or _narrow_band(piece.rate, sample_rate))
        yield piece
    ignored = {None, SILENCE} if len(oddities) > 1 else {None}
    for oddity in oddities - ignored:
        log.warning("%s has %s", name, oddity)


def _narrow_band(rate: int, sample_rate: int) -> str | None:
    return (
        f"a rate of {rate} Hz, below the features' {sample_rate} Hz" if rate < sample_rate else None
    )


def warn_of_shared_audio(pairs: Pairs) -> None:
    """Warn of duplicated audio. It is matched by content, so its file name does not matter."""
    same_samples, same_file = defaultdict(list), defaultdict(list)
    for utterance, recording in pairs:
        same_samples[recording.digest].append(utterance)
        same_file[recording.file_digest, utterance.channel].append(utterance)
    duplicates = [
        " and ".join(sorted(str(one.source) for one in (first, other)))
        for first, *others in same_samples.values()
        for other in others
    ]
    _warn("recording(s) are listed twice or more", duplicates)
    tested = [spans for spans in same_file.values() if {"test"} < {span.split for span in spans}]
    _warn(
        "recording(s) have spans in the test set and in another",
        (str(spans[0].path) for spans in tested),
    )
