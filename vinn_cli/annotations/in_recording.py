"""Converting a tier's stored labels and times to those of the recording that it annotates."""

from pathlib import Path
from typing import NamedTuple

from vinn_cli.annotations import is_eaf, praat
from vinn_cli.annotations.released_seal import has_released_seal
from vinn_cli.annotations.tiers import Annotation, Tier, labels_of, later_by
from vinn_cli.audio.reading import duration
from vinn_cli.audio.source import Source
from vinn_cli.utils.errors import UserError

_EXCERPT_TOLERANCE = 0.2  # in seconds; Praat's length of an MP3 differs from ours by less


class Clock(NamedTuple):
    """How the times in an annotation file relate to those in its recording."""

    is_eaf: bool = False
    zero: float = 0  # the file's time at the start of the recording
    lead: float = 0  # how much later Praat shows the sound

    @property
    def shift(self) -> float:
        """What must be added to a time in the recording."""
        return self.zero + self.lead

    @property
    def earliest(self) -> float:
        """The first time that the file can hold."""
        return 0 if self.is_eaf else self.zero


def clock_of(annotation: Annotation, path: Path, recording: Path) -> Clock:
    """Return the clock of `annotation`, which was read from `path`."""
    if is_eaf(path):
        return Clock(is_eaf=True, zero=-_offset_of(recording, annotation, path))
    lead = 0 if has_released_seal(annotation.tiers) else praat.lead_of(recording)
    return Clock(zero=_start_of_excerpt(annotation, recording), lead=lead)


def in_recording(tier: Tier, annotation: Annotation, path: Path, recording: Path) -> Tier:
    """Return a tier of `annotation`, which was read from `path`, with times in `recording`."""
    clock = clock_of(annotation, path, recording)
    if clock.is_eaf:
        return tier._replace(labels=[label.later_by(-clock.shift) for label in tier.labels])
    shown = [(start, end, praat.with_unicode(text)) for start, end, text in tier.labels]
    return later_by(-clock.shift, tier._replace(labels=labels_of(shown)))


def _start_of_excerpt(annotation: Annotation, recording: Path) -> float:
    """Return a TextGrid's start if the recording is just that excerpt, and otherwise zero.

    Praat can keep an excerpt's times in its TextGrid, but a sound file always starts at zero.
    """
    if not annotation.start:
        return 0
    seconds = duration(Source(recording))
    misfit = abs(annotation.end - annotation.start - seconds)
    return (
        annotation.start if misfit < min(_EXCERPT_TOLERANCE, abs(annotation.end - seconds)) else 0
    )


def _offset_of(recording: Path, annotation: Annotation, path: Path) -> float:
    """Return the recording's offset. Each recording that an ELAN file links to has its own."""
    for link in annotation.links:
        if any(place.name == recording.name for place in link.places):
            return link.offset
    if shifted := next((link for link in annotation.links if link.offset), None):
        raise UserError(
            f"{path} gives {shifted.places[-1].name} an offset of {shifted.offset:g} s, and does "
            f"not say what {recording.name} has: link that recording in ELAN"
        )
    return 0
