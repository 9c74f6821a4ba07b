"""Estimating each phone's start and end from its CTC spike, which lies only somewhere near it."""

import bisect
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from vinn_cli.alignment.phone_edges import ANY_PHONE, PAUSE, STEP_SECONDS, Edges, edges_in
from vinn_cli.inference.vad import Interval
from vinn_cli.inference.windows import Window
from vinn_cli.phones import ipa
from vinn_cli.phones.cmudict import PHONES

# These were chosen to agree with pocketsphinx's times (docs/recogniser/alignment-accuracy.md). The
# first two are in seconds.
_LEAST_PAUSE = 0.06
_SPREAD = 0.045  # a boundary's standard deviation; a wide gap between spikes adds to it
_SPREAD_OF_A_GAP = 0.25
_EDGE_WEIGHT = 1.0  # the weight of the edge network, against that of the spikes

_REACH = 0.5  # the most by which a phone outlasts its spike
_USUAL_REACH = 0.08
_SHORTEST = 0.002
_LEAST_STEPS = 2  # between two boundaries, unless nothing else fits
_OFFSETS = np.arange(-25, 26)  # the steps around a guess that are tried
_PHONES_AT_ONCE, _CONTEXT = 200, 3


class Spikes(NamedTuple):
    times: np.ndarray  # [phones, 2]
    kinds: np.ndarray  # each phone's class in the edge network
    may_follow_pause: np.ndarray


class _Guess(NamedTuple):
    time: float
    spread: float
    before: int  # a kind
    after: int


def kinds_of(alphabet: Sequence[str]) -> dict[str, int]:
    sounds = ipa.in_arpabet(alphabet)
    return {p: PHONES.index(sounds[p]) if p in sounds else ANY_PHONE for p in alphabet}


def phone_times(
    spikes: Spikes, speech: Sequence[Interval], read: Callable[[Interval], Window]
) -> np.ndarray:
    """Return [phones, 2], rounded to milliseconds. No phone leaves its segment of speech."""
    times = np.zeros((len(spikes.times), 2))
    for run, bounds in _runs(spikes.times, speech):
        for first in range(run.start, run.stop, _PHONES_AT_ONCE):
            own = slice(first, min(first + _PHONES_AT_ONCE, run.stop))
            with_context = slice(
                max(run.start, own.start - _CONTEXT), min(run.stop, own.stop + _CONTEXT)
            )
            part = Spikes(*(values[with_context] for values in spikes))
            start = max(bounds.start, part.times[0, 0] - _REACH)
            window = read(Interval(start, min(bounds.end, part.times[-1, 1] + _REACH)))
            placed = _placed(part._replace(times=part.times - window.start), window) + window.start
            times[own] = placed[own.start - with_context.start : own.stop - with_context.start]
            if first > run.start and times[first - 1, 1] > times[first, 0] - STEP_SECONDS:
                times[first - 1, 1] = times[first, 0]  # both windows have placed this boundary
    return _in_order(times, speech[-1].end) if len(times) else times


def _runs(times: np.ndarray, speech: Sequence[Interval]) -> Iterator[tuple[slice, Interval]]:
    """Yield each run of phones that are near each other, with its segment of speech."""
    starts = [interval.start for interval in speech]
    stretches = [max(0, bisect.bisect_right(starts, time) - 1) for time in times.mean(axis=1)]
    is_apart = (np.diff(stretches) != 0) | (times[1:, 0] - times[:-1, 1] > 2 * _REACH)
    for first, last in itertools.pairwise([0, *np.flatnonzero(is_apart) + 1, len(times)]):
        if first < last:
            yield slice(first, last), speech[stretches[first]]


def _placed(spikes: Spikes, window: Window) -> np.ndarray:
    edges = edges_in(window.samples, window.rate)
    guesses = list(_guesses(spikes, edges.pause))
    times = _likeliest(guesses, edges).clip(0, len(window.samples) / window.rate)
    firsts = np.flatnonzero([guess.after != PAUSE for guess in guesses])
    return np.c_[times[firsts], times[firsts + 1]]


def _guesses(spikes: Spikes, pause_odds: np.ndarray) -> Iterator[_Guess]:
    """Yield a first estimate of each boundary: one between two phones, or two around a pause."""
    ends = [0.0, *spikes.times[:, 1]]
    starts = [*spikes.times[:, 0], (len(pause_odds) - 1) * STEP_SECONDS]
    neighbours = itertools.pairwise([PAUSE, *spikes.kinds, PAUSE])
    for end, start, (before, after), may_pause in zip(
        ends, starts, neighbours, [*spikes.may_follow_pause, True], strict=True
    ):
        is_inner = PAUSE not in (before, after)
        pause = _pause_between(end, start, pause_odds) if may_pause or not is_inner else None
        if is_inner and (not pause or pause.end - pause.start < _LEAST_PAUSE):
            pause = None
        if not pause and is_inner and not (may_pause and start - end > _REACH):
            spread = float(np.hypot(_SPREAD, _SPREAD_OF_A_GAP * (start - end)))
            yield _Guess((end + start) / 2, spread, before, after)
            continue
        pause = pause or Interval(min(start, end + _USUAL_REACH), max(end, start - _USUAL_REACH))
        if before != PAUSE:
            yield _Guess(pause.start, 2 * _SPREAD, before, PAUSE)
        if after != PAUSE:
            yield _Guess(pause.end, 2 * _SPREAD, PAUSE, after)


def _pause_between(start: float, end: float, odds: np.ndarray) -> Interval | None:
    """Return the interval whose log odds of a pause have the greatest sum, if that is positive."""
    first, last = max(0, round(start / STEP_SECONDS)), round(end / STEP_SECONDS)
    sums = np.r_[0, odds[first:last].cumsum()]
    stop = int((sums - np.minimum.accumulate(sums)).argmax())
    begin = int(sums[: stop + 1].argmin())
    return Interval((first + begin) * STEP_SECONDS, (first + stop) * STEP_SECONDS) if stop else None


def _likeliest(guesses: list[_Guess], edges: Edges) -> np.ndarray:
    """Return each boundary's posterior median, given its guess, the audio and their order."""
    time, spread, before, after = (
        np.array(values)[:, None] for values in zip(*guesses, strict=True)
    )
    steps = np.round(time / STEP_SECONDS).astype(int) + _OFFSETS
    inside = steps.clip(0, len(edges.pause) - 1)
    odds = _EDGE_WEIGHT * (edges.ends[inside, before] + edges.starts[inside, after])
    odds = odds - 0.5 * np.square((steps * STEP_SECONDS - time) / spread)
    weights = np.exp(odds - odds.max(axis=1, keepdims=True)) * (steps == inside) + 1e-30
    earlier = _room_before(steps, weights)
    later = _room_before(-steps[::-1, ::-1], weights[::-1, ::-1])[::-1, ::-1]
    sums = (weights * earlier * later).cumsum(axis=1)
    medians = [np.interp(row[-1] / 2, row, own + 0.5) for row, own in zip(sums, steps, strict=True)]
    return np.array(medians) * STEP_SECONDS


def _room_before(steps: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return, for each boundary and step, the probability that the previous one has passed."""
    room = np.ones_like(weights)
    for number in range(1, len(steps)):
        sums = (weights[number - 1] * room[number - 1]).cumsum()
        latest = steps[number] - _LEAST_STEPS
        room[number] = np.interp(latest, steps[number - 1], sums / sums[-1], left=0) + 1e-12
    return room


def _in_order(times: np.ndarray, seconds: float) -> np.ndarray:
    """Adjust the times so that no phone is empty, overlaps the next or passes the end."""
    least = np.arange(1, times.size + 1) // 2 * round(1000 * _SHORTEST)
    slack = np.maximum.accumulate(np.round(1000 * times.ravel()) - least)
    return (slack.clip(0, max(0, int(1000 * seconds) - least[-1])) + least).reshape(-1, 2) / 1000
