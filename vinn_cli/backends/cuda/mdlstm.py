"""The paper's MDLSTM on a padded batch: Triton scans, with matrix products between them."""

import math
from typing import Any, NamedTuple

import torch
import triton
from torch import Tensor
from torch.nn import functional

from vinn_cli.backends.cuda import mdlstm_scan
from vinn_cli.networks.layout import Layout
from vinn_cli.networks.mdlstm import PARTS, REVERSED_AXES, MdlstmNetwork, windowed

_DIRECTIONS = len(REVERSED_AXES)
_SHORTEST_PADDING = 64
# The products of one diagonal, padding included. The paper's widest level has 2**16, which just fit
# in registers. Above that some spill to memory, and the time to compile them grows.
_MOST_PRODUCTS = 2**18


class _Level(NamedTuple):
    """The sizes that a level's kernels are compiled for."""

    frames_a_point: int
    height: int
    cells: int

    @property
    def tiles(self) -> list[int]:
        """The padded sizes of the frequencies, the cells, the recurrent inputs and the gates."""
        sizes = self.height, self.cells, 2 * self.cells, 5 * self.cells
        return [triton.next_power_of_2(size) for size in sizes]

    @property
    def products(self) -> int:
        height, _, sources, gates = self.tiles
        return height * sources * gates

    @property
    def launch_options(self) -> dict[str, int]:
        """With more stages, Triton could load a diagonal before the last one had been stored."""
        return {"num_warps": 4 if self.products <= 4096 else 8, "num_stages": 1}


def _levels(network: MdlstmNetwork, width: int) -> list[_Level]:
    levels, frames_a_point, height = [], 1, width
    for cells, (time, frequency) in zip(network.cells, network.windows, strict=True):
        frames_a_point, height = frames_a_point * time, math.ceil(height / frequency)
        levels.append(_Level(frames_a_point, height, cells))
    return levels


def why_too_large(network: MdlstmNetwork, width: int) -> str | None:
    for level in _levels(network, width):
        if level.products > _MOST_PRODUCTS:
            return f"a level of {level.cells} cells at {level.height} frequencies is too large"
    return None


class PaddedMdlstm:
    def __init__(self, network: MdlstmNetwork, width: int, device: torch.device) -> None:
        self._network, self._levels = network, _levels(network, width)
        # One gather puts the four directions of each part together, where slices would take dozens.
        places = network.layout.split(torch.arange(network.layout.size))
        for number in range(len(self._levels)):
            for part in PARTS:
                each = [places.pop(f"{number}.{d}.{part}") for d in range(_DIRECTIONS)]
                places[f"{number}.{part}"] = torch.cat(each)
        self._layout = Layout({name: tuple(block.shape) for name, block in places.items()})
        order = torch.cat([block.flatten() for block in places.values()])
        self._order, self._inverse = order.to(device), order.argsort().to(device)

    def padding(self, frames: int) -> int:
        """Return the padded length. Scans skip the padding, so a few coarse sizes are enough."""
        rounded = triton.next_power_of_2(max(frames, _SHORTEST_PADDING))
        whole_output = self._levels[-1].frames_a_point
        return math.ceil(rounded / whole_output) * whole_output

    def output_frames(self, frames: Tensor) -> Tensor:
        whole_output = self._levels[-1].frames_a_point
        return (frames + (whole_output - 1)) // whole_output

    def logits(self, weights: Tensor, features: Tensor, frames: Tensor) -> Tensor:
        named = self._layout.split(_Permutation.apply(weights, self._order, self._inverse))
        # The utterances lie end to end along time, each in whole windows.
        grid, clip = features.flatten(0, 1)[:, :, None], self._network.gradient_clip
        for number, level in enumerate(self._levels):
            grid = windowed(grid, *self._network.windows[number])
            if number:
                grid = torch.tanh(functional.linear(grid, named[f"{number}.tanh"]))
            inward, recurrent, bias, peepholes = (named[f"{number}.{part}"] for part in PARTS)
            nets = functional.linear(grid, inward, bias)
            grid = _Scan.apply(nets, recurrent, peepholes, frames, level, clip)
        logits = functional.linear(grid.sum(dim=1), named["output.weight"], named["output.bias"])
        return logits.unflatten(0, (len(features), -1))


class _Permutation(torch.autograd.Function):
    """A permutation whose gradient is the inverse permutation, where autograd would use a sum."""

    @staticmethod
    def forward(context: Any, values: Tensor, order: Tensor, inverse: Tensor) -> Tensor:
        context.inverse = inverse
        return values.index_select(0, order)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return gradients[0].index_select(0, context.inverse), None, None


class _Scan(torch.autograd.Function):
    """The scan from the gates' net inputs to the cells' outputs, which are zero in the padding."""

    @staticmethod
    def forward(
        context: Any,
        nets: Tensor,
        recurrent: Tensor,
        peepholes: Tensor,
        frames: Tensor,
        level: _Level,
        clip: float | None,
    ) -> Tensor:
        utterances, cells = len(frames), level.cells
        times, height, _ = nets.shape
        outputs = nets.new_zeros(times, height, _DIRECTIONS * cells)
        sources = nets.new_zeros(times * height, _DIRECTIONS * 2 * cells)
        kept = nets.new_empty(times, height, _DIRECTIONS * 6 * cells)
        height_tile, _, source_tile, gate_tile = level.tiles
        row = max(2 * source_tile, gate_tile)
        scratch = nets.new_empty(utterances, _DIRECTIONS, height_tile, row)
        transposed = recurrent.view(_DIRECTIONS, 5 * cells, 2 * cells).mT.contiguous()
        mdlstm_scan.forward[(utterances, _DIRECTIONS)](
            *(nets.contiguous(), transposed, peepholes, frames, outputs, kept, sources, scratch),
            *(times // utterances, *level, *level.tiles),
            **level.launch_options,
        )
        context.save_for_backward(kept, sources, recurrent, peepholes, frames, scratch)
        context.level, context.clip = level, float(clip or torch.finfo(torch.float32).max)
        return outputs

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        kept, sources, recurrent, peepholes, frames, scratch = context.saved_tensors
        level, by_outputs = context.level, gradients[0].contiguous()
        utterances, cells = len(frames), level.cells
        times, height, _ = kept.shape
        by_nets = kept.new_zeros(times, height, _DIRECTIONS * 5 * cells)
        by_peepholes = kept.new_empty(utterances, len(peepholes))
        mdlstm_scan.backward[(utterances, _DIRECTIONS)](
            *(by_outputs, kept, recurrent, peepholes, frames, by_nets, by_peepholes, scratch),
            *(times // utterances, context.clip, *level, *level.tiles),
            **level.launch_options,
        )
        # One product for all pairs of directions: cuBLAS splits a long sum for mm, and not for bmm.
        pairs = by_nets.flatten(0, 1).T @ sources
        own_pairs = pairs.view(_DIRECTIONS, 5 * cells, _DIRECTIONS, 2 * cells).diagonal(0, 0, 2)
        by_recurrent = own_pairs.permute(2, 0, 1).reshape(recurrent.shape)
        summed = by_peepholes[0] if utterances == 1 else by_peepholes.sum(dim=0)
        return by_nets, by_recurrent, summed, None, None, None
