"""Cutting a recording's speech into windows, so that it need not all be in memory at once."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from vinn_cli.audio.reading import Sound, Tape
from vinn_cli.config.features import FeaturesConfig
from vinn_cli.inference.vad import STEP_SECONDS, Interval, SpeechSegments

# These are in seconds. docs/recogniser/models.md gives the reasons for the lengths of the cuts.
_LONGEST_UNCUT = 30
_SHORTEST_CUT, _LONGEST_CUT = 3, 28
_OVERLAP = 1  # on each side of a cut
_CONTEXT_OF_AN_ENCODER = 0.5  # an encoder needs some audio around the speech
# Other features subtract their window's mean, which a pause or another speaker would distort.
_LONGEST_CUT_WITHOUT_ENCODER = 8


class Window(NamedTuple):
    samples: np.ndarray
    rate: int
    start: float  # in seconds

    def trimmed(self, front: bool, back: bool) -> "Window":
        """Return the window without digital silence, which no microphone gives, at these ends."""
        sounding = np.flatnonzero(self.samples)
        if not len(sounding):
            return self
        first = sounding[0] if front else 0
        last = sounding[-1] + 1 if back else len(self.samples)
        return Window(self.samples[first:last], self.rate, self.start + first / self.rate)


def windows_over(
    speech: Interval, survey: SpeechSegments, features: FeaturesConfig
) -> list[Interval]:
    """Return the windows of a segment. Those of a long one overlap at its likeliest pauses."""
    has_encoder = features.encoder is not None
    context = _CONTEXT_OF_AN_ENCODER if has_encoder else 0.0
    longest_cut = _LONGEST_CUT if has_encoder else _LONGEST_CUT_WITHOUT_ENCODER
    first, last = max(0.0, speech.start - context), min(survey.seconds, speech.end + context)
    cuts = [first]
    while last - cuts[-1] > _LONGEST_UNCUT:
        allowed = Interval(cuts[-1] + _SHORTEST_CUT, cuts[-1] + longest_cut)
        cuts.append(_likeliest_pause(survey.probabilities, allowed))
    return [
        Interval(max(first, start - _OVERLAP), min(last, end + _OVERLAP))
        for start, end in itertools.pairwise([*cuts, last])
    ]


def _likeliest_pause(probabilities: np.ndarray, allowed: Interval) -> float:
    """Return the time with the least probability of speech. A tie goes to the latest."""
    first, last = (int(time / STEP_SECONDS) for time in allowed)
    return (last - 0.5 - int(probabilities[first:last][::-1].argmin())) * STEP_SECONDS


class WindowReader:
    """Reads windows in one forward pass. No window may start before an earlier one."""

    def __init__(self, pieces: Iterable[Sound]) -> None:
        first = next(rest := iter(pieces))
        self._rate = first.rate
        self._tape = Tape(piece.samples for piece in itertools.chain([first], rest))

    def __call__(self, window: Interval) -> Window:
        first, last = (round(time * self._rate) for time in window)
        return Window(self._tape.read(first, last), self._rate, first / self._rate)
