"""The record of which speech a run has seen, and in which split. Speech is matched by content."""

import bisect
import functools
import hashlib
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple, Self

HeldOutBy = Literal["speaker", "transcription", "recording"]

# These name the splits of the runs that a run started from, beside its own three.
EARLIER = {"train": "earlier_train", "valid": "earlier_valid", "test": "earlier_test"}
TRAINED = frozenset({"train", EARLIER["train"]})

_DIGITS, SHORT_DIGITS = 12, 8
_SLACK_SECONDS = 0.001  # spans that meet may overlap by their rounding
_ONE_UTTERANCE_SECONDS = 120


class AudioFingerprint(NamedTuple):
    """Identifies an utterance's speech by three digests.

    The digest of its samples finds a lossless copy. That of its file's bytes finds a span whose
    times have changed. That of its whole recording's samples finds such a span in a lossless copy
    too.
    """

    samples: str  # a digest; empty where unknown
    file: str  # a digest
    channel: int | None = None  # None where they are mixed
    start: float = 0.0
    end: float = math.inf
    recording: str = ""  # empty for a lossy file, and in the records of earlier releases

    @classmethod
    def of(
        cls, samples: str, file: str, channel: int | None, start: float, end: float, recording: str
    ) -> Self:
        times = round(start, 4), round(end, 4)
        return cls(_short(samples), file[:_DIGITS], channel, *times, _short(recording))


def _short(digest: str) -> str:
    return hashlib.sha256(digest.encode()).hexdigest()[:_DIGITS] if digest else ""


class _Spans:
    def __init__(self, fingerprints: list[AudioFingerprint]) -> None:
        starts, ends = zip(
            *sorted((fingerprint.start, fingerprint.end) for fingerprint in fingerprints),
            strict=True,
        )
        self._starts, self._latest_ends = starts, list(itertools.accumulate(ends, max))

    def overlap(self, fingerprint: AudioFingerprint) -> bool:
        begun = bisect.bisect_left(self._starts, fingerprint.end - _SLACK_SECONDS)
        return begun > 0 and self._latest_ends[begun - 1] > fingerprint.start + _SLACK_SECONDS


class SeenAudio:
    def __init__(self, entries: Iterable[tuple[str, AudioFingerprint]]) -> None:
        """Index the entries, each of which is a split's name and a fingerprint in that split."""
        self.entries = list(dict.fromkeys(entries))
        self._by_samples: dict[str, set[str]] = defaultdict(set)
        in_files = defaultdict(list)
        for split, fingerprint in self.entries:
            self._by_samples[fingerprint.samples].add(split)
            for whole in {fingerprint.file, fingerprint.recording} - {""}:
                in_files[whole, split, fingerprint.channel].append(fingerprint)
        self._by_samples.pop("", None)
        self._by_file: dict[str, list[tuple[str, int | None, _Spans]]] = defaultdict(list)
        for (file, split, channel), fingerprints in in_files.items():
            self._by_file[file].append((split, channel, _Spans(fingerprints)))

    def splits_with(self, fingerprint: AudioFingerprint) -> set[str]:
        """Return the splits that hold any part of this speech."""
        # An utterance that was a whole recording has that recording's digest.
        found = {
            s
            for own in (fingerprint.samples, fingerprint.recording)
            for s in self._by_samples.get(own, ())
        }
        for file in _names_of(fingerprint):
            for split, channel, spans in self._by_file.get(file, ()):
                shares_a_channel = (
                    None in (channel, fingerprint.channel) or channel == fingerprint.channel
                )
                if shares_a_channel and spans.overlap(fingerprint):
                    found.add(split)
        return found

    def has_trained_on(self, fingerprint: AudioFingerprint) -> bool:
        return not TRAINED.isdisjoint(self.splits_with(fingerprint))

    def can_tell(self, fingerprint: AudioFingerprint) -> bool:
        """Return whether the record would match this speech if it held a lossless copy."""
        is_file_listed = not _names_of(fingerprint).isdisjoint(self._by_file)
        is_listed = fingerprint.samples in self._by_samples or is_file_listed
        return is_listed or (bool(fingerprint.recording) and self.knows_recordings)

    @functools.cached_property
    def knows_recordings(self) -> bool:
        """Whether all the training speech has the digest of its whole recording."""
        trained = [fingerprint for split, fingerprint in self.entries if split in TRAINED]
        return bool(trained) and all(fingerprint.recording for fingerprint in trained)

    def only(self, *splits: str) -> "SeenAudio":
        return SeenAudio(entry for entry in self.entries if entry[0] in splits)

    def as_earlier(self) -> "SeenAudio":
        """Return the record with its splits renamed for a run that starts from this one."""
        return SeenAudio(
            (EARLIER.get(split, split), fingerprint) for split, fingerprint in self.entries
        )

    def shortened(self) -> "SeenAudio":
        """Return a compact record, for a small file.

        A short recording that lies in one split is recorded whole, which errs on the safe side.
        """
        by_file = defaultdict(list)
        for split, fingerprint in self.only(*TRAINED, "valid", "test").entries:
            name = (fingerprint.recording or fingerprint.file)[:SHORT_DIGITS]
            short = fingerprint._replace(samples="", file=name, recording="")
            by_file[short.file].append((split, short))
        entries: list[tuple[str, AudioFingerprint]] = []
        for file, spans in by_file.items():
            splits, fingerprints = zip(*spans, strict=True)
            is_short = (
                max(fingerprint.end for fingerprint in fingerprints) <= _ONE_UTTERANCE_SECONDS
            )
            entries += (
                [(splits[0], AudioFingerprint("", file))]
                if is_short and len({*splits}) == 1
                else spans
            )
        return SeenAudio(entries)


def _names_of(fingerprint: AudioFingerprint) -> set[str]:
    """Return its file's and its recording's digests, as long as in a run and in a .vinn file."""
    return {
        whole[:digits]
        for whole in (fingerprint.file, fingerprint.recording)
        for digits in (_DIGITS, SHORT_DIGITS)
    }


NO_AUDIO = SeenAudio([])
