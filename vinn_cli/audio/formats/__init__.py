"""Decoding audio files, whose format is detected from their content.

libsndfile is used where it can read all of a file, and FFmpeg otherwise.
"""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from vinn_cli.audio.formats import sndfile
from vinn_cli.audio.formats.audio_file import AudioFile, BadAudio
from vinn_cli.audio.formats.ogg import irregular_parts


def examine(path: Path) -> AudioFile:
    """Return a file's metadata, or raise `BadAudio` for a fault that shows without decoding."""
    try:
        status = path.stat()
        return _examined(path.absolute(), path, status.st_size, status.st_mtime_ns)
    except OSError as error:
        raise BadAudio(path, error.strerror or str(error)) from None


def blocks_of(file: AudioFile) -> Iterator[np.ndarray]:
    """Yield the file's samples in blocks of shape [frames, channels]."""
    if not file.ffmpeg_parts:
        return sndfile.blocks_of(file)
    from vinn_cli.audio.formats import ffmpeg

    return ffmpeg.blocks_of(file)


def mp3_lead(file: AudioFile) -> int | None:
    """Return the samples before an MP3's sound starts, or None for another format."""
    if not file.is_mp3:
        return None
    from vinn_cli.audio.formats import ffmpeg

    return ffmpeg.mp3_lead(file)


@functools.lru_cache(maxsize=2**16)
def _examined(place: Path, path: Path, size: int, modified: int) -> AudioFile:
    """Examine a file. `place` and `modified` serve only as part of the cache's key."""
    if not size:
        raise BadAudio(path, "the file is empty")
    if path.suffix.lower() == ".npy":
        raise BadAudio(path, "not audio; a .npy file of frames needs features=precomputed")
    parts = irregular_parts(path)
    found, is_mp3 = (None, False) if parts else sndfile.examine(path)
    if found and not is_mp3:
        return found
    from vinn_cli.audio.formats import ffmpeg  # most corpora do without this slow import

    if found and ffmpeg.is_all_of_the_mp3(found):
        return found._replace(is_mp3=True)
    return ffmpeg.examine(path, parts or (range(size),))
