"""From samples to frames of features."""

import functools
from typing import Any

import numpy as np
import torch

from vinn_cli.config import Fbank, Features, Mfcc, Spectrogram
from vinn_cli.errors import UserError

_KALDI_WINDOW_SECONDS = 0.025
_SIXTEEN_BITS = 32768
# Far below the quantisation noise of 16-bit audio; it keeps digital silence finite.
_POWER_FLOOR = 1e-2


def _torchaudio() -> Any:
    """Imported at first use: a run whose features are cached does without."""
    try:
        import torchaudio
    except (ImportError, OSError, RuntimeError) as error:
        raise UserError(
            f"torchaudio does not load beside torch {torch.__version__} ({error}). Install a pair "
            "that matches: pip install --force-reinstall torch==2.14.1 torchaudio==2.11.1"
        ) from None
    return torchaudio


@functools.cache
def _resampler(source_rate: int, target_rate: int) -> Any:
    return _torchaudio().transforms.Resample(source_rate, target_rate)


def feature_width(settings: Features) -> int:
    match settings:
        case Mfcc():
            return settings.coefficients * settings.stack
        case Fbank():
            return settings.bins * settings.stack
        case Spectrogram():
            return (settings.window // 2 + 1) * settings.stack


def compute_features(samples: np.ndarray, rate: int, settings: Features) -> np.ndarray:
    """float32 [frames, width], with at least one frame."""
    signal = torch.from_numpy(samples)[None] * _SIXTEEN_BITS
    if rate != settings.sample_rate:
        signal = _resampler(rate, settings.sample_rate)(signal)
    frames = _frames(signal, settings).numpy()
    spare = -len(frames) % settings.stack
    return np.pad(frames, ((0, spare), (0, 0)), mode="edge").reshape(-1, feature_width(settings))


def _frames(signal: torch.Tensor, settings: Features) -> torch.Tensor:
    torchaudio, rate = _torchaudio(), settings.sample_rate
    if isinstance(settings, Spectrogram):
        power = torchaudio.transforms.Spectrogram(
            settings.window, hop_length=settings.hop, window_fn=torch.hamming_window, center=False
        )(_at_least(signal, settings.window))
        return power[0].T.clamp(min=_POWER_FLOOR).log().contiguous()
    signal = _at_least(signal, int(rate * _KALDI_WINDOW_SECONDS) + 1)
    kaldi, common = torchaudio.compliance.kaldi, {"num_mel_bins": settings.bins, "dither": 0.0}
    if isinstance(settings, Mfcc):
        return kaldi.mfcc(signal, sample_frequency=rate, num_ceps=settings.coefficients, **common)
    return kaldi.fbank(signal, sample_frequency=rate, **common)


def _at_least(signal: torch.Tensor, samples: int) -> torch.Tensor:
    return torch.nn.functional.pad(signal, (0, max(0, samples - signal.shape[1])))
