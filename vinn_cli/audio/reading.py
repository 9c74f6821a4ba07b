"""Reading a recording's samples as one channel: whole, by spans, or piece by piece."""

import itertools
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vinn_cli.audio.formats import blocks_of, examine
from vinn_cli.audio.formats.audio_file import BadAudio
from vinn_cli.audio.formats.sndfile import span_of
from vinn_cli.audio.source import Source, Span

LONGEST_SECONDS = 120
OVERSHOOT_SECONDS = 0.5  # a span may end this far past its recording, and is cut to fit
SILENCE = "digital silence"
_RATES = range(1000, 768_001)
_ROUNDING_SECONDS = 0.01


class Sound(NamedTuple):
    samples: np.ndarray  # mono, within [-1, 1]
    rate: int
    oddity: str | None = None  # an anomaly to warn of, such as digital silence

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate


class Tape:
    """Reads blocks of samples forwards, and holds only those that may still be asked for."""

    def __init__(self, blocks: Iterable[np.ndarray]) -> None:
        self._blocks = iter(blocks)
        self._held = next(self._blocks, np.zeros(0, np.float32))
        self.position = 0  # of the first sample that is held

    def read(self, first: int, last: float) -> np.ndarray:
        """Return the samples from `first` to `last`. No read may start before an earlier one."""
        parts, end = [self._held], self.position + len(self._held)
        while end < last and (block := next(self._blocks, None)) is not None:
            if end <= first:
                parts, self.position = [], end
            parts.append(block)
            end += len(block)
        dropped = min(first, end) - self.position
        self._held = (np.concatenate(parts) if len(parts) > 1 else parts[0])[dropped:]
        self.position += dropped
        return self._held[: int(max(0, min(last, end) - first))]


class SpanReader:
    """Reads spans. Seeking in a compressed file is inexact, so spans in order share one pass."""

    def __init__(self) -> None:
        self._path: Path | None = None
        self._tape = Tape([])

    def __call__(self, source: Source) -> Sound:
        file, (start, end) = examine(source.path), source.span or (0, None)
        first, last = round(start * file.rate), None if end is None else round(end * file.rate)
        if file.seeks_exactly:
            samples = span_of(file, first, last)
        else:
            if source.path != self._path or first < self._tape.position:
                self._path, self._tape = source.path, Tape(blocks_of(file))
            samples = self._tape.read(first, math.inf if last is None else last)
        return _mono(source, samples, file.rate, source.channel)


def read_audio(source: Source) -> Sound:
    return SpanReader()(source)


def iter_pieces(source: Source, seconds: float) -> Iterator[Sound]:
    """Yield all of a recording, in pieces of this length."""
    file = examine(source.path)
    tape, size = Tape(blocks_of(file)), round(seconds * file.rate)
    for first in itertools.count(0, size):
        samples = tape.read(first, first + size)
        if first and not len(samples):
            return
        yield _mono(source, samples, file.rate, source.channel)


def duration(source: Source) -> float:
    """Return a recording's length in seconds. No limit applies to it."""
    file = examine(source.path)
    _check_rate(source.path, file.rate)
    _check_channel(source, file.channels, source.channel)
    return file.seconds


def check_audio(path: Path, parts: Iterable[Source] = ()) -> None:
    """Raise `BadAudio` for a fault that shows without decoding.

    `parts` are the spans and channels that will be read. The default is the whole file.
    """
    for part in parts or [Source(path)]:
        seconds, (start, end) = duration(part), part.span or (0, None)
        if start >= seconds or (end or 0) > seconds + OVERSHOOT_SECONDS:
            raise BadAudio(part, f"the recording ends at {seconds:.2f} s; times are in seconds")
        if (length := round((end or seconds) - start, 6)) > LONGEST_SECONDS:
            limit = f"the limit is {LONGEST_SECONDS}; cut it into utterances"
            raise BadAudio(part, f"too long: {length:.12g} seconds, and {limit}")


def unless_whole(path: Path, span: Span) -> Span | None:
    """Return the span, or None if it covers the whole recording apart from rounding."""
    if span.start:
        return span
    if span.end is None:
        return None
    with suppress(BadAudio):  # `check_audio` reports a bad one
        if -OVERSHOOT_SECONDS <= examine(path).seconds - span.end < _ROUNDING_SECONDS:
            return None
    return span


def from_array(array: np.ndarray, rate: int, channel: int | None = None) -> Sound:
    """Convert floats within [-1, 1], or signed PCM. Channels may be the rows or the columns."""
    name = "the array"
    if array.ndim not in (1, 2) or (
        array.dtype.kind != "f" and array.dtype not in (np.int16, np.int32)
    ):
        raise BadAudio(
            name,
            "expected samples as floats, int16 or int32, in one dimension or two; "
            f"not {array.dtype} of shape {list(array.shape)}",
        )
    _check_rate(name, rate)
    full_scale = 1 if array.dtype.kind == "f" else np.iinfo(array.dtype).max + 1
    samples = np.atleast_2d(array / full_scale).astype(np.float32)
    samples = samples.T if len(samples) < samples.shape[1] else samples
    _check_channel(name, samples.shape[1], channel)
    return _mono(name, samples, int(rate), channel)


def _check_rate(name: Path | str, rate: int) -> None:
    if rate not in _RATES:
        raise BadAudio(name, f"a rate of {rate} Hz; the limits are {_RATES[0]} and {_RATES[-1]}")


def _check_channel(name: Source | str, channels: int, channel: int | None) -> None:
    if channel is not None and channel not in range(channels):
        raise BadAudio(name, f"the recording has {channels} channel(s), counted from 1")


def _mono(name: Source | str, samples: np.ndarray, rate: int, channel: int | None) -> Sound:
    if not samples.size:
        raise BadAudio(name, "no samples")
    samples = samples if channel is None else samples[:, [channel]]
    if not np.isfinite(samples).all():
        raise BadAudio(name, "some samples are not finite numbers")
    if (peak := np.abs(samples).max()) > 2.0**32:
        raise BadAudio(name, f"samples as large as {peak:.3g}, where full scale is 1")
    mono, oddity = samples.mean(axis=1), None
    if not np.ptp(samples):
        oddity = SILENCE
    elif peak > 16:
        oddity = "float samples far above full scale, which is 1"
    elif samples.shape[1] > 1 and np.square(mono).mean() < 0.01 * np.square(samples).mean():
        oddity = "channels that cancel each other when mixed"
    return Sound(mono, rate, oddity)
