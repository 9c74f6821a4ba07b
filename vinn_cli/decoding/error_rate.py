"""The phone error rate, from the fewest substitutions, deletions and insertions."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from rapidfuzz.distance import Editops, Levenshtein


class Scored(NamedTuple):
    id: str
    reference: Sequence[str]
    hypothesis: Sequence[str]
    substitutions: int
    deletions: int
    insertions: int
    speaker: str = ""  # empty when unknown

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions


def edits(reference: Sequence[str], hypothesis: Sequence[str]) -> Editops:
    # The phones are numbered first, because rapidfuzz compares other items by their hashes.
    number = {phone: i for i, phone in enumerate({*reference, *hypothesis})}
    return Levenshtein.editops([number[p] for p in reference], [number[p] for p in hypothesis])


def score(
    name: str, reference: Sequence[str], hypothesis: Sequence[str], speaker: str = ""
) -> Scored:
    counts = Counter(tag for tag, *_ in edits(reference, hypothesis).as_list())
    kinds = counts["replace"], counts["delete"], counts["insert"]
    return Scored(name, reference, hypothesis, *kinds, speaker)


def error_rate(scores: Sequence[Scored]) -> float:
    """Return the errors as a percentage of all reference phones."""
    return 100 * sum(s.errors for s in scores) / sum(len(s.reference) for s in scores)


def totals(scores: Sequence[Scored]) -> dict[str, float]:
    return {
        "error": error_rate(scores),
        "substitutions": sum(s.substitutions for s in scores),
        "deletions": sum(s.deletions for s in scores),
        "insertions": sum(s.insertions for s in scores),
    }
