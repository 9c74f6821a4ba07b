"""Best path decoding and prefix search for CTC.

Both follow Graves et al., "Connectionist Temporal Classification", 2006.
"""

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
    """Return the labels of a path of frames, by merging repeats and removing blanks."""
    return tuple(label for label, _ in itertools.groupby(path.tolist()) if label != 0)


def prefix_search(logits: np.ndarray, blank_threshold: float) -> Labels:
    """Return the most probable labelling, searching each section between sure blanks alone."""
    log_p = logits.astype(np.float64)
    log_p -= np.logaddexp.reduce(log_p, axis=1, keepdims=True)
    cuts = [-1, *np.flatnonzero(log_p[:, 0] > math.log(blank_threshold)), len(log_p)]
    sections = [log_p[cut + 1 : next_cut] for cut, next_cut in itertools.pairwise(cuts)]
    return tuple(label for part in sections if len(part) for label in _search_section(part))


def _search_section(log_p: np.ndarray) -> Labels:
    """Search best first. If the budget runs out, return the best labelling so far.

    At worst, that is the labelling of the best path.
    """
    frames = len(log_p)
    totals = np.pad(log_p.cumsum(axis=0), ((1, 0), (0, 0))).T
    # An `ending` holds a prefix's forward variables: the log probability that t frames give the
    # prefix, where the last of them is a label (row 0) or a blank (row 1).
    empty = np.stack([np.full(frames + 1, -np.inf), totals[0]])
    best, ending = best_path(log_p), empty
    for last, label in itertools.pairwise((0, *best)):
        ending = _extend(totals, ending, last, label)
    best_score = np.logaddexp(*ending[:, -1])
    if best_score > math.log(0.5):  # no other labelling can have as much
        return best

    prospects = _prospects(log_p)
    # An entry holds its parent's ending, which its siblings share.
    queue: list[tuple[float, Labels, np.ndarray]] = [(0.0, (), empty)]
    for _ in range(min(_MOST_EXPANSIONS, _MOST_FRAME_EXPANSIONS // frames + 1)):
        if not queue or -queue[0][0] <= best_score:
            break
        _, prefix, ending = heapq.heappop(queue)
        *_, before_last, last = (0, 0, *prefix)
        if prefix:
            ending = _extend(totals, ending, before_last, last)
        ready = np.logaddexp(*ending)
        if ready[-1] > best_score:
            best, best_score = prefix, ready[-1]
        starts = prospects + ready[:-1]
        starts[last] = prospects[last] + ending[1, :-1]  # a repeat needs a blank between
        bounds = _log_sum(starts[1:])
        for place in np.flatnonzero(bounds > best_score).tolist():
            heapq.heappush(queue, (-bounds[place], (*prefix, place + 1), ending))
    return best


def _extend(totals: np.ndarray, ending: np.ndarray, last: int, label: int) -> np.ndarray:
    """Return the forward variables of a prefix with one more label.

    `totals` holds each class's running sum of log p, which makes the recursions running sums too.
    """
    label_total, blank = totals[label], totals[0]
    ready = ending[1] if label == last else np.logaddexp(*ending)
    longer = np.full_like(ending, -np.inf)
    longer[0, 1:] = label_total[1:] + np.logaddexp.accumulate((ready - label_total)[:-1])
    longer[1, 1:] = blank[1:] + np.logaddexp.accumulate((longer[0] - blank)[:-1])
    return longer


def _prospects(log_p: np.ndarray) -> np.ndarray:
    """Return the search's heuristic, as [classes, frames].

    Each value is an upper bound on the log probability of the best continuation that has that class
    in that frame. It is the backward recursion, in which each frame may choose its own best next
    label. Without it, a prefix is credited with all of its continuations, and the search spends its
    budget on short prefixes.
    """
    prospects = log_p.copy()
    for frame in reversed(range(len(log_p) - 1)):
        following = prospects[frame + 1]
        best = following[1:].argmax() + 1
        others = np.full_like(following, following[best])
        others[best] = np.delete(following, [0, best]).max(initial=-np.inf)
        continuation = np.logaddexp(following[0], others)
        continuation[1:] = np.logaddexp(continuation[1:], following[1:])
        prospects[frame] += continuation
    return prospects.T


def _log_sum(rows: np.ndarray) -> np.ndarray:
    """Return each row's log-sum-exp, several times as fast as NumPy or SciPy on small arrays."""
    top = rows.max(axis=1, initial=-1e300)
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(rows - top[:, None]).sum(axis=1))
