"""The boundaries of the phones that were decoded or aligned in one recording."""

from bisect import bisect, bisect_left
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from vinn_cli.alignment.boundaries import Spikes, kinds_of, phone_times
from vinn_cli.inference.outputs import RecordingOutputs
from vinn_cli.inference.transcription import Transcription
from vinn_cli.inference.vad import Interval
from vinn_cli.model.runtime import without_onednn


@without_onednn()
def times_from_spikes(
    outputs: RecordingOutputs,
    phones: Sequence[str],
    spikes: np.ndarray,
    may_follow_pause: np.ndarray,
    breaks: Sequence[float] = (),
) -> np.ndarray:
    """Return each phone's start and end, given the start and end of its CTC spike.

    No phone crosses one of the times in `breaks`, and the audio on its two sides is judged apart.
    """
    speech = [
        Interval(*pair)
        for start, end in outputs.survey.speech
        for pair in pairwise(
            [start, *breaks[bisect(breaks, start) : bisect_left(breaks, end)], end]
        )
    ]
    kinds = kinds_of(outputs.alphabet)
    known = Spikes(spikes, np.array([kinds[phone] for phone in phones]), may_follow_pause)
    return phone_times(known, speech, outputs.window_reader("timing"))


def with_boundaries(outputs: RecordingOutputs, transcription: Transcription) -> Transcription:
    if not (phones := transcription.phones):
        return transcription
    names, spikes = [one.phone for one in phones], np.array([one[1:3] for one in phones])
    times = times_from_spikes(outputs, names, spikes, np.ones(len(phones), bool)).tolist()
    timed = [one._replace(start=a, end=b) for one, (a, b) in zip(phones, times, strict=True)]
    return transcription._replace(phones=timed)
