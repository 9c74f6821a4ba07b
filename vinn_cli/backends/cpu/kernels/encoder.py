"""A compiled copy of the layers of `features/whisper/encoder.py`, using `int16_matmul.py`."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from vinn_cli.backends.cpu.jit import compiler
from vinn_cli.backends.cpu.jit.compiler import Kernel
from vinn_cli.backends.cpu.jit.functions import gelu
from vinn_cli.backends.cpu.jit.ir import Floats, Value, at_most, local_floats, loop
from vinn_cli.backends.cpu.jit.matrices import rounded_up, zeros
from vinn_cli.backends.cpu.jit.programs import run
from vinn_cli.backends.cpu.kernels import attention, int16_matmul
from vinn_cli.backends.cpu.kernels.int16_matmul import (
    TILE_ROWS,
    Pairs,
    panel_width,
    summed,
    vectors_of,
)

_BLOCK_ROWS = 16 * TILE_ROWS  # the second-level cache holds them while the weights pass
_NORM_EPSILON = 1e-5


class _Form(NamedTuple):
    inputs: int
    outputs: int
    normalises: bool  # its inputs
    activates: bool
    adds: bool  # to what its outputs held


def serves(weights: Mapping[str, Tensor], heads: int) -> bool:
    """Return whether the kernel is faster here and suits the sizes. OpenAI's sizes all suit it."""
    target, (inner, width) = compiler.target(), weights["layers.0.fc1.weight"].shape
    is_faster = target == compiler.AVX2 or "+avx2" in target.features.split(",")
    in_panels = width // heads % panel_width() == inner % panel_width() == 0
    return is_faster and in_panels and weights["conv1.weight"].shape[1] % target.lanes == 0


class _Product:
    def __init__(
        self,
        weight: Tensor,
        bias: Tensor,
        norm: Tensor | None = None,
        activates: bool = False,
        adds: bool = False,
    ) -> None:
        """`norm` is a layer normalisation's scales and shifts."""
        outputs, inputs = weight.shape
        self._form = _Form(inputs, outputs, norm is not None, activates, adds)
        steps = (weight.norm(dim=1) / int16_matmul.LENGTH).clamp(min=1e-20)
        pairs = (weight / steps[:, None]).round_().short().view(torch.int32)
        panels = pairs.view(-1, panel_width(), inputs // 2).transpose(1, 2)
        aligned = zeros(pairs.numel(), np.int32).reshape(panels.shape)
        aligned[:] = panels.numpy()
        self._arrays = (
            (bias if norm is None else norm).numpy(),
            aligned,
            steps.numpy(),
            bias.numpy(),
        )
        _multiply.address(self._form)  # compiled now, and not by two threads together

    def __call__(self, signal: np.ndarray, outputs: np.ndarray | None = None) -> np.ndarray:
        """Apply the layer to a signal whose rows make whole tiles."""
        if outputs is None:
            outputs = np.empty((len(signal), self._form.outputs), np.float32)
        room = np.empty(_BLOCK_ROWS * self._form.inputs // 2, np.int32)
        run(_multiply(self._form, len(signal), signal, room, *self._arrays, outputs))
        return outputs


class CompiledEncoder:
    """Whisper's encoder in 16-bit integer products. Any number of threads may call it at once."""

    def __init__(self, weights: Mapping[str, Tensor], heads: int, layers: int) -> None:
        def pair(name: str) -> tuple[Tensor, Tensor]:
            weight = weights[f"{name}.weight"]
            return weight, weights.get(f"{name}.bias", torch.zeros(len(weight)))

        self._positions = weights["embed_positions.weight"].numpy()
        self._heads = attention.Heads(heads, self._positions.shape[1] // heads)
        self._convolutions = [
            _Product(weight.transpose(1, 2).flatten(1), bias, activates=True)
            for weight, bias in map(pair, ("conv1", "conv2"))
        ]
        self._layers = []
        for name in (f"layers.{layer}" for layer in range(layers)):
            each = [pair(f"{name}.self_attn.{part}_proj") for part in "qkv"]
            weight, bias = map(torch.cat, zip(*each, strict=True))
            first, second = (
                torch.cat(pair(f"{name}.{part}_layer_norm")) for part in ("self_attn", "final")
            )
            self._layers.append(
                (
                    _Product(weight, bias, first),
                    _Product(*pair(f"{name}.self_attn.out_proj"), adds=True),
                    _Product(*pair(f"{name}.fc1"), second, activates=True),
                    _Product(*pair(f"{name}.fc2"), adds=True),
                )
            )
        attention.attend.address(self._heads)

    def __call__(self, log_mel: Tensor) -> Tensor:
        signal, frames = log_mel.T.numpy(), log_mel.shape[1]
        for convolution, stride in zip(self._convolutions, (1, 2), strict=True):
            # A convolution is a product with each three frames in a row.
            edged = functional.pad(torch.from_numpy(signal[:frames]), (0, 0, 1, 2 * TILE_ROWS + 1))
            frames = -(-frames // stride)
            triples = edged.unfold(0, 3, stride)[: rounded_up(frames, TILE_ROWS)].transpose(1, 2)
            signal = convolution(triples.flatten(1).contiguous().numpy())
        signal[:frames] += self._positions[:frames]
        span, attended = rounded_up(frames, panel_width()), np.empty_like(signal)
        room = zeros(attention.room_needed(self._heads, span))
        for project, mix, widen, narrow in self._layers:
            run(attention.attend(self._heads, frames, span, project(signal), room, attended))
            narrow(widen(mix(attended, signal)), signal)
        return torch.from_numpy(signal[:frames])


@Kernel
def _multiply(
    form: _Form,
    rows: Value,
    signal: Floats,
    room: Pairs,
    norm: Floats,
    panels: Pairs,
    weight_steps: Floats,
    bias: Floats,
    outputs: Floats,
) -> None:
    lanes, depth, steps = compiler.target().lanes, form.inputs // 2, local_floats(_BLOCK_ROWS)
    for block in loop(0, rows, _BLOCK_ROWS):
        count = at_most(rows - block, _BLOCK_ROWS)
        for row in loop(0, count):
            source = signal + (block + row) * form.inputs
            source = _normalised(source, form.inputs, norm) if form.normalises else source
            steps[row] = int16_matmul.round_row(source, form.inputs, room + row * depth)
        for first_column in loop(0, form.outputs, panel_width()):
            for first in loop(0, count, TILE_ROWS):
                sums = int16_matmul.tile(depth, room + first * depth, panels + first_column * depth)
                for row, column, total in sums:
                    place = first_column + column
                    step = steps[first + row] * (weight_steps + place).load(lanes)
                    value = total * step + (bias + place).load(lanes)
                    target = outputs + ((block + first + row) * form.outputs + place)
                    target.store(value + target.load(lanes) if form.adds else value)
        for place in loop(0, count * form.outputs, 2 * lanes) if form.activates else ():
            target = outputs + (block * form.outputs + place)
            target.store(gelu(target.load(2 * lanes)))


def _normalised(row: Floats, count: int, norm: Floats) -> Floats:
    lanes, normalised = compiler.target().lanes, local_floats(count)
    mean = summed(vectors_of(row, count)) / count
    variance = summed((x - mean) * (x - mean) for x in vectors_of(row, count)) / count
    factor = 1.0 / (variance + _NORM_EPSILON).call("sqrt")
    for column in loop(0, count, lanes):
        scale, shift = ((norm + (part + column)).load(lanes) for part in (0, count))
        (normalised + column).store(((row + column).load(lanes) - mean) * factor * scale + shift)
    return normalised
