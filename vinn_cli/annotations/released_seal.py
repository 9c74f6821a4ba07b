"""The seal that vinn wrote before 0.3.0: one digest for each tier, of its times and its labels.

It cannot tell a moved boundary from a corrected label, and does not name its recording.
"""

import hashlib
import json
import re
from pathlib import Path
from typing import Literal

from vinn_cli.annotations import content_for, is_eaf, outline_of
from vinn_cli.annotations.tiers import Annotation, Tier

_NAME = "vinn"
_TEXT = re.compile(
    r"(transcribed|aligned) by a model; delete this tier once you have checked it:"
    r"((?: [0-9a-f]{8})+)"
)


def has_released_seal(tiers: list[Tier]) -> bool:
    return _seal_among(tiers) is not None


def released_origin_of(tier: Tier, tiers: list[Tier]) -> Literal["transcribed", "aligned"] | None:
    """Return None if a label or a time of the tier has changed."""
    if not (seal := _seal_among(tiers)) or _digest(tier) not in seal[2].split():
        return None
    return "aligned" if seal[1] == "aligned" else "transcribed"


def is_untouched_guess(path: Path, annotation: Annotation, recording: Path, seconds: float) -> bool:
    """Return whether the file is exactly what `transcribe` wrote for this recording."""
    tiers = annotation.tiers
    seal, names = _seal_among(tiers), [tier.name for tier in tiers]
    if not (seal and seal[1] == "transcribed" and names == ["phones", "scores", _NAME]):
        return False
    if seal[2].split() != [_digest(tier) for tier in tiers[:2]]:
        return False
    # An ELAN file links to its recording. A TextGrid is tied to one only by its folder.
    if not is_eaf(path) and path.parent.resolve() != recording.parent.resolve():
        return False
    whole = tiers[2].labels[0]._replace(start=0, end=seconds, text=seal[0])
    as_written = [*(Tier(name, labels) for name, labels, _ in tiers[:2]), Tier(_NAME, [whole])]
    written = content_for(path, as_written, recording, seconds)
    return outline_of(path, written) == outline_of(path, path.read_bytes())


def _seal_among(tiers: list[Tier]) -> re.Match[str] | None:
    texts = (label.text for tier in tiers for label in tier.labels)
    return next(filter(None, map(_TEXT.fullmatch, texts)), None)


def _digest(tier: Tier) -> str:
    content = [(round(1000 * a), round(1000 * b), text) for a, b, text in tier.labels]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:8]
