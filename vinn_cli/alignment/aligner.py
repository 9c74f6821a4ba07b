"""Forced alignment of a known transcription, with times and scores for its phones and words."""

import itertools
from bisect import bisect_left, bisect_right
from typing import Any, NamedTuple

import numpy as np

from vinn_cli.alignment.forced_alignment import forced
from vinn_cli.alignment.graph import Costs, Origin, Spike
from vinn_cli.alignment.misfits import misfits_among
from vinn_cli.alignment.omissions import breaks_beside_omissions, without_strays
from vinn_cli.alignment.scores import fit_of
from vinn_cli.alignment.timing import times_from_spikes
from vinn_cli.alignment.transcript import Role, Token, Transcript
from vinn_cli.alignment.unknown_words import shared_out
from vinn_cli.audio.formats.audio_file import BadAudio
from vinn_cli.inference.outputs import RecordingOutputs
from vinn_cli.inference.prediction import averaged, normalised
from vinn_cli.inference.vad import Interval

_NAME_SECONDS = 0.1  # of the pause before a sentence, for its speaker's name


class AlignedPhone(NamedTuple):
    """One phone of a forced alignment.

    Args:
        phone: The phone, as the transcription spells it.
        start: Its start, in seconds.
        end: Its end, in seconds.
        score: Its probability against the competing phones and a deletion, from 0 to 1.
        rival: The likeliest other phone, if there is one.
    """

    phone: str
    start: float
    end: float
    score: float
    rival: str | None


class AlignedWord(NamedTuple):
    """One word of a forced alignment.

    Args:
        word: The word, as the transcription spells it.
        start: Its start, in seconds.
        end: Its end, in seconds.
        known: False if no lexicon gave its phones, so that they are those which the model heard.
        note: Whether it is a transcriber's note or a speaker's name. A note has no phones, and it
            has no length if nothing lies between its neighbours.
    """

    word: str
    start: float
    end: float
    known: bool = True
    note: bool = False


class Alignment(NamedTuple):
    """The result of a forced alignment.

    Args:
        phones: The transcription's phones, in order.
        words: Its words and notes. Single phones belong to no word.
        misfits: The intervals in which the transcription does not fit the audio.
        untranscribed: The intervals of speech that the transcription leaves out.
    """

    phones: list[AlignedPhone]
    words: list[AlignedWord]
    misfits: list[Interval]
    untranscribed: list[Interval]

    def are_heard(self) -> list[bool]:
        """Return, for each phone, whether it lies in an unknown word and so is the model's own."""
        unknown = [word for word in self.words if not word.known]
        starts, ends = [word.start for word in unknown], [word.end for word in unknown]
        return [bisect_right(starts, p.start) > bisect_right(ends, p.start) for p in self.phones]

    def later_by(self, seconds: float) -> "Alignment":
        def moved(items: list[Any]) -> list[Any]:
            return [
                one._replace(start=round(one.start + shift, 3), end=round(one.end + shift, 3))
                for one in items
            ]

        shift = round(seconds, 3)
        return Alignment(*map(moved, self._asdict().values()))


class _Timed(NamedTuple):
    spike: Spike
    start: float
    end: float


def align(
    outputs: RecordingOutputs, transcript: Transcript, costs: Costs | None = None
) -> Alignment:
    tokens = transcript.tokens
    log_probs, frame_times = _frames(outputs, max(1, sum(token.fewest_frames for token in tokens)))
    spikes = shared_out(forced(tokens, log_probs, costs or Costs()), tokens)
    misfits = [
        Interval(frame_times[first, 0].item(), frame_times[last - 1, 1].item())
        for first, last in misfits_among(spikes, log_probs)
    ]
    timed = _with_times(without_strays(spikes, frame_times), frame_times, outputs)
    untranscribed = _untranscribed(timed)
    return Alignment(
        _phones(timed, log_probs, transcript.names),
        _words(tokens, timed, untranscribed, outputs.survey.seconds),
        misfits,
        untranscribed,
    )


def _frames(outputs: RecordingOutputs, phones: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the log probabilities of the frames of speech, and each frame's start and end."""
    stretches = [(averaged(normalised(logits)), edges) for logits, edges in outputs.stretches()]
    if sum(len(log_probs) for log_probs, _ in stretches) >= phones:
        times = [np.c_[edges[:-1], edges[1:]] for _, edges in stretches]
        return np.concatenate([log_probs for log_probs, _ in stretches]), np.concatenate(times)
    if outputs.take_all_as_speech():  # voice activity detection may have missed the speech
        return _frames(outputs, phones)
    seconds = outputs.survey.seconds
    raise BadAudio(outputs.name, f"{phones} phones do not fit in its {seconds:.2f} seconds")


def _with_times(
    spikes: list[Spike], frame_times: np.ndarray, outputs: RecordingOutputs
) -> list[_Timed]:
    """Place the boundaries of all phones. Those that a wildcard took limit their neighbours too."""
    if not spikes:
        return []
    phones = [outputs.alphabet[spike.output - 1] for spike in spikes]
    edges = [(frame_times[spike.first, 0], frame_times[spike.last - 1, 1]) for spike in spikes]
    are_in_one_word = [
        _is_of_the_text(one) and (before.token, before.origin) == (one.token, one.origin)
        for before, one in itertools.pairwise(spikes)
    ]
    may_follow_pause = ~np.array([False, *are_in_one_word])
    breaks = list(breaks_beside_omissions(spikes, edges))
    times = times_from_spikes(outputs, phones, np.array(edges), may_follow_pause, breaks).tolist()
    return [_Timed(spike, *pair) for spike, pair in zip(spikes, times, strict=True)]


def _is_of_the_text(spike: Spike) -> bool:
    return spike.origin in (Origin.GIVEN, Origin.UNKNOWN)


def _phones(timed: list[_Timed], log_probs: np.ndarray, names: list[str]) -> list[AlignedPhone]:
    labels = [spike.output for spike, *_ in timed]
    spans = np.array([(spike.first, spike.last) for spike, *_ in timed])
    phones: list[AlignedPhone] = []
    for place, (spike, start, end) in enumerate(timed):
        if not _is_of_the_text(spike):
            continue
        score, rival = fit_of(place, labels, spans, log_probs)
        label = spike.segment.label if spike.segment else names[spike.output - 1]
        phone = AlignedPhone(label, start, end, score, names[rival - 1] if rival else None)
        if spike.origin is Origin.GIVEN and not spike.segment:  # a later part of a diphthong
            begun = phones.pop()
            worse = min(begun, phone, key=lambda part: part.score)
            phone = begun._replace(end=end, score=worse.score, rival=worse.rival)
        phones.append(phone)
    return phones


def _untranscribed(timed: list[_Timed]) -> list[Interval]:
    runs = itertools.groupby(timed, key=lambda one: one.spike.origin is Origin.OMITTED)
    omitted = [list(run) for is_omitted, run in runs if is_omitted]
    return [Interval(run[0].start, run[-1].end) for run in omitted]


def _words(
    tokens: list[Token], timed: list[_Timed], untranscribed: list[Interval], seconds: float
) -> list[AlignedWord]:
    sounding: dict[int, AlignedWord] = {}
    for (_, _, _, place, origin, _), start, end in timed:
        if origin is not Origin.OMITTED:
            start = sounding[place].start if place in sounding else start
            is_known, is_note = origin is not Origin.UNKNOWN, origin is Origin.NOTE
            sounding[place] = AlignedWord(tokens[place].text, start, end, is_known, is_note)
    words: list[AlignedWord] = []
    omitted_starts = [interval.start for interval in untranscribed]
    for is_sounding, group in itertools.groupby(range(len(tokens)), key=sounding.__contains__):
        places = list(group)
        if is_sounding:
            words += map(sounding.__getitem__, places)
            continue
        start = words[-1].end if words else 0.0
        end = sounding[places[-1] + 1].start if places[-1] + 1 in sounding else round(seconds, 3)
        first, last = (bisect_left(omitted_starts, time) for time in (start, end))
        if omitted := untranscribed[first:last]:  # the notes stay beside their own sentence
            is_before = tokens[places[0]].starts_sentence and places[-1] + 1 in sounding
            start, end = (omitted[-1].end, end) if is_before else (start, omitted[0].start)
        words += _silent_notes([tokens[place] for place in places], start, end)
    return [word for word in words if word.word]


def _silent_notes(tokens: list[Token], start: float, end: float) -> list[AlignedWord]:
    """Share a pause among notes that took no sound. A speaker's name takes just the end of it."""
    if all(token.role is Role.OPTIONAL for token in tokens):
        start = max(start, end - _NAME_SECONDS)
    times = np.linspace(start, end, len(tokens) + 1).round(3).tolist()
    pairs = zip(tokens, itertools.pairwise(times), strict=True)
    return [AlignedWord(token.text, first, last, note=True) for token, (first, last) in pairs]
