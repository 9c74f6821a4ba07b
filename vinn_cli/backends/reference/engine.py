"""The reference engine, which runs a network and its CTC loss in ordinary PyTorch."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from vinn_cli.backends.base import Batch, Pass
from vinn_cli.networks.ctc import ctc_loss
from vinn_cli.networks.network import Network
from vinn_cli.utils.devices import uploaded


class ReferenceEngine:
    values_per_pass = 100_000  # bounds the memory of scoring

    def __init__(self, network: Network) -> None:
        self._network = network

    def _forward(self, weights: Tensor, features: Sequence[np.ndarray]) -> list[Tensor]:
        joined = uploaded(np.concatenate(features), weights.device).to(weights.dtype)
        return self._network.logits(weights, joined.split([len(f) for f in features]))

    @torch.no_grad()
    def logits(self, weights: Tensor, features: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [logits.cpu().numpy() for logits in self._forward(weights, features)]

    def losses(self, logits: Sequence[np.ndarray], labels: Sequence[np.ndarray]) -> list[float]:
        return [
            ctc_loss([torch.from_numpy(frames).double()], [wanted]).item()
            for frames, wanted in zip(logits, labels, strict=True)
        ]

    @torch.enable_grad()
    def loss_and_gradient(self, weights: Tensor, batch: Batch) -> Pass:
        weights = weights.detach().requires_grad_()
        logits = self._forward(weights, batch.features)
        loss = ctc_loss(logits, batch.labels)
        (gradient,) = torch.autograd.grad(loss, weights)
        return Pass(loss.detach().double(), gradient, [frames.argmax(1) for frames in logits])
