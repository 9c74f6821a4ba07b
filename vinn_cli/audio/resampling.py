"""Resampling, and normalising the peak level."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from vinn_cli.utils.errors import UserError

_MOST_TAPS = 2_000_000
_PEAK = 0.5


def at_one_level(samples: torch.Tensor) -> torch.Tensor:
    return samples * (_PEAK / samples.abs().max().clamp(min=1e-20))


def resampled(signal: torch.Tensor, source_rate: int, target_rate: int) -> torch.Tensor:
    """Return a signal of shape [channels, samples] at the target rate."""
    return signal if source_rate == target_rate else _resampler(source_rate, target_rate)(signal)


def import_torchaudio() -> Any:
    """Import torchaudio on first use. A run whose features are cached does not need it."""
    try:
        import torchaudio
    except (ImportError, OSError, RuntimeError) as error:
        build = torch.__version__.partition("+")[2]
        index = f" --index-url https://download.pytorch.org/whl/{build}" if build else ""
        # Up to 2.10 each torch has its own torchaudio, and 2.11's serves all later ones.
        minor = int(torch.__version__.split(".")[1])
        wanted = f"torchaudio==2.{minor}.*" if minor < 11 else "torchaudio>=2.11"
        raise UserError(
            f"torchaudio does not load beside torch {torch.__version__} ({error}). Keep your "
            "torch, and take torchaudio of the same build: "
            f'pip install --force-reinstall --no-deps "{wanted}"{index}'
        ) from None
    return torchaudio


@functools.lru_cache(maxsize=8)
def _resampler(source_rate: int, target_rate: int) -> Callable[[torch.Tensor], torch.Tensor]:
    shared = math.gcd(source_rate, target_rate)
    up, down = target_rate // shared, source_rate // shared
    if up * down <= _MOST_TAPS:
        return import_torchaudio().transforms.Resample(source_rate, target_rate)
    return polyphase_resampler(up, down)


def polyphase_resampler(up: int, down: int) -> Callable[[torch.Tensor], torch.Tensor]:
    """Return torchaudio's windowed sinc resampler in polyphase form.

    This avoids its table of `up` times `down` taps, which are nearly all zero.
    """
    from scipy.signal import resample_poly

    cutoff, crossings = 0.99 / max(up, down), 6
    half = int(crossings / cutoff)
    phase = np.arange(-half, half + 1) * cutoff
    taps = cutoff * np.sinc(phase) * np.cos(np.pi * phase / (2 * crossings)) ** 2
    return lambda signal: torch.tensor(
        resample_poly(signal.numpy(), up, down, axis=1, window=taps), dtype=torch.float32
    )
