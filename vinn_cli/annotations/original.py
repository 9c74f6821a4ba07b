"""The tiers of the file that a transcription came from, which the aligned file keeps."""

from typing import NamedTuple

from vinn_cli.annotations import seal
from vinn_cli.annotations.in_recording import Clock
from vinn_cli.annotations.tiers import Annotation, Tier, tiers_called

_OUR_TIERS = "words,phones,scores,untranscribed"


class Original(NamedTuple):
    tiers: list[Tier]  # with their times as they were stored
    clock: Clock
    end: float = 0  # of a TextGrid


def original_of(annotation: Annotation, clock: Clock) -> Original:
    """Return a person's tiers, under names that neither repeat nor pass for those of an alignment.

    A model's unchanged tiers are left out, because a copy would count as a person's.
    """
    tiers, taken = [], set[str]()
    for tier in seal.without_seal(annotation.tiers):
        if seal.origin_of(tier, annotation.tiers):
            continue
        name = tier.name
        while name in taken or tiers_called(_OUR_TIERS, [Tier(name, [])]):
            name = f"input ({name})"
        taken.add(name)
        tiers.append(tier._replace(name=name))
    return Original(tiers, clock, annotation.end)
