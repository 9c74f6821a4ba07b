"""Aligning all passages of one recording, with each speaker on the channel that fits best."""

import logging
from collections import Counter, defaultdict
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vinn_cli.alignment.aligner import Alignment, align
from vinn_cli.alignment.messages import unknown_words_in, warn_of_stretches
from vinn_cli.alignment.text.passages import Passage, Script
from vinn_cli.alignment.text.reader import TranscriptReader
from vinn_cli.audio.formats import examine
from vinn_cli.audio.reading import SpanReader
from vinn_cli.audio.source import Source
from vinn_cli.inference.outputs import RecordingOutputs
from vinn_cli.model.storage import Loaded
from vinn_cli.utils.console import silenced
from vinn_cli.utils.errors import UserError

log = logging.getLogger(__name__)

_TRIAL_SECONDS = 20  # so much of a tier decides its channel, and whether it transcribes speech
_LEAST_SHARE = 1 / 3  # of the speech in a tier's intervals, which its text must account for
_AS_GOOD = 0.9  # a channel with this share of the best one's fit may win by being louder


class Aligned(NamedTuple):
    passage: Passage
    alignment: Alignment


class _Trial(NamedTuple):
    """How a tier's first passages fit one channel."""

    channel: int | None
    share: float  # of the speech, that the text accounts for
    fit: float  # the same, with each phone weighted by its score
    energy: float


class ScriptAligner:
    """Aligns scripts with one model.

    Attributes:
        unknown_words: How often each word without a pronunciation has been aligned so far.
    """

    def __init__(
        self, loaded: Loaded, reader: TranscriptReader, samples: int | None, whole: bool
    ) -> None:
        self._loaded, self._reader, self._options = loaded, reader, (samples, whole)
        self._last_path: Path | None = None
        self.unknown_words: Counter[str] = Counter()
        loaded.models(samples)  # refuses --samples once, if the model has no draws

    def align(self, script: Script) -> tuple[list[Aligned], list[tuple[Source, str]]]:
        """Return the aligned passages in order of time, and each other one's source and fault."""
        aligned, failures, read = [], [], SpanReader()
        for passage in sorted(self._chosen_passages(script), key=lambda one: one.source.start):
            path = passage.source.path
            try:
                with nullcontext() if path != self._last_path else silenced():  # warn once
                    self._last_path, alignment = path, self._aligned(passage, read)
            except UserError as error:
                failures.append((passage.source, str(error)))
                continue
            warn_of_stretches(path, alignment)
            self.unknown_words += unknown_words_in(alignment)
            aligned.append(Aligned(passage, alignment))
        return aligned, failures

    def _aligned(self, passage: Passage, read: SpanReader) -> Alignment:
        transcript = self._reader.read(passage.text, passage.kind or "words")
        source, options = passage.source, self._options
        if source.span:
            samples, rate, _ = read(source)
            outputs = RecordingOutputs(self._loaded, samples, rate, *options, name=str(source))
        else:
            channel = None if source.channel is None else source.channel + 1
            outputs = RecordingOutputs(self._loaded, source.path, None, *options, channel)
        return align(outputs, transcript).later_by(source.start)

    def _chosen_passages(self, script: Script) -> list[Passage]:
        """Put each speaker's tier on its channel, and leave out tiers that transcribe no speech."""
        path, given_channel = script.passages[0].source.path, script.passages[0].source.channel
        count, by_tier = examine(path).channels, defaultdict(list)
        for passage in script.passages:
            by_tier[passage.tier, passage.speaker].append(passage)
        chosen, left_out = [], []
        for (tier, speaker), passages in by_tier.items():
            has_choice = tier and speaker and given_channel is None and count > 1
            if not (has_choice or script.may_be_notes):
                chosen += passages
                continue
            channels = range(count) if has_choice else [given_channel]
            best = _best([self._trial(passages, channel) for channel in channels])
            if script.may_be_notes and best.share < _LEAST_SHARE:
                left_out.append(tier)
            else:
                chosen += [_on_channel(passage, best.channel) for passage in passages]
        names = ", ".join(left_out)
        if not chosen:
            raise UserError(f"none of the tiers {names} fits the speech; --tier NAME chooses one")
        if left_out:
            advice = "as the text does not fit the speech; --tier NAME,NAME chooses the tiers"
            log.warning("%s: did not align the tier(s) %s, %s", path, names, advice)
        return chosen

    def _trial(self, passages: list[Passage], channel: int | None) -> _Trial:
        read, seconds, energy, totals = SpanReader(), 0.0, 0.0, np.zeros(3)
        for passage in (_on_channel(one, channel) for one in passages):
            if seconds >= _TRIAL_SECONDS:
                break
            with silenced(), suppress(UserError):  # the alignment itself reports any fault
                sound = read(passage.source)
                seconds += sound.seconds
                energy += np.square(sound.samples).sum()
                totals += _seconds_in(self._aligned(passage, read))
        fitting, weighted, spoken = totals
        return _Trial(channel, fitting / (spoken or 1), weighted / (spoken or 1), energy)


def _on_channel(passage: Passage, channel: int | None) -> Passage:
    return passage._replace(source=passage.source._replace(channel=channel))


def _seconds_in(alignment: Alignment) -> tuple[float, float, float]:
    """Return the seconds of given phones that fit, also weighted by score, and of all speech."""
    fitting = [
        phone
        for phone, is_heard in zip(alignment.phones, alignment.are_heard(), strict=True)
        if not is_heard and not any(a <= phone.start < b for a, b in alignment.misfits)
    ]
    omitted = sum(end - start for start, end in alignment.untranscribed)
    return (
        sum(phone.end - phone.start for phone in fitting),
        sum(phone.score * (phone.end - phone.start) for phone in fitting),
        sum(phone.end - phone.start for phone in alignment.phones) + omitted,
    )


def _best(trials: list[_Trial]) -> _Trial:
    """Return the loudest of the channels that fit, as a microphone also hears the other speaker."""
    enough = _AS_GOOD * max(trial.fit for trial in trials)
    return max((trial for trial in trials if trial.fit >= enough), key=lambda trial: trial.energy)
