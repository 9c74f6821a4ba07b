"""A recording's metadata, which is known before it is decoded."""

from pathlib import Path
from typing import NamedTuple

from vinn_cli.utils.errors import UserError


class BadAudio(UserError):
    def __init__(self, name: object, reason: str) -> None:
        super().__init__(f"{name}: {reason}")


class AudioFile(NamedTuple):
    path: Path
    rate: int
    channels: int
    frames: int  # from FFmpeg, to within a packet
    is_lossless: bool
    seeks_exactly: bool
    ffmpeg_parts: tuple[range, ...] = ()  # the bytes of each recording in it, if FFmpeg reads it
    has_gaps: bool = False  # its sound starts late or lacks packets, where a player is silent
    is_mp3: bool = False

    @property
    def seconds(self) -> float:
        return self.frames / self.rate
