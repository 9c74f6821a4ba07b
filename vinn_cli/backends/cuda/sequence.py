"""An LSTM or RNN on a padded batch: the reference's cuDNN scans, both directions at once."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from vinn_cli.backends.cuda.streams import side_by_side
from vinn_cli.networks.sequence import PARTS, SequenceNetwork, reversal

_LEAST_PADDING_STEP = 8


class PaddedSequence:
    def __init__(self, network: SequenceNetwork) -> None:
        self._network = network

    def padding(self, frames: int) -> int:
        """Return the padded length. cuDNN scans padding too, so each doubling has eight sizes."""
        step = max(_LEAST_PADDING_STEP, 2 ** frames.bit_length() // 16)
        return math.ceil(frames / step) * step

    def output_frames(self, frames: Tensor) -> Tensor:
        return frames

    def logits(self, weights: Tensor, features: Tensor, frames: Tensor) -> Tensor:
        network, named = self._network, self._network.layout.split(weights)
        signal, backwards = features.transpose(0, 1), reversal(frames, features.shape[1])
        for layer in range(network.layers):
            arrays = [named[f"{layer}.{d}.{p}"] for d in range(network.directions) for p in PARTS]
            if network.bidirectional:
                signal = _BothWays.apply(network.scan, backwards, signal, *arrays)
            else:
                signal = network.scan(signal, *arrays)
        signal = signal.transpose(0, 1)
        return functional.linear(signal, named["output.weight"], named["output.bias"])


def _reversed(signal: Tensor, backwards: Tensor) -> Tensor:
    return signal.gather(0, backwards.expand_as(signal))


class _BothWays(torch.autograd.Function):
    """A bidirectional layer, with a stream for each direction.

    Left to itself, autograd would free a tensor of one stream while the other might still read it.
    So each direction is differentiated apart, and all that they read outlasts their joining.
    """

    @staticmethod
    def forward(
        context: Any,
        scan: Callable[..., Tensor],
        backwards: Tensor,
        signal: Tensor,
        *arrays: Tensor,
    ) -> Tensor:
        learns, count = any(context.needs_input_grad), len(PARTS)
        ahead, behind = (
            [tensor.detach().requires_grad_(learns) for tensor in inputs]
            for inputs in (
                (signal, *arrays[:count]),
                (_reversed(signal, backwards), *arrays[count:]),
            )
        )
        with torch.set_grad_enabled(learns):
            outputs = side_by_side(signal.device, lambda: scan(*ahead), lambda: scan(*behind))
        context.inputs, context.outputs, context.backwards = (ahead, behind), outputs, backwards
        return torch.cat([outputs[0], _reversed(outputs[1], backwards)], dim=2)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (ahead, behind), outputs, backwards = context.inputs, context.outputs, context.backwards
        by_ahead, by_behind = gradients[0].chunk(2, dim=2)
        by_behind = _reversed(by_behind, backwards)  # a reversal is its own inverse
        (by_signal, *by_first), (by_reversed, *by_second) = side_by_side(
            backwards.device,
            lambda: torch.autograd.grad(outputs[0], ahead, by_ahead),
            lambda: torch.autograd.grad(outputs[1], behind, by_behind),
        )
        by_signal = by_signal + _reversed(by_reversed, backwards)
        return None, None, by_signal, *by_first, *by_second
