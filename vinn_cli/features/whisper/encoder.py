"""The Whisper encoder. Whisper pads its input to 30 seconds; we cut its position embeddings."""

import functools

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from vinn_cli.audio.resampling import at_one_level, import_torchaudio
from vinn_cli.backends.cpu.backend import compiled_encoder
from vinn_cli.config.features import WhisperConfig
from vinn_cli.features.whisper.checkpoint import (
    POSITIONS,
    Checkpoint,
    checkpoint_of,
    pinned,
    read_weights,
)
from vinn_cli.utils.devices import gpu_or_cpu
from vinn_cli.utils.errors import UserError

_RATE, _WINDOW, _HOP = 16000, 400, 160
_FRAME = 2 * _HOP  # samples; the second convolution takes every other step
FRAME_SECONDS = _FRAME / _RATE
_CONTEXT = 100  # frames of context at a window's inner edges, whose outputs are discarded


class Encoder:
    def __init__(
        self, checkpoint: Checkpoint, layers: int, device: torch.device, compiled: bool
    ) -> None:
        weights = read_weights(checkpoint.path, checkpoint.sizes, layers)
        self._weights = {name: values.to(device) for name, values in weights}
        self._sizes, self._layers, self._device = checkpoint.sizes, layers, device
        self._filters = import_torchaudio().functional.melscale_fbanks(
            _WINDOW // 2 + 1, 0, _RATE / 2, self._sizes.bins, _RATE, "slaney", "slaney"
        )
        self._compiled = None
        if compiled and device.type == "cpu":
            self._compiled = compiled_encoder(
                self._weights, self._sizes.heads, layers, self.hidden_state
            )

    @torch.no_grad()
    def __call__(self, samples: Tensor) -> np.ndarray:
        """Return [frames, width] for samples of any length and level.

        The values are in half precision, which halves the size of the cache.
        """
        samples = at_one_level(functional.pad(samples, (0, max(0, _WINDOW - len(samples)))))
        frames = (len(samples) // _HOP + 1) // 2
        parts = []
        for first, kept in windows(frames):
            chunk = samples[first * _FRAME : (first + POSITIONS) * _FRAME]
            parts.append((self._compiled or self.hidden_state)(self.log_mel(chunk))[kept])
        features = functional.layer_norm(torch.cat(parts), [self._sizes.width])
        if not features.isfinite().all():
            raise UserError("the encoder gives values that are not finite: its weights are damaged")
        return features.half().cpu().numpy()

    def log_mel(self, samples: Tensor) -> Tensor:
        """Return the log mel spectrogram that Whisper was trained on, as [bins, steps]."""
        window = torch.hann_window(_WINDOW)
        spectra = torch.stft(samples, _WINDOW, _HOP, window=window, return_complex=True)
        power = spectra[:, :-1].abs().square().contiguous()
        bels = (self._filters.T @ power).clamp(min=1e-10).log10()
        return (bels.clamp(min=bels.max() - 8) + 4) / 4

    def hidden_state(self, log_mel: Tensor) -> Tensor:
        """Return the output of the chosen layer, as [frames, width]."""
        signal = log_mel.to(self._device)
        for name, stride in (("conv1", 1), ("conv2", 2)):
            signal = functional.gelu(functional.conv1d(signal, *self._pair(name), stride, 1))
        signal = signal.T.contiguous()
        signal += self._weights["embed_positions.weight"][: len(signal)]
        for layer in range(self._layers):
            signal += self._attention(f"layers.{layer}.self_attn", signal)
            signal += self._feed_forward(f"layers.{layer}", signal)
        return signal

    def _attention(self, name: str, signal: Tensor) -> Tensor:
        normed = self._norm(f"{name}_layer_norm", signal)
        query, key, value = (
            self._linear(f"{name}.{part}_proj", normed)
            .view(1, len(signal), self._sizes.heads, -1)
            .transpose(1, 2)
            for part in "qkv"
        )
        attended = functional.scaled_dot_product_attention(query, key, value)
        return self._linear(f"{name}.out_proj", attended.transpose(1, 2).reshape(signal.shape))

    def _feed_forward(self, name: str, signal: Tensor) -> Tensor:
        inner = self._linear(f"{name}.fc1", self._norm(f"{name}.final_layer_norm", signal))
        return self._linear(f"{name}.fc2", functional.gelu(inner))

    def _linear(self, name: str, signal: Tensor) -> Tensor:
        return functional.linear(signal, *self._pair(name))

    def _norm(self, name: str, signal: Tensor) -> Tensor:
        return functional.layer_norm(signal, [self._sizes.width], *self._pair(name))

    def _pair(self, name: str) -> tuple[Tensor, Tensor | None]:
        return self._weights[f"{name}.weight"], self._weights.get(f"{name}.bias")


def windows(frames: int) -> list[tuple[int, slice]]:
    """Return each window's first frame, and the slice of its frames to keep, with no overlap."""
    found, first, given = [], 0, 0
    while first + POSITIONS < frames:
        found.append((first, slice(given - first, POSITIONS - _CONTEXT)))
        given = first + POSITIONS - _CONTEXT
        first = given - _CONTEXT
    return [*found, (first, slice(given - first, frames - first))]


@functools.lru_cache(maxsize=1)
def encoder_of(settings: WhisperConfig, device: str, kernels: str) -> Encoder:
    """Return the cached encoder. `device` and `kernels` are the trainer's settings."""
    layers = int(pinned(settings).layer)
    return Encoder(checkpoint_of(settings), layers, gpu_or_cpu(device), kernels == "compiled")
