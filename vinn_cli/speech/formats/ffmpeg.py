"""Reading through PyAV: what phones, browsers and cameras save, and joined recordings."""

import itertools
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from vinn_cli.speech.formats.audio_file import AudioFile, BadAudio

log = logging.getLogger(__name__)

# Playlists and the like are not among these: they would open other files, or the network.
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
_MP3_FRAME = 1152  # samples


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
    """Joined recordings take the highest rate, and the most channels, among them."""
    seconds, rate, channels = 0.0, 0, 0
    for part in parts:
        seconds += _checked_seconds(path, part)
        with _opened(path, part) as (container, stream):
            decoder = stream.codec_context
            rate, channels = max(rate, decoder.sample_rate), max(channels, decoder.channels)
            codec, tracks = decoder.codec, len(container.streams.audio)
    if not seconds:
        raise BadAudio(path, "the recording is empty")
    if tracks > 1:
        log.warning("%s has %d sound tracks, and only the first is read", path, tracks)
    is_lossless = codec.lossless and not codec.lossy
    return AudioFile(path, rate, channels, round(seconds * rate), is_lossless, False, parts)


def is_all_of_the_mp3(file: AudioFile) -> bool:
    """libsndfile stops at the length in the first header, or else at a guess."""
    with _opened(file.path, range(file.path.stat().st_size)) as (container, stream):
        has_header = bool(stream.start_time)  # which gives the encoder's delay
        frames = round(_ends(container).get(stream.index, 0) * file.rate)
    if has_header and frames < file.frames:
        raise BadAudio(file.path, f"truncated: {frames} of {file.frames} samples")
    padding = 3 * _MP3_FRAME if has_header else _MP3_FRAME
    return frames <= file.frames + padding


def blocks_of(file: AudioFile) -> Iterator[np.ndarray]:
    frames = itertools.chain.from_iterable(_frames(file.path, part) for part in file.ffmpeg_parts)
    for (_, _, layout), alike in itertools.groupby(frames, _form):
        resampler = av.AudioResampler("flt", rate=file.rate, frame_size=2**16)
        for frame in itertools.chain(alike, [None]):
            for converted in resampler.resample(frame):
                samples = converted.to_ndarray().reshape(converted.samples, -1)
                if layout.nb_channels != file.channels:
                    samples = samples.mean(axis=1, keepdims=True).repeat(file.channels, axis=1)
                yield samples


def _form(frame: av.AudioFrame) -> tuple[int, str, av.AudioLayout]:
    return frame.sample_rate, frame.format.name, frame.layout


def _frames(path: Path, part: range) -> Iterator[av.AudioFrame]:
    with _opened(path, part) as (container, stream):
        for packet in container.demux(stream):
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                if container.format.name != "mp3":  # where it is a tag between joined files
                    raise
                continue
            for frame in frames:
                frame.pts = None  # they start again with each joined recording
                yield frame


def _checked_seconds(path: Path, part: range) -> float:
    with _opened(path, part) as (container, stream):
        start, ends = float((stream.start_time or 0) * (stream.time_base or 0)), _ends(container)
        states_length = container.format.name.partition(",")[0] in _STATE_THEIR_LENGTH
        stated = (container.duration or 0) / av.time_base if states_length else 0
        seconds = max(0, ends.get(stream.index, 0) - start)
    if not seconds:  # the packets have no times
        seconds = sum(frame.samples / frame.sample_rate for frame in _frames(path, part))
    if (found := max([seconds, *ends.values()])) < stated - _SLACK_SECONDS:
        raise BadAudio(path, f"truncated: {found:.2f} of {stated:.2f} seconds")
    return seconds


def _ends(container: InputContainer) -> dict[int, float]:
    """When each stream's packets end, in seconds. Nothing is decoded."""
    ends: dict[int, float] = {}
    for packet in container.demux():
        if packet.pts is not None and packet.duration and packet.time_base:
            end = float((packet.pts + packet.duration) * packet.time_base)
            ends[packet.stream_index] = max(end, ends.get(packet.stream_index, 0))
    return ends
