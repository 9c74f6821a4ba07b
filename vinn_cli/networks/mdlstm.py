"""The reference implementation of the paper's hierarchical two-dimensional LSTM."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from vinn_cli.config.model import MdlstmModelConfig
from vinn_cli.networks.layout import Layout
from vinn_cli.networks.network import FLOATS_PER_CELL, Network

# The grid axes that each scan direction reverses: 0 is time, 1 is frequency.
REVERSED_AXES = ((), (0,), (1,), (0, 1))
PARTS = ("input", "recurrent", "bias", "peephole")
# Two forget gates add, so a state can double at each step. This bound is far beyond where tanh
# saturates; it only keeps float32 finite.
STATE_LIMIT = 2.0**32


@dataclass(frozen=True)
class MdlstmNetwork(Network):
    """Each level has a subsampling window (time x frequency), a tanh layer and a 2-D LSTM.

    The first level has no tanh layer.
    """

    outputs: int
    cells: tuple[int, ...]
    tanh_sizes: tuple[int, ...]
    windows: tuple[tuple[int, int], ...]
    gradient_clip: float | None = None

    @classmethod
    def of(cls, section: MdlstmModelConfig, inputs: int, outputs: int) -> Self:
        return cls(
            outputs, section.cells, section.tanh_sizes, section.windows, section.gradient_clip
        )

    @cached_property
    def layout(self) -> Layout:
        shapes: dict[str, tuple[int, ...]] = {}
        channels = 1
        for level, (cells, (time, height)) in enumerate(zip(self.cells, self.windows, strict=True)):
            width = channels * time * height
            if level:
                shapes[f"{level}.tanh"] = (self.tanh_sizes[level - 1], width)
                width = self.tanh_sizes[level - 1]
            for direction in range(len(REVERSED_AXES)):
                # Gates: input, forget along time, forget along frequency, cell input, output.
                shapes[f"{level}.{direction}.input"] = (5 * cells, width)
                shapes[f"{level}.{direction}.recurrent"] = (5 * cells, 2 * cells)
                shapes[f"{level}.{direction}.bias"] = (5 * cells,)
                shapes[f"{level}.{direction}.peephole"] = (4 * cells,)
            channels = len(REVERSED_AXES) * cells
        shapes["output.weight"] = (self.outputs, channels)
        shapes["output.bias"] = (self.outputs,)
        return Layout(shapes)

    def output_frames(self, frames: int) -> int:
        for time, _ in self.windows:
            frames = -(-frames // time)
        return frames

    def floats_per_frame(self, width: int) -> float:
        floats, share, height = 0.0, 1.0, width
        for cells, (time, frequency) in zip(self.cells, self.windows, strict=True):
            share, height = share / time, -(-height // frequency)
            floats += FLOATS_PER_CELL * cells * len(REVERSED_AXES) * height * share
        return floats

    def logits(self, weights: Tensor, utterances: Sequence[Tensor]) -> list[Tensor]:
        """Map each utterance from [frames, frequency bins] to [output frames, outputs]."""
        named = self.layout.split(weights)
        return [self._logits(named, utterance[:, :, None]) for utterance in utterances]

    def _logits(self, named: dict[str, Tensor], grid: Tensor) -> Tensor:
        for level, window in enumerate(self.windows):
            grid = windowed(grid, *window)
            if level:
                grid = torch.tanh(functional.linear(grid, named[f"{level}.tanh"]))
            weights = [
                torch.stack([named[f"{level}.{d}.{part}"] for d in range(len(REVERSED_AXES))])
                for part in PARTS
            ]
            scanned = self._scan(torch.stack([grid.flip(axes) for axes in REVERSED_AXES]), *weights)
            grid = torch.cat([scanned[d].flip(axes) for d, axes in enumerate(REVERSED_AXES)], dim=2)
        return functional.linear(grid.sum(dim=1), named["output.weight"], named["output.bias"])

    def _scan(
        self, grids: Tensor, inward: Tensor, recurrent: Tensor, bias: Tensor, peephole: Tensor
    ) -> Tensor:
        """Scan [direction, time, frequency, input] from its origin, one anti-diagonal at a time."""
        directions, length, height, _ = grids.shape
        frequency = torch.arange(height, device=grids.device)
        times = torch.arange(length + height - 1, device=grids.device)[:, None] - frequency
        on_grid = ((times >= 0) & (times < length))[:, :, None]
        projected = torch.einsum("dtfi,dgi->dtfg", grids, inward) + bias[:, None, None]
        diagonals = projected[:, times.clamp(0, length - 1), frequency].unbind(1)
        peep_admit, peep_earlier, peep_lower, peep_emit = peephole[:, None].chunk(4, dim=2)
        state = output = grids.new_zeros(directions, height, recurrent.shape[2] // 2)
        outputs = []
        for diagonal, inside in zip(diagonals, on_grid, strict=True):
            earlier, lower = state, _from_below(state)
            net = diagonal + torch.cat([output, _from_below(output)], dim=2) @ recurrent.mT
            admit, keep_earlier, keep_lower, content, emit = net.chunk(5, dim=2)
            admit = self._clipped(admit + peep_admit * (earlier + lower)).sigmoid()
            keep_earlier = self._clipped(keep_earlier + peep_earlier * earlier).sigmoid()
            keep_lower = self._clipped(keep_lower + peep_lower * lower).sigmoid()
            state = admit * self._clipped(content).tanh() + keep_earlier * earlier
            state = (state + keep_lower * lower).clamp(-STATE_LIMIT, STATE_LIMIT) * inside
            output = self._clipped(emit + peep_emit * state).sigmoid() * state.tanh()
            outputs.append(output)
        diagonal_of = torch.arange(length, device=grids.device)[:, None] + frequency
        return torch.stack(outputs, dim=1)[:, diagonal_of, frequency]

    def _clipped(self, net: Tensor) -> Tensor:
        """Return the same values, and clip their gradient in the backward pass."""
        limit = self.gradient_clip
        if limit is not None and net.requires_grad:
            net = net.clone()
            net.register_hook(lambda gradient: gradient.clamp(-limit, limit))
        return net


def _from_below(diagonal: Tensor) -> Tensor:
    return functional.pad(diagonal, (0, 0, 1, 0))[:, :-1]


def windowed(grid: Tensor, time: int, height: int) -> Tensor:
    """Join each window's channels into one point, after padding ragged edges with zeros."""
    edges = (0, 0, 0, -grid.shape[1] % height, 0, -grid.shape[0] % time)
    if any(edges):
        grid = functional.pad(grid, edges)
    return grid.unflatten(1, (-1, height)).unflatten(0, (-1, time)).transpose(1, 2).flatten(2)
