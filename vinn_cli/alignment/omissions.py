"""Preparing the phones of omitted speech for the placing of boundaries."""

import itertools
from collections.abc import Iterator

import numpy as np

from vinn_cli.alignment.graph import Origin, Spike

# Omitted speech has at least so many phones, over so many seconds, with no such pause among them.
_FEWEST_PHONES, _LEAST_SECONDS, _PAUSE_SECONDS = 3, 0.12, 0.3
# Beside omitted speech, the text's phones reach at most so many seconds beyond their spikes.
_REACH_BEFORE, _REACH_AFTER = 0.15, 0.25


def without_strays(spikes: list[Spike], frame_times: np.ndarray) -> list[Spike]:
    """Drop omitted phones that stand alone. They are a noise, or the drawn-out end of a word."""
    starts, ends = frame_times.T
    runs: list[list[Spike]] = []
    for before, spike in itertools.pairwise([spikes[0], *spikes] if spikes else []):
        is_apart = starts[spike.first] - ends[before.last - 1] > _PAUSE_SECONDS
        if not runs or is_apart or spike.origin is not before.origin:
            runs.append([])
        runs[-1].append(spike)

    def is_stray(run: list[Spike]) -> bool:
        seconds = ends[run[-1].last - 1] - starts[run[0].first]
        is_brief = len(run) < _FEWEST_PHONES or seconds < _LEAST_SECONDS
        return run[0].origin is Origin.OMITTED and is_brief

    return [spike for run in runs if not is_stray(run) for spike in run]


def breaks_beside_omissions(
    spikes: list[Spike], edges: list[tuple[float, float]]
) -> Iterator[float]:
    """Yield a time near the text's edge, in each pause between the text and omitted speech.

    That speech is often another speaker's, whose level and noise would mislead the edge network.
    """
    for place, (before, after) in enumerate(itertools.pairwise(spikes)):
        end, start = edges[place][1], edges[place + 1][0]
        is_an_edge = (before.origin is Origin.OMITTED) != (after.origin is Origin.OMITTED)
        if is_an_edge and start - end > _PAUSE_SECONDS:
            if after.origin is Origin.OMITTED:
                yield min((end + start) / 2, end + _REACH_AFTER)
            else:
                yield max((end + start) / 2, start - _REACH_BEFORE)
