"""How likely each aligned phone is, against every other phone and against no phone at all."""

from collections.abc import Sequence

import numpy as np
import torch

_RIVALS = 12


def fit_of(
    place: int, labels: Sequence[int], spans: np.ndarray, log_probs: np.ndarray
) -> tuple[float, int | None]:
    """Return a label's probability against its rivals and a deletion, and the likeliest rival.

    Its neighbours may move, within the frames between the labels that lie two places away.
    """
    first = spans[place - 2, 1] if place >= 2 else 0
    last = spans[place + 2, 0] if place + 2 < len(spans) else len(log_probs)
    room = log_probs[first:last]
    peaks = room.max(axis=0, initial=-np.inf)
    ranked = np.argsort(-peaks, kind="stable")[: _RIVALS + 2].tolist()
    rivals = [label for label in ranked if label not in (0, labels[place])]
    options = [[labels[place]], [], *([rival] for rival in rivals)]
    before, after = labels[max(0, place - 1) : place], labels[place + 1 : place + 2]
    shares = _shares_of([[*before, *option, *after] for option in options], room)
    return float(shares[0]), rivals[shares[2:].argmax()] if rivals else None


def _shares_of(sequences: list[list[int]], log_probs: np.ndarray) -> np.ndarray:
    """Return each sequence's share of the CTC probability that they have together."""
    if not len(log_probs):
        return np.zeros(len(sequences))
    frames = torch.from_numpy(log_probs).double()
    losses = torch.nn.functional.ctc_loss(
        frames[:, None].expand(-1, len(sequences), -1),
        torch.tensor([label for sequence in sequences for label in sequence]),
        [len(frames)] * len(sequences),  # type: ignore[arg-type]
        list(map(len, sequences)),  # type: ignore[arg-type]
        reduction="none",
    )
    return (-losses).softmax(dim=0).nan_to_num(0).numpy()  # all are infinite where none fits
