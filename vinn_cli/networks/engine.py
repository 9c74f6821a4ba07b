"""Running a network with its CTC loss, in plain PyTorch."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from vinn_cli.networks.ctc import ctc_loss
from vinn_cli.networks.network import Network


class Batch(NamedTuple):
    features: Sequence[np.ndarray]  # float32, [frames, inputs]
    labels: Sequence[np.ndarray]  # classes from 1; class 0 is the blank

    def one_by_one(self) -> list["Batch"]:
        return [Batch([features], [labels]) for features, labels in zip(*self, strict=True)]


class Pass(NamedTuple):
    """All of it stays on the weights' device."""

    loss: Tensor  # summed over the batch
    gradient: Tensor
    paths: Sequence[Tensor | np.ndarray]  # each frame's likeliest class


class Differentiator(Protocol):
    def loss_and_gradient(self, weights: Tensor, batch: Batch) -> Pass: ...


class Engine(Differentiator, Protocol):
    def logits(self, weights: Tensor, features: Sequence[np.ndarray]) -> list[np.ndarray]: ...

    def loss(self, logits: np.ndarray, labels: np.ndarray) -> float: ...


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

    def loss(self, logits: np.ndarray, labels: np.ndarray) -> float:
        """Of one utterance."""
        return ctc_loss([torch.from_numpy(logits).double()], [labels]).item()

    @torch.enable_grad()
    def loss_and_gradient(self, weights: Tensor, batch: Batch) -> Pass:
        weights = weights.detach().requires_grad_()
        logits = self._forward(weights, batch.features)
        loss = ctc_loss(logits, batch.labels)
        (gradient,) = torch.autograd.grad(loss, weights)
        return Pass(loss.detach().double(), gradient, [frames.argmax(1) for frames in logits])
