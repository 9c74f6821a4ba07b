"""The location of some audio: a file, and optionally a span and a channel of it."""

import math
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from vinn_cli.utils.errors import UserError


class Span(NamedTuple):
    """A part of a recording, in seconds."""

    start: float
    end: float | None  # None means the end of the recording


class Source(NamedTuple):
    path: Path
    span: Span | None = None
    channel: int | None = None  # counted from 0; None mixes the channels

    @property
    def start(self) -> float:
        return self.span.start if self.span else 0.0

    def __str__(self) -> str:
        text = str(self.path) + ("" if self.channel is None else f", channel {self.channel + 1}")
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
