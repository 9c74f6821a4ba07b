"""Measures of how well confidence ranks utterances: by their errors, and by their kind of speech.

Each area takes `counts`, which says how often each utterance occurs in each resample of a
bootstrap, as [utterances, resamples]. Counts of 1 give the area of the utterances themselves.
"""

import numpy as np


def risk_coverage(
    confidences: np.ndarray, errors: np.ndarray, labels: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the share of utterances kept and their phone error rate, as [thresholds, resamples].

    Each distinct confidence is a threshold, from the highest down. It keeps the utterances that are
    at least as confident, so tied utterances enter together and their order cannot matter.
    """
    order = np.argsort(-confidences)
    last_of_ties = np.flatnonzero(np.diff(confidences[order], append=-np.inf))
    ranked = counts[order]
    kept, kept_errors, kept_labels = (
        amounts.cumsum(axis=0)[last_of_ties]
        for amounts in (ranked, ranked * errors[order, None], ranked * labels[order, None])
    )
    # A resample may hold none of the surest utterances. Such a threshold covers no area.
    return kept / kept[-1], 100 * kept_errors / np.maximum(kept_labels, 1)


def aurc(
    confidences: np.ndarray, errors: np.ndarray, labels: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Return each resample's area under the risk-coverage curve (AURC), in percent."""
    coverage, risk = risk_coverage(confidences, errors, labels, counts)
    return (np.diff(coverage, axis=0, prepend=0) * risk).sum(axis=0)


def auroc(
    familiar: np.ndarray, other: np.ndarray, familiar_counts: np.ndarray, other_counts: np.ndarray
) -> np.ndarray:
    """Return each resample's area under the ROC curve (AUROC), given two sets of confidences.

    This is the chance that a familiar utterance is more confident than one of the other speech. A
    tie counts as a half.
    """
    order = np.argsort(other)
    below = np.pad(other_counts[order].cumsum(axis=0), ((1, 0), (0, 0)))
    lower = below[np.searchsorted(other[order], familiar, side="left")]
    lower_or_tied = below[np.searchsorted(other[order], familiar, side="right")]
    wins = (familiar_counts * (lower + lower_or_tied)).sum(axis=0) / 2
    return wins / (familiar_counts.sum(axis=0) * below[-1])
