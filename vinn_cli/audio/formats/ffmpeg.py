"""Reading through PyAV, for what phones, browsers and cameras save, and for joined recordings."""

import itertools
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import av
import numpy as np
from av.container import InputContainer

from vinn_cli.audio.formats.audio_file import AudioFile, BadAudio

log = logging.getLogger(__name__)

# Playlists and the like are not allowed, because they would open other files or the network.
_STATE_THEIR_LENGTH = "mov matroska asf avi flv wav w64 aiff au caf nistsphere flac wv ape".split()  # noqa: SIM905
_STATE_NO_LENGTH = "ogg mp3 aac amr ac3 eac3 mpeg mpegts".split()  # noqa: SIM905
_OPTIONS = {
    "format_whitelist": ",".join(_STATE_THEIR_LENGTH + _STATE_NO_LENGTH),
    "protocol_whitelist": "subfile,file",
}
# PyAV 18, the last for Python 3.11, raises on a tag that is not UTF-8 unless it is told otherwise.
# Later versions keep such bytes, and refuse this argument.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__[:3] == "18." else {}
_SLACK_SECONDS = 0.15  # a stated length may count a codec's delay, or a last picture
_MP3_FRAME = 1152  # samples; half as many at rates below 32 kHz
_BLOCK = 2**16
# Their packets have time stamps. In the other formats, one packet simply follows another.
_HAVE_A_CLOCK = {"mov", "matroska", "asf", "avi", "flv", "ogg", "mpeg", "mpegts"}
# These are in seconds. Time stamps are rounded, and a browser's jitter, so a shorter delay or gap
# than the least is ignored.
_LEAST_DELAY, _LEAST_GAP, _LONGEST_GAP = 0.015, 0.05, 3600


@contextmanager
def _opened(path: Path, part: range) -> Iterator[tuple[InputContainer, av.AudioStream]]:
    address = f"subfile,,start,{part.start},end,{part.stop},,:file:{path}"
    try:
        with av.open(address, container_options=_OPTIONS, **_ANY_TAGS) as container:
            streams = [stream for stream in container.streams.audio if stream.codec_context]
            decoder = streams[0].codec_context if streams else None
            if not (decoder and decoder.sample_rate and decoder.channels):
                raise BadAudio(path, "not audio: it has no sound that can be decoded")
            yield container, streams[0]
    except av.FFmpegError as error:
        raise BadAudio(path, f"not audio, or truncated or damaged ({error.strerror})") from None


def examine(path: Path, parts: tuple[range, ...]) -> AudioFile:
    """Return a file's metadata. Joined recordings take their highest rate and most channels."""
    seconds, rate, channels, has_gaps = 0.0, 0, 0, False
    for part in parts:
        own_seconds = _checked_seconds(path, part)
        if _may_have_gaps(path, part):
            timed = [(gap, frame.samples / frame.sample_rate) for gap, frame in _timed(path, part)]
            if any(gap for gap, _ in timed):
                has_gaps, own_seconds = True, sum(map(sum, timed))
        seconds += own_seconds
        with _opened(path, part) as (container, stream):
            decoder = stream.codec_context
            rate, channels = max(rate, decoder.sample_rate), max(channels, decoder.channels)
            codec, tracks = decoder.codec, len(container.streams.audio)
            is_mp3 = container.format.name == "mp3"
    if not seconds:
        raise BadAudio(path, "the recording is empty")
    if tracks > 1:
        log.warning("%s has %d sound tracks, and only the first is read", path, tracks)
    is_lossless, frames = codec.lossless and not codec.lossy, round(seconds * rate)
    return AudioFile(path, rate, channels, frames, is_lossless, False, parts, has_gaps, is_mp3)


def mp3_lead(file: AudioFile) -> int | None:
    """Return the samples before an MP3's sound starts, or None for another format.

    The header takes a frame of its own, and gives the encoder's delay.
    """
    whole = range(file.path.stat().st_size)
    with _opened(file.path, next(iter(file.ffmpeg_parts), whole)) as (container, stream):
        if container.format.name != "mp3":  # a WAV file can hold MP3 frames too
            return None
        delay = round(_start_of(stream) * file.rate)
    return delay and delay + (_MP3_FRAME if file.rate >= 32000 else _MP3_FRAME // 2)


def is_all_of_the_mp3(file: AudioFile) -> bool:
    """Return whether libsndfile reads all of an MP3.

    It stops at the length in the first header, or else at a guess.
    """
    with _opened(file.path, range(file.path.stat().st_size)) as (container, stream):
        has_header = bool(stream.start_time)  # which gives the encoder's delay
        frames = round(_ends(container).get(stream.index, 0) * file.rate)
    if has_header and frames < file.frames:
        raise BadAudio(file.path, f"truncated: {frames} of {file.frames} samples")
    padding = 3 * _MP3_FRAME if has_header else _MP3_FRAME
    return frames <= file.frames + padding


def blocks_of(file: AudioFile) -> Iterator[np.ndarray]:
    """Yield blocks of samples that follow the time stamps, with zeros where a player is silent."""
    timed = itertools.chain.from_iterable(_timed(file.path, part) for part in file.ffmpeg_parts)
    items = (item for gap, frame in timed for item in ([gap, frame] if file.has_gaps else [frame]))
    for form, alike in itertools.groupby(filter(None, items), _form):
        if form is None:
            for count in _in_blocks(round(sum(cast(Iterator[float], alike)) * file.rate)):
                yield np.zeros((count, file.channels), np.float32)
        else:
            yield from _converted(cast(Iterator[av.AudioFrame], alike), file)


def _converted(frames: Iterator[av.AudioFrame], file: AudioFile) -> Iterator[np.ndarray]:
    resampler = av.AudioResampler("flt", rate=file.rate, frame_size=_BLOCK)
    for frame in itertools.chain(frames, [None]):
        for converted in resampler.resample(frame):
            samples = converted.to_ndarray().reshape(converted.samples, -1)
            if samples.shape[1] != file.channels:
                samples = samples.mean(axis=1, keepdims=True).repeat(file.channels, axis=1)
            yield samples


def _in_blocks(count: int) -> list[int]:
    return [min(_BLOCK, count - done) for done in range(0, count, _BLOCK)]


def _form(item: object) -> tuple[int, str, av.AudioLayout] | None:
    """Return a frame's rate, sample format and channel layout, or None for a gap."""
    if isinstance(item, av.AudioFrame):
        return item.sample_rate, item.format.name, item.layout
    return None


def _timed(path: Path, part: range) -> Iterator[tuple[float, av.AudioFrame]]:
    """Yield each frame, after the seconds of silence that a player would put before it."""
    with _opened(path, part) as (container, stream):
        has_clock, now, slack = _has_clock(container), _origin_of(container), _LEAST_DELAY
        for frame in _frames(container, stream):
            gap = frame.time - now if has_clock and frame.time is not None else 0.0
            if gap > _LONGEST_GAP:
                raise BadAudio(
                    path, f"its sound stops for {gap:.0f} s; the limit is {_LONGEST_GAP}"
                )
            gap = gap if gap > slack else 0.0
            now, slack = now + gap + frame.samples / frame.sample_rate, _LEAST_GAP
            frame.pts = None  # they start again with each joined recording
            yield gap, frame


def _frames(container: InputContainer, stream: av.AudioStream) -> Iterator[av.AudioFrame]:
    for packet in container.demux(stream):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            if container.format.name != "mp3":  # where it is a tag between joined files
                raise


def _may_have_gaps(path: Path, part: range) -> bool:
    """Guess from the packets' times alone. Only decoding, which is far slower, can be sure."""
    with _opened(path, part) as (container, stream):
        if not _has_clock(container):
            return False
        origin, times = _origin_of(container), [packet.pts for packet in container.demux(stream)]
        starts = np.array([t for t in times if t is not None]) * float(stream.time_base or 0)
        if _start_of(stream) - origin > _LEAST_DELAY / 2:
            return True
    if not len(steps := np.diff(starts)):
        return False
    # This is how far the time stamps drift from those of packets of the usual length.
    return bool(np.abs(np.cumsum(steps - np.median(steps))).max() > _LEAST_GAP / 2)


def _has_clock(container: InputContainer) -> bool:
    return container.format.name.partition(",")[0] in _HAVE_A_CLOCK


def _origin_of(container: InputContainer) -> float:
    """Return the time stamp that a player shows as zero."""
    return (container.start_time or 0) / av.time_base


def _start_of(stream: av.AudioStream) -> float:
    return float((stream.start_time or 0) * (stream.time_base or 0))


def _checked_seconds(path: Path, part: range) -> float:
    with _opened(path, part) as (container, stream):
        start, ends = _start_of(stream), _ends(container)
        states_length = container.format.name.partition(",")[0] in _STATE_THEIR_LENGTH
        stated = (container.duration or 0) / av.time_base if states_length else 0
        seconds = max(0, ends.get(stream.index, 0) - start)
    if not seconds:  # the packets have no times
        seconds = sum(frame.samples / frame.sample_rate for _, frame in _timed(path, part))
    if (found := max([seconds, *ends.values()])) < stated - _SLACK_SECONDS:
        raise BadAudio(path, f"truncated: {found:.2f} of {stated:.2f} seconds")
    return seconds


def _ends(container: InputContainer) -> dict[int, float]:
    """Return the time at which each stream's packets end, in seconds, without decoding."""
    ends: dict[int, float] = {}
    for packet in container.demux():
        if packet.pts is not None and packet.duration and packet.time_base:
            end = float((packet.pts + packet.duration) * packet.time_base)
            ends[packet.stream_index] = max(end, ends.get(packet.stream_index, 0))
    return ends
