"""A tier that tells what we wrote from what a person has changed.

It holds a digest of each other tier. Unlike a comment, it lasts when Praat or ELAN saves the file.
"""

import hashlib
import json
import re
from typing import Literal

from vinn_cli.speech.annotations.tiers import Label, Tier, labels_of

NAME = "vinn"
Origin = Literal["transcribed", "aligned"]

_TEXT = re.compile(
    r"(transcribed|aligned) by a model; delete this tier once you have checked it: (.*)"
)


def sealed(tiers: list[Tier], origin: Origin, seconds: float) -> list[Tier]:
    digests = " ".join(map(_digest, tiers))
    text = f"{origin} by a model; delete this tier once you have checked it: {digests}"
    return [*tiers, Tier(NAME, [Label(0, seconds, text)])]


def origin_of(tier: Tier, tiers: list[Tier]) -> Origin | None:
    """None if it is a person's work."""
    if not (seal := _seal_among(tiers)) or _digest(tier) not in seal[2].split():
        return None
    return "aligned" if seal[1] == "aligned" else "transcribed"


def is_unedited(tiers: list[Tier]) -> bool:
    """Whether nothing at all has changed: no label, time, name or tier."""
    others = [tier for tier in tiers if tier.name != NAME]
    seal = _seal_among(tiers)
    is_as_sealed = seal is not None and seal[2].split() == list(map(_digest, others))
    names = all(re.fullmatch(r"(words|phones|scores)(@.+)?", tier.name) for tier in others)
    return is_as_sealed and names and sum(len(t.labels) for t in tiers if t.name == NAME) == 1


def without_seal(tiers: list[Tier]) -> list[Tier]:
    return [tier for tier in tiers if tier.name != NAME]


def _seal_among(tiers: list[Tier]) -> re.Match[str] | None:
    texts = (label.text for tier in tiers if tier.name == NAME for label in tier.labels)
    return next(filter(None, map(_TEXT.fullmatch, texts)), None)


def _digest(tier: Tier) -> str:
    """In milliseconds, which is all that ELAN keeps."""
    content = [(round(1000 * a), round(1000 * b), text) for a, b, text in labels_of(tier.labels)]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:8]
