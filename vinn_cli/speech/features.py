"""From samples to frames of features."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from vinn_cli.config import CustomFeatures, Fbank, Features, Mfcc, Spectrogram
from vinn_cli.errors import UserError
from vinn_cli.speech.own_features import extractor_of

KALDI_WINDOW_SECONDS, KALDI_HOP_SECONDS = 0.025, 0.01
_MOST_TAPS = 2_000_000
SIXTEEN_BITS = 32768
# Far below the quantisation noise of 16-bit audio; it keeps digital silence finite.
_POWER_FLOOR = 1e-2


def _torchaudio() -> Any:
    """Imported at first use: a run whose features are cached does without."""
    try:
        import torchaudio
    except (ImportError, OSError, RuntimeError) as error:
        build = torch.__version__.partition("+")[2]
        index = f" --index-url https://download.pytorch.org/whl/{build}" if build else ""
        raise UserError(
            f"torchaudio does not load beside torch {torch.__version__} ({error}). Keep your "
            "torch, and take torchaudio of the same build: "
            f"pip install --force-reinstall --no-deps torchaudio{index}"
        ) from None
    return torchaudio


@functools.lru_cache(maxsize=8)
def _resampler(source_rate: int, target_rate: int) -> Callable[[torch.Tensor], torch.Tensor]:
    shared = math.gcd(source_rate, target_rate)
    up, down = target_rate // shared, source_rate // shared
    if up * down <= _MOST_TAPS:
        return _torchaudio().transforms.Resample(source_rate, target_rate)
    return polyphase_resampler(up, down)


def polyphase_resampler(up: int, down: int) -> Callable[[torch.Tensor], torch.Tensor]:
    """torchaudio's windowed sinc, without its table of `up` times `down` taps, nearly all zero."""
    from scipy.signal import resample_poly

    cutoff, crossings = 0.99 / max(up, down), 6
    half = int(crossings / cutoff)
    phase = np.arange(-half, half + 1) * cutoff
    taps = cutoff * np.sinc(phase) * np.cos(np.pi * phase / (2 * crossings)) ** 2
    return lambda signal: torch.tensor(
        resample_poly(signal.numpy(), up, down, axis=1, window=taps), dtype=torch.float32
    )


def stack_of(settings: Features) -> int:
    return 1 if isinstance(settings, CustomFeatures) else settings.stack


def feature_width(settings: Features) -> int:
    if isinstance(settings, CustomFeatures):
        return extractor_of(settings).width
    if isinstance(settings, Spectrogram):
        return (settings.window // 2 + 1) * settings.stack
    # As in Kaldi, the energy replaces the first cepstral coefficient.
    static = (
        settings.coefficients if isinstance(settings, Mfcc) else settings.bins + settings.energy
    )
    return static * (1 + settings.deltas) * settings.stack


def frame_seconds(settings: Features) -> float:
    if isinstance(settings, CustomFeatures):
        return extractor_of(settings).frame_seconds
    rate = settings.sample_rate
    hop = settings.hop if isinstance(settings, Spectrogram) else int(rate * KALDI_HOP_SECONDS)
    return hop * settings.stack / rate


def compute_features(samples: np.ndarray, rate: int, settings: Features) -> np.ndarray:
    """float32 [frames, width], with at least one frame."""
    signal = torch.from_numpy(samples)[None] * SIXTEEN_BITS
    if rate != settings.sample_rate:
        signal = _resampler(rate, settings.sample_rate)(signal)
    if isinstance(settings, CustomFeatures):
        return extractor_of(settings)(signal[0] / SIXTEEN_BITS)
    orders = [_frames(signal, settings)]
    for _ in range(0 if isinstance(settings, Spectrogram) else settings.deltas):
        orders.append(_torchaudio().functional.compute_deltas(orders[-1].T).T)
    return stacked(torch.cat(orders, dim=1).numpy(), settings.stack)


def stacked(frames: np.ndarray, stack: int) -> np.ndarray:
    """So many frames side by side in each; the last is repeated to fill its stack."""
    spare = frames[[-1] * (-len(frames) % stack)]
    return np.concatenate([frames, spare]).reshape(-1, stack * frames.shape[1])


def spectra_of(frames: np.ndarray, settings: Features) -> np.ndarray | None:
    """A view of unstacked frames as [time, order of delta, frequency], if they have that axis."""
    if isinstance(settings, Mfcc | CustomFeatures):
        return None
    if isinstance(settings, Spectrogram):
        return frames[:, None]
    return frames.reshape(len(frames), 1 + settings.deltas, -1)[:, :, -settings.bins :]


def _frames(signal: torch.Tensor, settings: Mfcc | Fbank | Spectrogram) -> torch.Tensor:
    torchaudio, rate = _torchaudio(), settings.sample_rate
    if isinstance(settings, Spectrogram):
        power = torchaudio.transforms.Spectrogram(
            settings.window, hop_length=settings.hop, window_fn=torch.hamming_window, center=False
        )(_at_least(signal, settings.window))
        return power[0].T.clamp(min=_POWER_FLOOR).log().contiguous()
    signal = _at_least(signal, int(rate * KALDI_WINDOW_SECONDS) + 1)
    kaldi = torchaudio.compliance.kaldi
    common = {"num_mel_bins": settings.bins, "dither": 0.0, "use_energy": settings.energy}
    if isinstance(settings, Mfcc):
        return kaldi.mfcc(signal, sample_frequency=rate, num_ceps=settings.coefficients, **common)
    return kaldi.fbank(signal, sample_frequency=rate, **common)


def _at_least(signal: torch.Tensor, samples: int) -> torch.Tensor:
    return torch.nn.functional.pad(signal, (0, max(0, samples - signal.shape[1])))
