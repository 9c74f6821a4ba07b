"""The location of some audio, or of its stored frames: a file, and optionally a part of it."""

import math
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from vinn_cli.utils.errors import UserError


class Span(NamedTuple):
    """A part of a recording, in seconds."""

    start: float
    end: float | None  # None means the end of the recording


class ArchiveEntry(NamedTuple):
    """A matrix of frames in a file, or a part of one, as Kaldi's feats.scp gives it."""

    offset: int | None = None  # in bytes; None where the file holds one matrix
    rows: range | None = None  # None means all
    columns: range | None = None

    def __str__(self) -> str:
        """Write it as Kaldi does, after the file's name."""
        rows, columns = (
            f"{part[0]}:{part[-1]}" if part else ":" for part in (self.rows, self.columns)
        )
        text = "" if self.offset is None else f":{self.offset}"
        if self.columns:
            return f"{text}[{rows},{columns}]"
        return f"{text}[{rows}]" if self.rows else text


class Source(NamedTuple):
    path: Path
    span: Span | None = None
    channel: int | None = None  # counted from 0; None mixes the channels
    entry: ArchiveEntry | None = None

    @property
    def start(self) -> float:
        return self.span.start if self.span else 0.0

    def __str__(self) -> str:
        text = f"{self.path}{self.entry or ''}"
        if self.channel is not None:
            text += f", channel {self.channel + 1}"
        if self.span is None:
            return text
        start, end = self.span
        return f"{text}, from {start:g} s" + ("" if end is None else f" to {end:g} s")


def span_between(start: str, end: str) -> Span:
    """Parse a span. An empty start is 0, and an end that is empty or -1 is the recording's."""
    first, last = seconds_in(start or "0", "start"), seconds_in(end or "-1", "end")
    if first < 0 or (last != -1 and last <= first):
        raise UserError(f"a span cannot run from {first:g} to {last:g} seconds")
    return Span(first, None if last == -1 else last)


def seconds_in(text: str, name: str) -> float:
    with suppress(ValueError):
        if math.isfinite(seconds := float(text.replace(",", "."))):
            return seconds
    raise UserError(f"the {name} is {text[:40]!r}, and must be a number of seconds")
