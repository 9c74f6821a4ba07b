"""How likely each aligned phone is, against every other phone and against no phone at all."""

from collections.abc import Sequence

import numpy as np
import torch

_RIVALS = 12


def _option_probabilities(
    options: Sequence[Sequence[int]],
    place: slice,
    labels: Sequence[int],
    spans: np.ndarray,
    log_probs: np.ndarray,
) -> np.ndarray:
    """Return each option's probability in that place among the labels. Its neighbours may move."""
    before, after = (
        labels[max(0, place.start - 1) : place.start],
        labels[place.stop : place.stop + 1],
    )
    frames = torch.from_numpy(log_probs[_room_of(place, spans, len(log_probs))]).double()
    if not len(frames):
        return np.zeros(len(options))
    sequences = [[*before, *option, *after] for option in options]
    losses = torch.nn.functional.ctc_loss(
        frames[:, None].expand(-1, len(options), -1),
        torch.tensor([label for sequence in sequences for label in sequence]),
        [len(frames)] * len(options),  # type: ignore[arg-type]
        list(map(len, sequences)),  # type: ignore[arg-type]
        reduction="none",
    )
    return (-losses).softmax(dim=0).nan_to_num(0).numpy()  # all are infinite where none fits


def _room_of(place: slice, spans: np.ndarray, frames: int) -> slice:
    """Return the frames between the labels that lie two places before and two places after."""
    first = spans[place.start - 2, 1] if place.start >= 2 else 0
    return slice(first, spans[place.stop + 1, 0] if place.stop + 1 < len(spans) else frames)


def fit_of(
    place: int, labels: Sequence[int], spans: np.ndarray, log_probs: np.ndarray
) -> tuple[float, int | None]:
    """Return a label's probability against its rivals and a deletion, and the likeliest rival."""
    own = slice(place, place + 1)
    peaks = log_probs[_room_of(own, spans, len(log_probs))].max(axis=0, initial=-np.inf)
    ranked = np.argsort(-peaks, kind="stable")[: _RIVALS + 2].tolist()
    rivals = [label for label in ranked if label not in (0, labels[place])]
    options = [[labels[place]], [], *([rival] for rival in rivals)]
    shares = _option_probabilities(options, own, labels, spans, log_probs)
    return float(shares[0]), rivals[shares[2:].argmax()] if rivals else None
