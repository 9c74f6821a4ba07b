"""The one stage between the cache of features and a network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class InputStage:
    standardiser: np.ndarray  # the training features' means, then their standard deviations

    @classmethod
    def fitted(cls, train: Sequence[np.ndarray]) -> Self:
        frames = sum(map(len, train))
        mean = sum(features.sum(axis=0, dtype=np.float64) for features in train) / frames
        variance = sum(np.square(features - mean).sum(axis=0) for features in train) / frames
        return cls(np.array([mean, np.sqrt(variance).clip(min=1e-3)], np.float32))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        mean, deviation = self.standardiser
        return (features - mean) / deviation
