"""The encoder's equations. Whisper pads its input to 30 seconds; we cut its positions instead."""

import functools
import re
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from vinn_cli.config import Whisper
from vinn_cli.devices import card_or_cpu
from vinn_cli.errors import UserError
from vinn_cli.kernels.selection import rounded_linear
from vinn_cli.speech.samples import at_one_level, import_torchaudio
from vinn_cli.speech.whisper.checkpoint import (
    POSITIONS,
    Checkpoint,
    checkpoint_of,
    pinned,
    read_weights,
)

_RATE, _WINDOW, _HOP = 16000, 400, 160
_FRAME = 2 * _HOP  # samples; the second convolution takes every other step
FRAME_SECONDS = _FRAME / _RATE
_CONTEXT = 100  # frames on each side of a joint, which a window hears and does not give
_PRODUCT = r"(conv\d|_proj|fc\d)\.bias"

LinearKind = Callable[[Tensor, Tensor], Callable[[Tensor], Tensor]]  # of a weight and a bias


def _plain(weight: Tensor, bias: Tensor) -> Callable[[Tensor], Tensor]:
    return functools.partial(functional.linear, weight=weight, bias=bias)


class Encoder:
    def __init__(
        self, checkpoint: Checkpoint, layers: int, device: torch.device, linear: LinearKind = _plain
    ) -> None:
        stored = read_weights(checkpoint.path, checkpoint.sizes, layers)
        weights = {name: values.to(device) for name, values in stored}
        for layer in range(layers):  # one product gives the queries, the keys and the values
            name = f"layers.{layer}.self_attn"
            weights[f"{name}.k_proj.bias"] = torch.zeros_like(weights[f"{name}.q_proj.bias"])
            for kind in ("weight", "bias"):
                parts = [weights.pop(f"{name}.{part}_proj.{kind}") for part in "qkv"]
                weights[f"{name}.in_proj.{kind}"] = torch.cat(parts)
        products = [key.removesuffix(".bias") for key in weights if re.search(_PRODUCT, key)]
        self._linear = {
            name: linear(weights.pop(f"{name}.weight").flatten(1), weights.pop(f"{name}.bias"))
            for name in products
        }
        self._weights = weights
        self._sizes, self._layers, self._device = checkpoint.sizes, layers, device
        self._filters = import_torchaudio().functional.melscale_fbanks(
            _WINDOW // 2 + 1, 0, _RATE / 2, self._sizes.bins, _RATE, "slaney", "slaney"
        )

    @torch.no_grad()
    def __call__(self, samples: Tensor) -> np.ndarray:
        """[frames, width] for samples of any length and level. Half precision halves the cache."""
        samples = at_one_level(functional.pad(samples, (0, max(0, _WINDOW - len(samples)))))
        frames = (len(samples) // _HOP + 1) // 2
        parts = []
        for first, kept in windows(frames):
            heard = samples[first * _FRAME : (first + POSITIONS) * _FRAME]
            parts.append(self.hidden_state(self.log_mel(heard))[kept])
        features = functional.layer_norm(torch.cat(parts), [self._sizes.width])
        if not features.isfinite().all():
            raise UserError("the encoder gives values that are not finite: its weights are damaged")
        return features.half().cpu().numpy()

    def log_mel(self, samples: Tensor) -> Tensor:
        """[bins, steps], as Whisper was trained on."""
        window = torch.hann_window(_WINDOW)
        spectra = torch.stft(samples, _WINDOW, _HOP, window=window, return_complex=True)
        power = spectra[:, :-1].abs().square().contiguous()
        bels = (self._filters.T @ power).clamp(min=1e-10).log10()
        return (bels.clamp(min=bels.max() - 8) + 4) / 4

    def hidden_state(self, log_mel: Tensor) -> Tensor:
        """[frames, width], after the chosen layer."""
        signal = log_mel.to(self._device).T
        for name, stride in (("conv1", 1), ("conv2", 2)):
            # A convolution is a product with each three frames in a row.
            triples = functional.pad(signal, (0, 0, 1, 1)).unfold(0, 3, stride).flatten(1)
            signal = functional.gelu(self._linear[name](triples))
        signal += self._weights["embed_positions.weight"][: len(signal)]
        for layer in range(self._layers):
            signal += self._attention(f"layers.{layer}.self_attn", signal)
            signal += self._feed_forward(f"layers.{layer}", signal)
        return signal

    def _attention(self, name: str, signal: Tensor) -> Tensor:
        normed = self._norm(f"{name}_layer_norm", signal)
        projected = self._linear[f"{name}.in_proj"](normed)
        by_head = projected.view(1, len(signal), 3, self._sizes.heads, -1).transpose(1, 3)
        query, key, value = by_head.unbind(2)
        attended = functional.scaled_dot_product_attention(query, key, value)
        return self._linear[f"{name}.out_proj"](attended.transpose(1, 2).reshape(signal.shape))

    def _feed_forward(self, name: str, signal: Tensor) -> Tensor:
        inner = self._linear[f"{name}.fc1"](self._norm(f"{name}.final_layer_norm", signal))
        return self._linear[f"{name}.fc2"](functional.gelu(inner))

    def _norm(self, name: str, signal: Tensor) -> Tensor:
        scale, shift = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        return functional.layer_norm(signal, [self._sizes.width], scale, shift)


def windows(frames: int) -> list[tuple[int, slice]]:
    """Each one's first frame, and which of its own frames it gives. No frame is given twice."""
    found, first, given = [], 0, 0
    while first + POSITIONS < frames:
        found.append((first, slice(given - first, POSITIONS - _CONTEXT)))
        given = first + POSITIONS - _CONTEXT
        first = given - _CONTEXT
    return [*found, (first, slice(given - first, frames - first))]


@functools.lru_cache(maxsize=1)
def encoder_of(settings: Whisper, device: str, kernels: str) -> Encoder:
    """`device` and `kernels` are the trainer's."""
    place = card_or_cpu(device)
    linear = rounded_linear() if place.type == "cpu" and kernels == "compiled" else None
    return Encoder(checkpoint_of(settings), int(pinned(settings).layer), place, linear or _plain)
