"""The seal: a tier of digests that tells a model's output from a person's corrections.

Unlike a comment, it lasts when Praat or ELAN saves the file. It holds only digests, so a name that
a person takes out of the other tiers does not stay behind in it.
"""

import base64
import hashlib
import json
import zlib
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, ValidationError
from rapidfuzz.distance import LCSseq

from vinn_cli.annotations import content_for, is_eaf, outline_of, textgrid
from vinn_cli.annotations.released_seal import has_released_seal, released_origin_of
from vinn_cli.annotations.tiers import Label, Tier, labels_of
from vinn_cli.utils.errors import UserError

NAME = "vinn"
Origin = Literal["transcribed", "aligned"]

_NOTICE = " by a model; delete this tier once you have checked it: "
_OPENINGS = (f"transcribed{_NOTICE}", f"aligned{_NOTICE}")
_NO_DIGEST_YET = "-" * 12


def digest_of(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:12]


class SealedTier(BaseModel):
    labels: str  # a digest of them, in order and without their times
    marks: str  # a byte for each label, in Base64, by which the changed ones can be counted

    @classmethod
    def of(cls, tier: Tier) -> Self:
        marks = b"" if tier.name.startswith("scores") else _marks_of(tier)
        return cls(labels=digest_of(_texts_of(tier)), marks=base64.b64encode(marks).decode())


class Part(BaseModel):
    """The tiers that one command wrote. Commands for other channels or speakers add their own."""

    channel: int | None = None  # from 1
    tier: str | None = None  # a digest of the name that `align --tier` gave
    transcription: str | None = None  # a digest of a person's; a model's own guess has none
    layout: Literal["mfa"] | None = None
    job: str = ""  # a digest of all that decided the tiers, if they are complete
    tiers: list[SealedTier] = []

    @property
    def origin(self) -> Origin:
        return "aligned" if self.transcription else "transcribed"

    def overlaps(self, other: "Part") -> bool:
        """Return whether the two parts may cover the same speech, or cannot share a file."""
        pairs = (self.channel, other.channel), (self.tier, other.tier)
        return self.layout != other.layout or all(None in p or p[0] == p[1] for p in pairs)


class Seal(BaseModel):
    recording: str  # a digest of its bytes
    copied: list[str] | None = None  # a digest of each of a person's tiers, which come first
    parts: list[Part]
    file: str = _NO_DIGEST_YET  # a digest of all else in the file

    def is_intact(self, path: Path, content: bytes) -> bool:
        """Return whether the file is unchanged since it was sealed."""
        return self.file == digest_of(outline_of(path, content).replace(self.file, _NO_DIGEST_YET))


def sealed_content(
    path: Path, tiers: list[Tier], seal: Seal, recording: Path, end: float, zero: float = 0
) -> bytes:
    """Return the bytes of a file with these tiers and this seal, to be saved at `path`.

    Programs that read the Montreal Forced Aligner's layout allow no other tier, so there the seal
    is a comment.
    """

    def content(digest: str) -> bytes:
        fields = seal.model_copy(update={"file": digest}).model_dump_json(exclude_none=True)
        text = f"{seal.parts[0].origin}{_NOTICE}{fields}"
        own = Tier(NAME, [Label(0 if is_eaf(path) else zero, end, text)])
        if seal.parts[0].layout == "mfa":
            return content_for(path, tiers, recording, end, zero) + textgrid.as_comment(own)
        return content_for(path, [*tiers, own], recording, end, zero)

    return content(digest_of(outline_of(path, content(_NO_DIGEST_YET))))


def seal_among(tiers: list[Tier]) -> Seal | None:
    """Return the seal, or None if it was deleted or is in the format from before 0.3.0."""
    texts = [label.text for tier in tiers for label in tier.labels if _is_a_seal(label)]
    if not texts or has_released_seal(tiers):
        return None
    try:
        return Seal.model_validate_json(texts[0].partition(_NOTICE)[2])
    except ValidationError:
        raise UserError(
            f"the tier {NAME} has been altered, so a model's guesses cannot be told from a "
            "person's labels; delete that tier if you have checked them all"
        ) from None


def without_seal(tiers: list[Tier]) -> list[Tier]:
    return [tier for tier in tiers if tier.name != NAME and not any(map(_is_a_seal, tier.labels))]


def digest_of_copy(tier: Tier) -> str:
    return digest_of([tier.name, _texts_of(tier)])


def origin_of(tier: Tier, tiers: list[Tier]) -> Origin | None:
    """Return None if a person has changed a label of the tier, or has deleted the seal."""
    if not (seal := seal_among(tiers)):
        return released_origin_of(tier, tiers)
    if digest_of_copy(tier) in (seal.copied or []):
        return None
    labels = digest_of(_texts_of(tier))
    origins = {part.origin for part in seal.parts if labels in [one.labels for one in part.tiers]}
    return max(origins, default=None)  # where both have these labels, they count as a guess


class Corrections(NamedTuple):
    changed: int
    labels: int


def corrections_in(tier: Tier, tiers: list[Tier]) -> Corrections | None:
    """Count the tier's labels that differ from the model's, or return None if there is no seal."""
    if not (seal := seal_among(tiers)) or digest_of_copy(tier) in (seal.copied or []):
        return None
    marks = _marks_of(tier)
    sealed = [base64.b64decode(one.marks) for part in seal.parts for one in part.tiers]
    unchanged = max((LCSseq.similarity(marks, theirs) for theirs in sealed), default=0)
    return Corrections(len(marks) - unchanged, len(marks))


def _is_a_seal(label: Label) -> bool:
    return label.text.startswith(_OPENINGS)


def _texts_of(tier: Tier) -> list[str]:
    return [label.text for label in labels_of(tier.labels)]


def _marks_of(tier: Tier) -> bytes:
    return bytes(zlib.crc32(text.encode()) % 256 for text in _texts_of(tier))
