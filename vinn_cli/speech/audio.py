"""Reading recordings by their content, and noticing the damage that libsndfile lets pass."""

import re
from pathlib import Path

import numpy as np
import soundfile

from vinn_cli.errors import UserError
from vinn_cli.speech.corpus import Span

LONGEST_SECONDS = 120
# A writer that could not seek back puts a length near 2^31 or 2^32 in the header.
_UNKNOWN_LENGTH = 0x7FFF0000
_LARGEST_OGG_PAGE = 65_307


class BadAudio(UserError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path}: {reason}")


def check_audio(path: Path) -> None:
    """Raise BadAudio for what can be told without decoding the whole file."""
    try:
        with path.open("rb") as file:
            head = file.read(4096)
        if not head:
            raise BadAudio(path, "the file is empty")
        if head.startswith(b"NIST_1A") and b"shorten" in head.partition(b"end_head")[0]:
            raise BadAudio(path, "shorten-compressed SPHERE; convert it with `sph2pipe -f wav`")
        if head.startswith(b"OggS") and not _ogg_is_whole(path):
            raise BadAudio(path, "truncated: the Ogg stream has no end")
        with path.open("rb") as file, soundfile.SoundFile(file.fileno(), closefd=False) as sound:
            _check_length(path, head, sound)
    except OSError as error:
        raise BadAudio(path, error.strerror or str(error)) from None
    except soundfile.LibsndfileError as error:
        raise BadAudio(path, f"not audio, or truncated or damaged ({error.error_string})") from None


def _check_length(path: Path, head: bytes, sound: soundfile.SoundFile) -> None:
    seconds = sound.frames / sound.samplerate
    if seconds > LONGEST_SECONDS:
        limit = f"the limit is {LONGEST_SECONDS}; cut it into utterances"
        raise BadAudio(path, f"too long: {seconds:.1f} seconds, and {limit}")
    sphere = re.search(rb"sample_count -i (\d+)", head) if sound.format == "NIST" else None
    if sphere and int(sphere[1]) > sound.frames:
        raise BadAudio(path, f"truncated: {sound.frames} of {int(sphere[1])} samples")
    chunk = re.search(r"(?:data|SSND) : (\d+) \(should be (\d+)\)", sound.extra_info)
    if chunk and int(chunk[2]) < int(chunk[1]) < _UNKNOWN_LENGTH:
        raise BadAudio(path, f"truncated: {chunk[2]} of {chunk[1]} bytes")
    if not sound.frames:
        raise BadAudio(path, "the recording is empty")
    if sound.format == "FLAC":
        sound.seek(sound.frames - 1)
        if not len(sound.read(1)):
            raise BadAudio(path, "truncated")


def _ogg_is_whole(path: Path) -> bool:
    """Whether the file ends with a complete page that is flagged as the stream's last."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _LARGEST_OGG_PAGE))
        tail = file.read()
    for match in re.finditer(rb"OggS\x00[\x04-\x07]", tail):
        page = tail[match.start() :]
        if len(page) > 27 and len(page) >= 27 + page[26] + sum(page[27 : 27 + page[26]]):
            return True
    return False


def read_audio(path: Path, span: Span | None = None) -> tuple[np.ndarray, int, bool]:
    """Mono samples within [-1, 1], their rate, and whether the encoding is exact."""
    try:
        with path.open("rb") as file, soundfile.SoundFile(file.fileno(), closefd=False) as sound:
            start, end = span or (0, None)
            first = sound.seek(round(start * sound.samplerate)) if start else 0
            count = (sound.frames if end is None else round(end * sound.samplerate)) - first
            samples = sound.read(count, dtype="float32", always_2d=True)
            if len(samples) < count and sound.format != "MP3":  # its count is a guess
                raise BadAudio(path, f"truncated: {len(samples)} of {sound.frames} samples")
            rate, exact = sound.samplerate, sound.subtype.startswith("PCM")
    except soundfile.LibsndfileError as error:
        raise BadAudio(path, f"damaged audio ({error.error_string})") from None
    if not np.isfinite(samples).all():
        raise BadAudio(path, "some samples are not finite numbers")
    return samples.mean(axis=1), rate, exact
