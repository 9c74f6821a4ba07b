"""Log mel filterbanks, MFCCs and log spectrograms, computed by torchaudio."""

from abc import abstractmethod
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from vinn_cli.audio.resampling import import_torchaudio
from vinn_cli.config.features import FbankConfig, MelConfig, MfccConfig, SpectrogramConfig
from vinn_cli.features.extractor import FeatureExtractor, stacked

KALDI_WINDOW_SECONDS, KALDI_HOP_SECONDS = 0.025, 0.01
# This is far below the quantisation noise of 16-bit audio, and keeps digital silence finite.
_POWER_FLOOR = 1e-2

Mel = TypeVar("Mel", bound=MelConfig)


class _MelExtractor(FeatureExtractor[Mel]):
    """The base of the mel extractors, which use Kaldi's framing, with deltas and stacking."""

    @property
    def stack(self) -> int:
        return self.config.stack

    @property
    def frame_seconds(self) -> float:
        rate = self.config.sample_rate
        return int(rate * KALDI_HOP_SECONDS) * self.stack / rate

    def __call__(self, signal: Tensor) -> np.ndarray:
        config = self.config
        signal = _padded_to(signal[None], int(config.sample_rate * KALDI_WINDOW_SECONDS) + 1)
        static = self._static_frames(
            signal,
            sample_frequency=config.sample_rate,
            num_mel_bins=config.bins,
            use_energy=config.energy,
            dither=0.0,
        )
        orders = [static]
        for _ in range(config.deltas):
            orders.append(import_torchaudio().functional.compute_deltas(orders[-1].T).T)
        return stacked(torch.cat(orders, dim=1).numpy(), self.stack)

    @abstractmethod
    def _static_frames(self, signal: Tensor, **options: Any) -> Tensor: ...


class FbankExtractor(_MelExtractor[FbankConfig]):
    @property
    def width(self) -> int:
        return (self.config.bins + self.config.energy) * (1 + self.config.deltas) * self.stack

    def spectra_of(self, frames: np.ndarray) -> np.ndarray:
        return frames.reshape(len(frames), 1 + self.config.deltas, -1)[:, :, -self.config.bins :]

    def _static_frames(self, signal: Tensor, **options: Any) -> Tensor:
        return import_torchaudio().compliance.kaldi.fbank(signal, **options)


class MfccExtractor(_MelExtractor[MfccConfig]):
    @property
    def width(self) -> int:
        # As in Kaldi, the energy replaces the first cepstral coefficient.
        return self.config.coefficients * (1 + self.config.deltas) * self.stack

    def _static_frames(self, signal: Tensor, **options: Any) -> Tensor:
        kaldi = import_torchaudio().compliance.kaldi
        return kaldi.mfcc(signal, num_ceps=self.config.coefficients, **options)


class SpectrogramExtractor(FeatureExtractor[SpectrogramConfig]):
    @property
    def stack(self) -> int:
        return self.config.stack

    @property
    def width(self) -> int:
        return (self.config.window // 2 + 1) * self.stack

    @property
    def frame_seconds(self) -> float:
        return self.config.hop * self.stack / self.config.sample_rate

    def __call__(self, signal: Tensor) -> np.ndarray:
        window, hop = self.config.window, self.config.hop
        power = import_torchaudio().transforms.Spectrogram(
            window, hop_length=hop, window_fn=torch.hamming_window, center=False
        )(_padded_to(signal[None], window))
        return stacked(power[0].T.clamp(min=_POWER_FLOOR).log().contiguous().numpy(), self.stack)

    def spectra_of(self, frames: np.ndarray) -> np.ndarray:
        return frames[:, None]


def _padded_to(signal: Tensor, samples: int) -> Tensor:
    return torch.nn.functional.pad(signal, (0, max(0, samples - signal.shape[1])))
