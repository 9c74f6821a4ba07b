"""From CTC logits to labels (Graves et al., "Connectionist Temporal Classification", 2006)."""

import heapq
import itertools
import math

import numpy as np

# Prefix search is exponential on a flat output. A section gets this many expansions, and fewer
# when it is long, so that the time is at most proportional to the utterance's length.
_MOST_EXPANSIONS = 1000
_MOST_FRAME_EXPANSIONS = 50_000

Labels = tuple[int, ...]


def best_path(logits: np.ndarray) -> Labels:
    return collapsed(logits.argmax(axis=1))


def collapsed(path: np.ndarray) -> Labels:
    """Each frame's class, without repeats and blanks."""
    return tuple(path[(path != 0) & (np.diff(path, prepend=0) != 0)].tolist())


def prefix_search(logits: np.ndarray, blank_threshold: float) -> Labels:
    """The most probable labelling of each section between frames that are surely blank."""
    log_p = logits.astype(np.float64)
    log_p -= np.logaddexp.reduce(log_p, axis=1, keepdims=True)
    cuts = [-1, *np.flatnonzero(log_p[:, 0] > math.log(blank_threshold)), len(log_p)]
    sections = [log_p[cut + 1 : next_cut] for cut, next_cut in itertools.pairwise(cuts)]
    return tuple(label for part in sections if len(part) for label in _search_section(part))


def _search_section(log_p: np.ndarray) -> Labels:
    """Best first. Out of budget, it returns the best so far: at worst the best path's labels."""
    frames, labels = len(log_p), np.arange(1, log_p.shape[1])
    totals = np.pad(log_p.cumsum(axis=0), ((1, 0), (0, 0))).T
    # An ending: log p that t frames give the prefix, the last of them a label (row 0) or a blank.
    empty = np.stack([np.full(frames + 1, -np.inf), totals[0]])

    def extended(ending: np.ndarray, last: int, label: int) -> np.ndarray:
        return _extend(totals, ending, last, np.array([label]))[0][:, 0]

    best, ending = best_path(log_p), empty
    for last, label in itertools.pairwise((0, *best)):
        ending = extended(ending, last, label)
    best_score = np.logaddexp(*ending[:, -1])
    if empty[1, -1] > best_score:
        best, best_score = (), empty[1, -1]

    # An entry holds its parent's ending, which its siblings share.
    queue: list[tuple[float, Labels, np.ndarray]] = [(0.0, (), empty)]
    for _ in range(min(_MOST_EXPANSIONS, _MOST_FRAME_EXPANSIONS // frames + 1)):
        if not queue or -queue[0][0] <= best_score:
            break
        _, prefix, ending = heapq.heappop(queue)
        *_, before_last, last = (0, 0, *prefix)
        if prefix:
            ending = extended(ending, before_last, last)
        endings, begun = _extend(totals, ending, last, labels)
        complete = np.logaddexp(*endings[:, :, -1])
        if complete.max() > best_score:
            best, best_score = (*prefix, int(labels[complete.argmax()])), complete.max()
        for place in np.flatnonzero(begun > best_score):
            heapq.heappush(queue, (-begun[place], (*prefix, int(labels[place])), ending))
    return best


def _extend(
    totals: np.ndarray, ending: np.ndarray, last: int, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Append each label: the new endings, and the log probability of that and of any sequel.

    `totals` holds each class's running sum of log p, which makes the recursions running sums too.
    """
    own, blank = totals[labels], totals[0]
    ready = np.where(labels[:, None] == last, ending[1], np.logaddexp(*ending))[:, :-1]
    longer = np.full((2, *own.shape), -np.inf)
    longer[0, :, 1:] = own[:, 1:] + np.logaddexp.accumulate(ready - own[:, :-1], axis=1)
    longer[1, :, 1:] = blank[1:] + np.logaddexp.accumulate((longer[0] - blank)[:, :-1], axis=1)
    return longer, np.logaddexp.reduce(ready + np.diff(own), axis=1)
