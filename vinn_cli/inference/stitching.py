"""Joining the outputs of overlapping windows, so that each moment is decoded once."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import softmax


class Stretch(NamedTuple):
    logits: np.ndarray  # [draws, frames, outputs]
    edges: np.ndarray  # the times at which the frames meet, in seconds

    @property
    def centres(self) -> np.ndarray:
        return (self.edges[:-1] + self.edges[1:]) / 2

    def split_at(self, time: float) -> tuple["Stretch", "Stretch"]:
        count = int(self.centres.searchsorted(time))
        before, after = self.edges[: count + 1], self.edges[count:]
        return Stretch(self.logits[:, :count], before), Stretch(self.logits[:, count:], after)

    def within(self, start: float, end: float) -> "Stretch":
        """Return the frames whose centres lie between these times."""
        first, last = self.centres.searchsorted(start), self.centres.searchsorted(end, "right")
        return Stretch(self.logits[:, first:last], self.edges[first : last + 1].clip(start, end))

    def blank_at(self, times: np.ndarray) -> np.ndarray:
        return np.interp(times, self.centres, softmax(self.logits, axis=2)[:, :, 0].mean(axis=0))


def stitched(windows: Iterable[Stretch]) -> Iterator[Stretch]:
    """Yield the windows without their overlaps.

    Two windows may put one phone at different times, so they are cut where both predict a blank.
    """
    stretches = iter(windows)
    current = next(stretches)
    for following in stretches:
        start, end = max(following.edges[0], current.edges[0]), current.edges[-1]
        times = np.linspace(start + (end - start) / 4, end - (end - start) / 4, 101)
        agreed = np.minimum(current.blank_at(times), following.blank_at(times))
        cut = times[np.convolve(agreed, np.hanning(15), "same").argmax()]
        done, current = current.split_at(cut)[0], following.split_at(cut)[1]
        if done.logits.size:
            current.edges[0] = done.edges[-1]
            yield done
    yield current
