"""Stored frames as a kind of features."""

import numpy as np

from vinn_cli.config.base import as_number
from vinn_cli.config.features import PrecomputedConfig
from vinn_cli.features.extractor import CacheKey, FeatureExtractor, stacked


class PrecomputedExtractor(FeatureExtractor[PrecomputedConfig]):
    @property
    def stack(self) -> int:
        return self.config.stack

    @property
    def width(self) -> int:
        return as_number(self.config.width) * self.stack

    @property
    def frame_seconds(self) -> float:
        return self.config.frame_seconds * self.stack

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        return stacked(frames, self.stack)

    @property
    def cache_key(self) -> CacheKey:
        values = self.config.model_dump(exclude={"normalise", "log_spectra"})
        return CacheKey(self.config.name, values)

    def spectra_of(self, frames: np.ndarray) -> np.ndarray | None:
        return frames[:, None] if self.config.log_spectra else None
