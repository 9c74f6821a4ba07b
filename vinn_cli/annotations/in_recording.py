"""Converting a tier's stored labels and times to those of the recording that it annotates."""

from pathlib import Path

from vinn_cli.annotations import is_eaf, praat
from vinn_cli.annotations.released_seal import has_released_seal
from vinn_cli.annotations.tiers import Annotation, Tier, labels_of, later_by
from vinn_cli.utils.errors import UserError


def in_recording(tier: Tier, annotation: Annotation, path: Path, recording: Path) -> Tier:
    """Return a tier of `annotation`, which was read from `path`, with times in `recording`."""
    if is_eaf(path):
        offset = _offset_of(recording, annotation, path)
        return tier._replace(labels=[label.later_by(offset) for label in tier.labels])
    shown = [(start, end, praat.with_unicode(text)) for start, end, text in tier.labels]
    lead = 0 if has_released_seal(annotation.tiers) else praat.lead_of(recording)
    return later_by(-lead, tier._replace(labels=labels_of(shown)))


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
