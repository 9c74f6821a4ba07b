"""Measures of how well confidences are calibrated, and of how well they rank utterances."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vinn_cli.decoding.error_rate import Scored, edits, error_rate

_BINS = 10


class Bin(NamedTuple):
    confidence: float
    accuracy: float
    phones: int


def are_right(scored: Scored) -> np.ndarray:
    """Return whether each decoded phone is correct: neither a substitution nor an insertion."""
    right = np.ones(len(scored.hypothesis), bool)
    changes = edits(scored.reference, scored.hypothesis)
    right[[edit.dest_pos for edit in changes if edit.tag != "delete"]] = False
    return right


def tallied(confidences: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return [3, bins]: the phones, their summed confidence and the correct ones in each bin."""
    places = np.minimum(confidences * _BINS, _BINS - 1).astype(int)
    return np.array([np.bincount(places, weights, _BINS) for weights in (None, confidences, right)])


def reliability(tally: np.ndarray) -> list[Bin]:
    """Return the points of a reliability diagram, without the empty bins."""
    return [
        Bin(confidence / phones, right / phones, round(phones))
        for phones, confidence, right in tally.T.tolist()
        if phones
    ]


def share_of_gap(part: np.ndarray, whole: np.ndarray) -> float:
    """Return one part's contribution to the calibration error, given its tally and the whole's.

    Over all parts, the contributions sum to the calibration error times the number of phones.
    """
    return float(np.sign(whole[1] - whole[2]) @ (part[1] - part[2]))


def calibration_error(bins: Sequence[Bin]) -> float | None:
    """Return the expected calibration error (ECE; Naeini et al., 2015), from 0 to 1."""
    gaps = [abs(one_bin.confidence - one_bin.accuracy) for one_bin in bins]
    return float(np.average(gaps, weights=[one_bin.phones for one_bin in bins])) if bins else None


def confidence_ranking(
    scores: Sequence[Scored], confidences: Sequence[float]
) -> dict[str, float | None]:
    """Measure how well confidence ranks utterances by error. A correlation of -1 is perfect."""
    rates = [scored.errors / len(scored.reference) for scored in scores]
    varies = len(set(rates)) > 1 and len(set(confidences)) > 1
    ranked = [scores[i] for i in sorted(range(len(scores)), key=lambda i: -confidences[i])]
    half = len(ranked) // 2
    return {
        "confidence_correlation": _spearman(confidences, rates) if varies else None,
        "confident_half_error": error_rate(ranked[:half]) if half else None,
        "doubtful_half_error": error_rate(ranked[half:]) if half else None,
    }


def _spearman(*series: Sequence[float]) -> float:
    """Return the rank correlation of two series. Importing SciPy's takes half a second."""
    ranks = [
        np.searchsorted(np.sort(values), values, "left")
        + np.searchsorted(np.sort(values), values, "right")
        for values in series
    ]
    return float(np.corrcoef(ranks)[0, 1])
