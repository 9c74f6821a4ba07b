"""Reading through libsndfile, with checks for the truncated files that it would accept."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import soundfile

from vinn_cli.audio.formats.audio_file import AudioFile, BadAudio
from vinn_cli.utils.signals import signals_deferred

_UNKNOWN_FRAMES = 2**63 - 1
_MALFORMED = 3  # libsndfile's code for a damaged file of a known format
_BLOCK = 2**18
_UNCOMPRESSED = ("PCM", "FLOAT", "DOUBLE", "ULAW", "ALAW")  # FLAC counts as PCM
# This matches the stated and the actual size in its log, for WAV, AIFF, AU, RF64 and Wave64.
_STATED_BYTES = re.compile(r"(?:data|SSND|Data Size|Riff size|riff) *: (\d+) \(should be (\d+)\)")


class _Stream(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Stop soundfile seeking after each read, which fails at the end of a streamed FLAC."""
        return False


@contextmanager
def _opened(path: Path) -> Iterator[soundfile.SoundFile]:
    """Open a file. The caller must defer signals around the opening and each read."""
    # It is opened without its name, because soundfile would trust a suffix of .raw.
    flags = os.O_RDONLY | getattr(os, "O_BINARY", 0)
    with os.fdopen(os.open(path, flags), "rb") as file, _Stream(file) as sound:
        yield sound


def examine(path: Path) -> tuple[AudioFile | None, bool]:
    """Return the metadata, or None if no samples are found, and whether the file is an MP3.

    libsndfile only guesses an MP3's length.
    """
    try:
        with signals_deferred(), _opened(path) as sound:
            frames = _checked_frames(path, sound)
            is_lossless = sound.subtype.startswith("PCM")
            seeks = sound.subtype.startswith(_UNCOMPRESSED)
            file = AudioFile(path, sound.samplerate, sound.channels, frames, is_lossless, seeks)
            return file if frames else None, sound.format == "MP3"
    except soundfile.LibsndfileError as error:
        if error.code == _MALFORMED:
            raise BadAudio(path, f"truncated or damaged ({error.error_string})") from None
        return None, False


def span_of(file: AudioFile, first: int, last: int | None) -> np.ndarray:
    """Return [frames, channels] from a file in which seeking is exact."""
    count = max(0, min(file.frames, last or file.frames) - first)
    with _naming_damage(file.path), signals_deferred(), _opened(file.path) as sound:
        if first:
            sound.seek(first)
        samples = sound.read(count, "float32", always_2d=True)
    if len(samples) < count:
        raise BadAudio(file.path, f"truncated: {first + len(samples)} of {file.frames} samples")
    return samples


def blocks_of(file: AudioFile) -> Iterator[np.ndarray]:
    with _naming_damage(file.path), ExitStack() as stack:
        with signals_deferred():
            sound, done = stack.enter_context(_opened(file.path)), 0
        while done < file.frames and len(block := _read(sound, min(_BLOCK, file.frames - done))):
            done += len(block)
            yield block
        if done < file.frames and sound.format != "MP3":
            raise BadAudio(file.path, f"truncated: {done} of {file.frames} samples")


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except soundfile.LibsndfileError as error:
        raise BadAudio(path, f"truncated or damaged ({error.error_string})") from None


def _read(sound: soundfile.SoundFile, count: int) -> np.ndarray:
    with signals_deferred():
        return sound.read(count, "float32", always_2d=True)


def _checked_frames(path: Path, sound: soundfile.SoundFile) -> int:
    if sound.frames == _UNKNOWN_FRAMES:
        return sum(iter(lambda: len(_read(sound, _BLOCK)), 0))
    for stated, found in _STATED_BYTES.findall(sound.extra_info):
        if int(found) < int(stated) and not _is_a_placeholder(int(stated)):
            raise BadAudio(path, f"truncated: {found} of {stated} bytes")
    if sound.format == "NIST":
        with path.open("rb") as file:
            count = re.search(rb"sample_count -i (\d+)", file.read(4096))
        if count and int(count[1]) > sound.frames:
            raise BadAudio(path, f"truncated: {sound.frames} of {int(count[1])} samples")
    if sound.format == "FLAC" and sound.frames and not _has_its_last_frame(sound):
        raise BadAudio(path, f"truncated: it lacks the last of its {sound.frames} samples")
    return sound.frames


def _has_its_last_frame(sound: soundfile.SoundFile) -> bool:
    try:
        sound.seek(sound.frames - 1)
        return len(sound.read(1)) > 0
    except soundfile.LibsndfileError:
        return False


def _is_a_placeholder(stated: int) -> bool:
    """Return whether a size is the huge round number that a writer states if it cannot seek."""
    is_near_a_limit = any(math.isclose(stated, 2**bits, rel_tol=0.01) for bits in (31, 32, 63, 64))
    return is_near_a_limit or stated % 10**9 == 0 or stated % 2**30 == 0
