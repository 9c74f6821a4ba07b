"""The stage between the feature cache and a network: normalise, augment and standardise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Self

import numpy as np

from vinn_cli.config.features import FeaturesConfig
from vinn_cli.features.extractor import extractor_of

# This is 80 dB in nats. Digital silence does not scale with the recording's level, so log energies
# are floored at this far below their peak.
DYNAMIC_RANGE = 18.42
_MOST_REMEMBERED_VALUES = 16_000_000


@dataclass(frozen=True)
class InputStage:
    settings: FeaturesConfig
    standardiser: np.ndarray  # the training features' means, then their standard deviations
    # The key is the features' id. The value holds them too, so that no other array takes that id.
    _remembered: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict, init=False)

    @classmethod
    def fitted(cls, settings: FeaturesConfig, train: Sequence[np.ndarray]) -> Self:
        frames = sum(map(len, train))
        sums = (normalised(one, settings).sum(axis=0, dtype=np.float64) for one in train)
        mean = sum(sums) / frames
        squares = (np.square(normalised(one, settings) - mean).sum(axis=0) for one in train)
        deviation = np.sqrt(sum(squares) / frames).clip(min=1e-3)
        return cls(settings, np.array([mean, deviation], np.float32))

    @property
    def width(self) -> int:
        return self.standardiser.shape[1]

    def remember(self, utterances: Sequence[np.ndarray]) -> None:
        """Cache the inputs that every epoch needs unchanged, up to a limit on memory."""
        values = accumulate(features.size for features in utterances)
        for features, so_far in zip(utterances, values, strict=True):
            if so_far <= _MOST_REMEMBERED_VALUES:
                self._remembered[id(features)] = features, self(features)

    def __call__(
        self, features: np.ndarray, augment: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> np.ndarray:
        if not augment and id(features) in self._remembered:
            return self._remembered[id(features)][1]
        features = normalised(features, self.settings)
        if augment:
            features = augment(features)
        mean, deviation = self.standardiser
        standardised = features - mean
        standardised /= deviation
        return standardised


def normalised(features: np.ndarray, settings: FeaturesConfig) -> np.ndarray:
    """Subtract the utterance's mean, unless the features are normalised by the corpus alone.

    A gain or a microphone adds a constant to each log energy, which this removes.
    """
    if settings.normalise == "corpus":
        return features.astype(np.float32, copy=False)
    extractor = extractor_of(settings)
    frames = features.reshape(len(features) * extractor.stack, -1).astype(np.float32)
    if (spectra := extractor.spectra_of(frames)) is not None:
        static = spectra[:, 0]
        np.maximum(static, static.max() - DYNAMIC_RANGE, out=static)
    frames -= frames.mean(axis=0)
    return frames.reshape(features.shape)
