"""Two ways to run a network with its CTC loss: plain PyTorch, which defines it, and compiled."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from vinn_cli.networks.ctc import ctc_loss
from vinn_cli.networks.kernels.ctc import ctc_gradient
from vinn_cli.networks.kernels.networks import CompiledMdlstm, CompiledSequence
from vinn_cli.networks.mdlstm import MdlstmNetwork
from vinn_cli.networks.sequence import SequenceNetwork

Network = SequenceNetwork | MdlstmNetwork


class Batch(NamedTuple):
    features: Sequence[np.ndarray]  # float32, [frames, inputs]
    labels: Sequence[np.ndarray]  # classes from 1; class 0 is the blank


class Engine(Protocol):
    def logits(self, weights: Tensor, features: Sequence[np.ndarray]) -> list[np.ndarray]:
        """[output frames, classes] for each utterance."""

    def loss_and_gradient(self, weights: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """The batch's summed CTC loss and its gradient, left on the weights' device."""


class PlainEngine:
    def __init__(self, network: Network) -> None:
        self._network = network

    def _forward(self, weights: Tensor, features: Sequence[np.ndarray]) -> list[Tensor]:
        joined = torch.from_numpy(np.concatenate(features))
        if weights.is_cuda:
            joined = joined.pin_memory()  # else the copy waits for the previous update
        utterances = joined.to(weights, non_blocking=True).split([len(f) for f in features])
        return self._network.logits(weights, utterances)

    @torch.no_grad()
    def logits(self, weights: Tensor, features: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [logits.cpu().numpy() for logits in self._forward(weights, features)]

    @torch.enable_grad()
    def loss_and_gradient(self, weights: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        weights = weights.detach().requires_grad_()
        loss = ctc_loss(self._forward(weights, batch.features), batch.labels)
        return loss.detach().double(), torch.autograd.grad(loss, weights)[0]


class CompiledEngine:
    """For float32 weights on a CPU."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._kernels = (
            CompiledMdlstm(network)
            if isinstance(network, MdlstmNetwork)
            else CompiledSequence(network)
        )
        self._size = network.layout.size

    def _forward(
        self, weights: np.ndarray, features: Sequence[np.ndarray]
    ) -> tuple[np.ndarray, list[tuple[slice, slice]]]:
        """The batch's logits, and the part of them that is each utterance's."""
        # The kernels check no bounds.
        inputs = getattr(self._network, "inputs", features[0].shape[1])
        if weights.shape != (self._size,) or weights.dtype != np.float32:
            raise ValueError(f"expected {self._size} float32 weights")
        if any(not len(f) or f.shape[1] != inputs or f.dtype != np.float32 for f in features):
            raise ValueError(f"expected at least one float32 frame of {inputs} values")
        parts, start = [], 0
        for utterance in features:
            end = start + self._network.output_frames(len(utterance))
            parts.append((slice(start, end), slice(self._network.outputs)))
            start = end
        return self._kernels.forward(weights, features), parts

    def logits(self, weights: Tensor, features: Sequence[np.ndarray]) -> list[np.ndarray]:
        logits, parts = self._forward(weights.detach().numpy(), features)
        return [logits[part].copy() for part in parts]

    def loss_and_gradient(self, weights: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        flat = weights.detach().numpy()
        logits, parts = self._forward(flat, batch.features)
        d_logits, gradient = np.zeros(logits.shape, np.float32), np.empty(len(flat), np.float32)
        loss = sum(
            ctc_gradient(logits[part], labels, d_logits[part])
            for part, labels in zip(parts, batch.labels, strict=True)
        )
        self._kernels.backward(d_logits, gradient)
        return torch.from_numpy(np.array(loss)), torch.from_numpy(gradient)
