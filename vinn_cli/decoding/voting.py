"""Combining several hypotheses into one, by minimum Bayes risk and by voting."""

from collections import Counter
from collections.abc import Callable, Sequence

from rapidfuzz.distance import Levenshtein

from vinn_cli.decoding.ctc import Labels


def consensus(
    hypotheses: Sequence[Labels], likelihood_of: Callable[[Labels], float]
) -> tuple[Labels, float]:
    """Return the hypothesis nearest to the others, and its mean similarity to them, from 0 to 1.

    Two hypotheses are always equally near to each other. A tie goes to the likelier.
    """
    if len(hypotheses) == 1:
        return hypotheses[0], 1.0
    similarity = [
        sum(Levenshtein.normalized_similarity(candidate, other) for other in hypotheses) - 1
        for candidate in hypotheses
    ]
    most = max(similarity)
    tied = sorted(
        {one for one, own in zip(hypotheses, similarity, strict=True) if own > most - 1e-9}
    )
    return tied[0] if len(tied) == 1 else max(tied, key=likelihood_of), most / (len(hypotheses) - 1)


def voted(pivot: Labels, hypotheses: Sequence[Labels]) -> Labels:
    """Align each hypothesis with the pivot, and give each slot its commonest label, or none.

    This is ROVER (Fiscus, 1997), with one round of alignment. The pivot wins a tie.
    """
    if len(hypotheses) < 3:
        return pivot
    ballots = [_by_place(pivot, hypothesis) for hypothesis in hypotheses]
    labels: list[int] = []
    for own, *votes in zip(_by_place(pivot, pivot), *ballots, strict=True):
        counts = Counter(votes)
        labels += max([own, *counts], key=counts.__getitem__)
    return tuple(labels)


def _by_place(pivot: Labels, hypothesis: Labels) -> list[Labels]:
    """Return the hypothesis in slots: before the pivot's first label, at that label, and so on."""
    places: list[Labels] = [()] * (2 * len(pivot) + 1)
    places[1::2] = [(label,) for label in pivot]
    for edit in Levenshtein.editops(pivot, hypothesis):
        own = () if edit.tag == "delete" else (hypothesis[edit.dest_pos],)
        if edit.tag == "insert":
            places[2 * edit.src_pos] += own
        else:
            places[2 * edit.src_pos + 1] = own
    return places
