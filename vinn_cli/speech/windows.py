"""A recording of any length as overlapping windows, of which only a few are in memory."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from vinn_cli.speech.audio import Sound

WHOLE_SECONDS = 30  # a recording up to this long is one window
WINDOW_SECONDS, OVERLAP_SECONDS = 5, 2


class Window(NamedTuple):
    samples: np.ndarray
    rate: int
    start: float  # in seconds


def windows_of(pieces: Iterable[Sound]) -> Iterator[Window]:
    waiting, first, rate = np.zeros(0, np.float32), 0, 1
    for piece in pieces:
        waiting = np.concatenate([waiting, piece.samples]) if len(waiting) else piece.samples
        rate, is_long = piece.rate, first or len(waiting) > WHOLE_SECONDS * piece.rate
        size, hop = int(WINDOW_SECONDS * rate), int((WINDOW_SECONDS - OVERLAP_SECONDS) * rate)
        while is_long and len(waiting) >= size + hop // 2:
            yield Window(waiting[:size], rate, first / rate)
            waiting, first = waiting[hop:], first + hop
    yield Window(waiting, rate, first / rate)
