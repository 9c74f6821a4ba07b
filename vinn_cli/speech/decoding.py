"""From CTC logits to labels (Graves et al., "Connectionist Temporal Classification", 2006)."""

import heapq
import itertools
import math

import numpy as np

from vinn_cli.jit import compiled

# Prefix search is exponential on a flat output. A section gets this many expansions, and fewer
# when it is long, so that the time is at most proportional to the utterance's length.
_MOST_EXPANSIONS = 1000
_MOST_FRAME_EXPANSIONS = 50_000

Labels = tuple[int, ...]


def best_path(logits: np.ndarray) -> Labels:
    path = logits.argmax(axis=1)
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
    frames = len(log_p)
    # An ending: log p that t frames give the prefix, the last of them a label (row 0) or a blank.
    empty = np.stack([np.full(frames + 1, -np.inf), np.r_[0, log_p[:, 0].cumsum()]])

    best, ending = best_path(log_p), empty
    for last, label in itertools.pairwise((0, *best)):
        ending = _extend(log_p, ending, last, label)[0]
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
            ending = _extend(log_p, ending, before_last, last)[0]
        for label in range(1, log_p.shape[1]):
            _, complete, begun = _extend(log_p, ending, last, label)
            if complete > best_score:
                best, best_score = (*prefix, label), complete
            if begun > best_score:
                heapq.heappush(queue, (-begun, (*prefix, label), ending))
    return best


@compiled
def _extend(
    log_p: np.ndarray, ending: np.ndarray, last: int, label: int
) -> tuple[np.ndarray, float, float]:
    """Append a label: the new ending, and the log probabilities of just that and of any sequel."""
    longer = np.full_like(ending, -np.inf)
    begun = -np.inf
    for t in range(len(log_p)):
        ready = ending[1, t] if label == last else np.logaddexp(ending[0, t], ending[1, t])
        begun = np.logaddexp(begun, ready + log_p[t, label])
        longer[0, t + 1] = log_p[t, label] + np.logaddexp(ready, longer[0, t])
        longer[1, t + 1] = log_p[t, 0] + np.logaddexp(longer[0, t], longer[1, t])
    return longer, np.logaddexp(longer[0, -1], longer[1, -1]), begun
