"""Finding the frames of each label in an utterance, by the best path or by Viterbi alignment."""

from collections.abc import Sequence

import numpy as np


def best_path_spans(log_probs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the best path's labels, and their spans of frames."""
    path = log_probs.argmax(axis=1)
    edged = np.concatenate(([-1], path, [-1]))
    (changes,) = (edged[1:] != edged[:-1]).nonzero()
    spans = np.array([changes[:-1], changes[1:]]).T[path[changes[:-1]] != 0]
    return path[spans[:, 0]], spans


def spans_of(labels: Sequence[int], log_probs: np.ndarray) -> np.ndarray:
    """Return each label's first frame and the one after its last, on their likeliest CTC path."""
    best, spans = best_path_spans(log_probs)
    return spans if np.array_equal(best, labels) else _searched_spans(labels, log_probs)


def _searched_spans(labels: Sequence[int], log_probs: np.ndarray) -> np.ndarray:
    states = np.zeros(2 * len(labels) + 1, np.int64)  # blanks, with the labels between
    states[1::2] = labels
    may_skip = states[2:] != states[:-2]
    ways = np.full((3, len(states)), -np.inf)
    moves = np.zeros((len(log_probs), len(states)), np.int8)
    best = np.where(np.arange(len(states)) < 2, log_probs[0, states], -np.inf)
    for frame in range(1, len(log_probs)):
        ways[0], ways[1, 1:], ways[2, 2:] = best, best[:-1], np.where(may_skip, best[:-2], -np.inf)
        moves[frame] = ways.argmax(axis=0)
        best = ways.max(axis=0) + log_probs[frame, states]
    path = [len(states) - 1 - int(best[::-1][:2].argmax())]
    for move in moves[:0:-1]:
        path.append(path[-1] - int(move[path[-1]]))
    of_labels = np.arange(1, len(states), 2)
    return np.stack(
        [np.searchsorted(path[::-1], of_labels), np.searchsorted(path[::-1], of_labels + 1)], axis=1
    )


def peaks(labels: Sequence[int], spans: np.ndarray, log_probs: np.ndarray) -> np.ndarray:
    """Return, for each draw, each label's greatest log probability between its neighbours.

    Draws put one spike on different frames, so the averaged frames would understate it.
    """
    if not len(labels):
        return np.zeros((len(log_probs), 0))
    starts = np.concatenate(([0], spans[:-1, 1]))
    ends = np.concatenate((spans[1:, 0], [log_probs.shape[1]]))
    counts = ends - starts
    firsts = counts.cumsum() - counts  # where each label's frames begin, once laid end to end
    frames = np.arange(counts.sum()) + (starts - firsts).repeat(counts)
    classes = np.array(labels).repeat(counts)
    return np.maximum.reduceat(log_probs[:, frames, classes], firsts, axis=1)
