"""Forced alignment of a known transcription, with times and scores for its phones and words."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from vinn_cli.alignment.forced_alignment import fit_of, forced, option_probabilities
from vinn_cli.alignment.timing import times_from_spikes
from vinn_cli.alignment.transcript import Transcript
from vinn_cli.audio.formats.audio_file import BadAudio
from vinn_cli.inference.outputs import RecordingOutputs
from vinn_cli.inference.prediction import averaged, normalised
from vinn_cli.inference.vad import Interval
from vinn_cli.phones import ipa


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
    """One word of a forced alignment, with its start and end in seconds."""

    word: str
    start: float
    end: float


class Alignment(NamedTuple):
    """The result of a forced alignment.

    Args:
        phones: The transcription's phones, in order.
        words: Its words. The list is empty if single phones were given.
        misfits: The intervals in which the transcription does not fit the audio.
    """

    phones: list[AlignedPhone]
    words: list[AlignedWord]
    misfits: list[Interval]

    def later_by(self, seconds: float) -> "Alignment":
        def moved(items: list[Any]) -> list[Any]:
            return [
                one._replace(start=round(one.start + shift, 3), end=round(one.end + shift, 3))
                for one in items
            ]

        shift = round(seconds, 3)
        return Alignment(moved(self.phones), moved(self.words), moved(self.misfits))

    def respelt(self, spelling: dict[str, str]) -> "Alignment":
        def spelt(phone: str) -> str:
            return spelling.get(phone, phone)

        phones = [
            one._replace(phone=spelt(one.phone), rival=one.rival and spelt(one.rival))
            for one in self.phones
        ]
        return self._replace(phones=phones)


def align(outputs: RecordingOutputs, transcript: Transcript) -> Alignment:
    alphabet, words = outputs.alphabet, transcript.words
    said = [word.pronunciations[0] for word in words]
    log_probs, frame_times = _frames(outputs, sum(map(len, said)))
    classes = {phone: alphabet.index(own) + 1 for phone, own in transcript.phones.items()}
    spans, misfits = forced([classes[phone] for phone in itertools.chain(*said)], log_probs)
    if (likeliest := _likeliest_pronunciations(transcript, classes, spans, log_probs)) != said:
        said = likeliest
        spans, misfits = forced([classes[phone] for phone in itertools.chain(*said)], log_probs)
    given = list(itertools.chain(*said))
    labels, places = [classes[phone] for phone in given], _places(said)
    starts_word = np.isin(np.arange(len(labels)), [place.start for place in places])
    spikes = np.c_[frame_times[spans[:, 0], 0], frame_times[spans[:, 1] - 1, 1]]
    times = times_from_spikes(
        outputs, [transcript.phones[p] for p in given], spikes, starts_word
    ).tolist()
    is_translated = ipa.is_arpabet(alphabet) and transcript.is_in_ipa
    names = [ipa.OF_ARPABET.get(phone, phone) if is_translated else phone for phone in alphabet]
    phones = []
    for place, (phone, (start, end)) in enumerate(zip(given, times, strict=True)):
        score, rival = fit_of(place, labels, spans, log_probs)
        phones.append(AlignedPhone(phone, start, end, score, names[rival - 1] if rival else None))
    return Alignment(
        phones,
        [
            AlignedWord(word.text, phones[place.start].start, phones[place.stop - 1].end)
            for word, place in zip(words, places, strict=True)
            if word.text
        ],
        [Interval(frame_times[a, 0].item(), frame_times[b - 1, 1].item()) for a, b in misfits],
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


def _places(said: list[tuple[str, ...]]) -> list[slice]:
    ends = itertools.accumulate(map(len, said), initial=0)
    return [slice(first, last) for first, last in itertools.pairwise(ends)]


def _likeliest_pronunciations(
    transcript: Transcript, classes: dict[str, int], spans: np.ndarray, log_probs: np.ndarray
) -> list[tuple[str, ...]]:
    """Return each word's likeliest pronunciation. `spans` align the first pronunciations."""
    said = [word.pronunciations[0] for word in transcript.words]
    labels = [classes[phone] for phone in itertools.chain(*said)]
    for number, (word, place) in enumerate(zip(transcript.words, _places(said), strict=True)):
        if len(word.pronunciations) > 1:
            options = [[classes[phone] for phone in phones] for phones in word.pronunciations]
            shares = option_probabilities(options, place, labels, spans, log_probs)
            said[number] = word.pronunciations[shares.argmax()]
    return said


def describe_misfits(misfits: list[Interval]) -> str:
    stretches = ", ".join(f"{start:.1f} to {end:.1f} s" for start, end in misfits[:10])
    more = f" and in {len(misfits) - 10} more places" if len(misfits) > 10 else ""
    return f"the transcription does not fit the audio from {stretches}{more}"
