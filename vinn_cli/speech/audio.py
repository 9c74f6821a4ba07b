"""Reading recordings by their content, and noticing the damage that libsndfile lets pass."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import soundfile

from vinn_cli.errors import UserError
from vinn_cli.signals import signals_deferred
from vinn_cli.speech.corpus import Source, Span

LONGEST_SECONDS = 120
SILENCE = "digital silence"
_RATES = range(1000, 768_001)
# A writer that could not seek back puts a length near 2^31 or 2^32 in the header.
_UNKNOWN_LENGTH = 0x7FFF0000
_UNKNOWN_FRAMES = 2**63 - 1
_LARGEST_OGG_PAGE = 65_307
_ROUNDING_SECONDS, _OVERSHOOT_SECONDS = 0.01, 0.5
_BLOCK = 2**20


class BadAudio(UserError):
    def __init__(self, name: Path | Source | str, reason: str) -> None:
        super().__init__(f"{name}: {reason}")


class Sound(NamedTuple):
    samples: np.ndarray  # mono, within [-1, 1]
    rate: int
    exact: bool  # whether the encoding is lossless
    oddity: str | None = None

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate


class _Stream(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Else soundfile seeks after each read, which fails at the end of a streamed FLAC."""
        return False


@contextmanager
def _opened(path: Path) -> Iterator[tuple[BinaryIO, soundfile.SoundFile]]:
    with signals_deferred(), _opened_for_long(path) as opened:
        yield opened


@contextmanager
def _opened_for_long(path: Path) -> Iterator[tuple[BinaryIO, soundfile.SoundFile]]:
    """The caller defers signals around each read."""
    try:
        # Nameless, because soundfile would take a name that ends in .raw at its word.
        flags = os.O_RDONLY | getattr(os, "O_BINARY", 0)
        with os.fdopen(os.open(path, flags), "rb") as file:
            _check_container(path, file)
            file.seek(0)
            with _Stream(file) as sound:
                yield file, sound
    except OSError as error:
        raise BadAudio(path, error.strerror or str(error)) from None
    except soundfile.LibsndfileError as error:
        raise BadAudio(path, f"not audio, or truncated or damaged ({error.error_string})") from None


def _check_container(path: Path, file: BinaryIO) -> None:
    head = file.read(4096)
    if not head:
        raise BadAudio(path, "the file is empty")
    if head.startswith(b"NIST_1A") and b"shorten" in head.partition(b"end_head")[0]:
        raise BadAudio(path, "shorten-compressed SPHERE; convert it with `sph2pipe -f wav`")
    if head.startswith(b"OggS") and not _ogg_is_whole(file):
        raise BadAudio(path, "truncated: the Ogg stream has no end")


def _ogg_is_whole(file: BinaryIO) -> bool:
    """Whether the file ends with a complete page that is flagged as the stream's last."""
    file.seek(max(0, file.seek(0, os.SEEK_END) - _LARGEST_OGG_PAGE))
    tail = file.read()
    for match in re.finditer(rb"OggS\x00[\x04-\x07]", tail):
        page = tail[match.start() :]
        if len(page) > 27 and len(page) >= 27 + page[26] + sum(page[27 : 27 + page[26]]):
            return True
    return False


def check_audio(path: Path, parts: Iterable[Source] = ()) -> None:
    """Raise BadAudio for what can be told without decoding. Without `parts`, all of it is used."""
    with _opened(path) as (file, sound):
        _check_rate(path, sound.samplerate)
        seconds = _checked_frames(path, file, sound) / sound.samplerate
        for part in parts or [Source(path)]:
            start, end = part.span or (0, None)
            if start >= seconds or (end or 0) > seconds + _OVERSHOOT_SECONDS:
                reason = f"the recording ends at {seconds:.2f} s; times are in seconds"
                raise BadAudio(part, reason)
            if (part.channel or 0) >= sound.channels:
                raise BadAudio(part, f"the recording has {sound.channels} channel(s)")
            _check_seconds(part, (end or seconds) - start)


def _check_rate(name: Path | str, rate: int) -> None:
    if rate not in _RATES:
        raise BadAudio(name, f"a rate of {rate} Hz; the limits are {_RATES[0]} and {_RATES[-1]}")


def _check_seconds(name: Source | str, seconds: float) -> None:
    if seconds > LONGEST_SECONDS:
        limit = f"the limit is {LONGEST_SECONDS}; cut it into utterances"
        raise BadAudio(name, f"too long: {seconds:.1f} seconds, and {limit}")


def _checked_frames(path: Path, file: BinaryIO, sound: soundfile.SoundFile) -> int:
    if sound.frames == _UNKNOWN_FRAMES:
        frames = sum(map(len, _blocks(sound, sound.frames)))
    else:
        frames = sound.frames
        _check_length(path, file, sound)
    if not frames:
        raise BadAudio(path, "the recording is empty")
    return frames


def _check_length(path: Path, file: BinaryIO, sound: soundfile.SoundFile) -> None:
    chunk = re.search(r"(?:data|SSND) : (\d+) \(should be (\d+)\)", sound.extra_info)
    if chunk and int(chunk[2]) < int(chunk[1]) < _UNKNOWN_LENGTH:
        raise BadAudio(path, f"truncated: {chunk[2]} of {chunk[1]} bytes")
    if sound.format == "NIST":
        file.seek(0)
        stated = re.search(rb"sample_count -i (\d+)", file.read(4096))
        if stated and int(stated[1]) > sound.frames:
            raise BadAudio(path, f"truncated: {sound.frames} of {int(stated[1])} samples")
    elif sound.format.startswith("WAV") and not sound.frames:
        file.seek(0)
        if re.search(rb"(?s)data\0{4}(?!LIST|id3 ).{64}", file.read(4096)):
            raise BadAudio(
                path,
                "its header gives a length of 0 though samples follow, as when a stream is saved; "
                "rewrite it with `sox --ignore-length IN OUT`",
            )
    elif sound.format == "MP3" and (missing := _missing_mp3_bytes(file)) > 0:
        raise BadAudio(path, f"truncated: {missing} bytes are missing")
    elif sound.format in ("FLAC", "MP3") and sound.frames:
        sound.seek(sound.frames - 1)
        if not len(sound.read(1)) and sound.format == "FLAC":
            raise BadAudio(path, "truncated")
        # libsndfile stops at its guess of an MP3's length, whatever frames are left.
        rest = file.read(8192) if sound.format == "MP3" else b""
        if rest.startswith(b"\xff") and rest.count(rest[:2]) > 2:
            raise BadAudio(
                path,
                "an MP3 of variable bit rate with no Xing header, of which only a part could be "
                "read; convert it to WAV or FLAC",
            )


def _missing_mp3_bytes(file: BinaryIO) -> int:
    """By the size in a Xing header, which follows any ID3 tag."""
    place, size = file.tell(), file.seek(0, os.SEEK_END)
    file.seek(0)
    tag = file.read(10)
    first = (
        10 + sum(byte << 7 * (3 - n) for n, byte in enumerate(tag[6:])) if tag[:3] == b"ID3" else 0
    )
    file.seek(first)
    # Its flags say that it has a count of frames, and then one of bytes.
    stated = re.search(rb"(?s)(?:Xing|Info)\0{3}[\x03\x07\x0b\x0f].{4}(.{4})", file.read(64))
    file.seek(place)
    return int.from_bytes(stated[1]) - size if stated else 0


def _blocks(sound: soundfile.SoundFile, count: int) -> Iterator[np.ndarray]:
    while count > 0 and len(block := sound.read(min(count, _BLOCK), "float32", always_2d=True)):
        count -= len(block)
        yield block


def unless_whole(path: Path, span: Span) -> Span | None:
    """None for a span that is all of the recording, but for rounding."""
    if span.start:
        return span
    if span.end is None:
        return None
    with suppress(BadAudio), _opened(path) as (_, sound):  # `check_audio` reports a bad one
        if -_OVERSHOOT_SECONDS <= sound.frames / sound.samplerate - span.end < _ROUNDING_SECONDS:
            return None
    return span


def read_audio(source: Source) -> Sound:
    """A span is reached by seeking."""
    with _opened(source.path) as (_, sound):
        rate, (start, end) = sound.samplerate, source.span or (0, None)
        first = sound.seek(round(start * rate)) if start else 0
        count = min(sound.frames, sound.frames if end is None else round(end * rate)) - first
        samples = np.concatenate(
            [np.zeros((0, sound.channels), np.float32), *_blocks(sound, count)]
        )
        if len(samples) < count and not _length_is_a_guess(sound):
            raise BadAudio(source, f"truncated: {len(samples)} of {count} samples")
        exact = sound.subtype.startswith("PCM")
    return _mono(
        source, samples if source.channel is None else samples[:, [source.channel]], rate, exact
    )


def _mono(name: Path | Source | str, samples: np.ndarray, rate: int, exact: bool) -> Sound:
    if not samples.size:
        raise BadAudio(name, "no samples")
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
    return Sound(mono, rate, exact, oddity)


def duration(path: Path) -> float:
    """In seconds, of a recording of any length."""
    with _opened(path) as (file, sound):
        _check_rate(path, sound.samplerate)
        return _checked_frames(path, file, sound) / sound.samplerate


def read_in_turn(path: Path, seconds: float) -> Iterator[Sound]:
    """Pieces of this length, one after another."""
    with ExitStack() as stack:
        with signals_deferred():
            _, sound = stack.enter_context(_opened_for_long(path))
        rate, done = sound.samplerate, 0
        while True:
            with signals_deferred():
                blocks = list(_blocks(sound, min(round(seconds * rate), sound.frames - done)))
            if not blocks:
                break
            done += sum(map(len, blocks))
            yield _mono(path, np.concatenate(blocks), rate, exact=False)
        if done < sound.frames and not _length_is_a_guess(sound):
            raise BadAudio(path, f"truncated: {done} of {sound.frames} samples")


def _length_is_a_guess(sound: soundfile.SoundFile) -> bool:
    return sound.format == "MP3" or sound.frames == _UNKNOWN_FRAMES


def from_array(array: np.ndarray, rate: int) -> Sound:
    """Floats within [-1, 1] or signed PCM. Channels may be the rows or the columns."""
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
    return _mono(name, samples.T if len(samples) < samples.shape[1] else samples, int(rate), True)
