"""A frozen layer of a Whisper encoder as a feature extractor."""

import numpy as np
from torch import Tensor

from vinn_cli.config.features import WhisperConfig
from vinn_cli.features.extractor import CacheKey, FeatureExtractor
from vinn_cli.features.whisper.checkpoint import checkpoint_of, pinned
from vinn_cli.features.whisper.encoder import FRAME_SECONDS, Encoder, encoder_of


class WhisperExtractor(FeatureExtractor[WhisperConfig]):
    dtype = np.float16

    @property
    def width(self) -> int:
        return checkpoint_of(self.config).sizes.width

    @property
    def frame_seconds(self) -> float:
        return FRAME_SECONDS

    def __call__(self, signal: Tensor) -> np.ndarray:
        return self._encoder()(signal)

    @property
    def cache_key(self) -> CacheKey:
        """The key holds the digest of the weights, and not their name or folder."""
        return CacheKey(self.config.name, self.pinned().model_dump(exclude={"normalise", "model"}))

    def pinned(self) -> WhisperConfig:
        return pinned(self.config)

    def start_threads(self) -> int:
        self._encoder()
        return self.machine.threads

    def _encoder(self) -> Encoder:
        return encoder_of(self.config, self.machine.device, self.machine.kernels)
