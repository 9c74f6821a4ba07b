"""The reference implementation of the LSTM and the simple RNN over a sequence of frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from vinn_cli.config.base import as_number
from vinn_cli.config.model import SequenceModelConfig
from vinn_cli.networks.layout import Layout
from vinn_cli.networks.network import FLOATS_PER_CELL, Network

PARTS = ("input", "recurrent", "bias")  # of a layer in one direction


@dataclass(frozen=True)
class SequenceNetwork(Network):
    cell: Literal["lstm", "rnn"]
    inputs: int
    outputs: int
    size: int
    layers: int
    bidirectional: bool

    @classmethod
    def of(cls, section: SequenceModelConfig, inputs: int, outputs: int) -> Self:
        size, layers = as_number(section.size), as_number(section.layers)
        return cls(section.name, inputs, outputs, size, layers, section.bidirectional)

    @property
    def directions(self) -> int:
        return 2 if self.bidirectional else 1

    @cached_property
    def layout(self) -> Layout:
        gates = (4 if self.cell == "lstm" else 1) * self.size
        shapes: dict[str, tuple[int, ...]] = {}
        width = self.inputs
        for layer in range(self.layers):
            for direction in range(self.directions):
                shapes[f"{layer}.{direction}.input"] = (gates, width)
                shapes[f"{layer}.{direction}.recurrent"] = (gates, self.size)
                shapes[f"{layer}.{direction}.bias"] = (gates,)
            width = self.directions * self.size
        shapes["output.weight"] = (self.outputs, width)
        shapes["output.bias"] = (self.outputs,)
        return Layout(shapes)

    def initial_weights(self, section: SequenceModelConfig, generator: torch.Generator) -> Tensor:
        weights = super().initial_weights(section, generator)
        self.layout.split(weights)["output.bias"][0] += section.init_blank
        return weights

    def floats_per_frame(self, width: int) -> float:
        return FLOATS_PER_CELL * self.size * self.directions * self.layers

    def logits(self, weights: Tensor, utterances: Sequence[Tensor]) -> list[Tensor]:
        """Map each utterance from [frames, inputs] to [frames, outputs]."""
        named = self.layout.split(weights)
        lengths = [len(utterance) for utterance in utterances]
        signal = pad_sequence(list(utterances))
        backwards = reversal(torch.tensor(lengths), len(signal))
        backwards = backwards.to(weights.device, non_blocking=True)
        for layer in range(self.layers):
            passes = [self.scan(signal, *(named[f"{layer}.0.{part}"] for part in PARTS))]
            if self.bidirectional:
                arrays = [named[f"{layer}.1.{part}"] for part in PARTS]
                backward = self.scan(signal.take_along_dim(backwards, 0), *arrays)
                passes.append(backward.take_along_dim(backwards, 0))
            signal = torch.cat(passes, dim=2)
        logits = functional.linear(signal, named["output.weight"], named["output.bias"])
        return [column[:n] for column, n in zip(logits.unbind(1), lengths, strict=True)]

    def scan(self, signal: Tensor, inward: Tensor, recurrent: Tensor, bias: Tensor) -> Tensor:
        """Run one layer in one direction, over [time, utterances, inputs]."""
        arrays = [inward, recurrent, bias, torch.zeros_like(bias)]  # PyTorch has a second bias
        # cuDNN wants a layer's weights in one block of memory, in this order.
        block = torch.cat([array.flatten() for array in arrays]).split([a.numel() for a in arrays])
        parameters = [piece.view_as(array) for piece, array in zip(block, arrays, strict=True)]
        start = signal.new_zeros(1, signal.shape[1], self.size)
        one_layer_one_way = (True, 1, 0.0, torch.is_grad_enabled(), False, False)
        if self.cell == "lstm":
            return torch.lstm(signal, (start, start), parameters, *one_layer_one_way)[0]
        return torch.rnn_tanh(signal, start, parameters, *one_layer_one_way)[0]


def reversal(lengths: Tensor, padded: int) -> Tensor:
    """Return the times that reverse each utterance within its length, with its padding behind."""
    time = torch.arange(padded, device=lengths.device)[:, None]
    return torch.where(time < lengths, lengths - 1 - time, time)[:, :, None]
