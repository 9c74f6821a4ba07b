"""Padded batches, which have a fixed shape and keep their lengths as data on the GPU."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np
from torch import Tensor


class PaddedBatch(NamedTuple):
    features: Tensor  # [utterances, padded frames, inputs], zero past each utterance's end
    frames: Tensor  # each utterance's length; this and the rest are int32
    labels: Tensor  # [utterances, padded labels]
    label_counts: Tensor

    @classmethod
    def of(cls, features: Tensor, descriptions: Tensor) -> Self:
        """Build a batch from its features and the rows that `described` returns."""
        frames, label_counts = (descriptions[:, column].contiguous() for column in (0, 1))
        return cls(features, frames, descriptions[:, 2:], label_counts)

    def one_by_one(self) -> list["PaddedBatch"]:
        utterances = range(len(self.frames))
        return [PaddedBatch(*(column[n : n + 1] for column in self)) for n in utterances]


class PaddedNetwork(Protocol):
    def padding(self, frames: int) -> int:
        """Return the frames to pad a batch to, given those of its longest utterance."""

    def output_frames(self, frames: Tensor) -> Tensor: ...

    def logits(self, weights: Tensor, features: Tensor, frames: Tensor) -> Tensor:
        """Return [utterances, padded output frames, classes]."""


def padded(utterances: Sequence[np.ndarray], frames: int) -> np.ndarray:
    """Return [utterances, frames, width], in float32."""
    joined = np.zeros((len(utterances), frames, utterances[0].shape[1]), np.float32)
    for row, utterance in zip(joined, utterances, strict=True):
        row[: len(utterance)] = utterance
    return joined


def described(frames: Sequence[int], labels: Sequence[np.ndarray], most_labels: int) -> np.ndarray:
    """Return a row for each utterance: its frames, its count of labels, and then those labels."""
    rows = np.zeros((len(frames), 2 + max(1, most_labels)), np.int32)
    for row, count, own_labels in zip(rows, frames, labels, strict=True):
        row[:2] = count, len(own_labels)
        row[2 : 2 + len(own_labels)] = own_labels
    return rows
