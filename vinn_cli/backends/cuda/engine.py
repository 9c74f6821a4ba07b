"""The engine that runs a network and its CTC loss on a GPU."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from vinn_cli.backends.base import Batch, Pass
from vinn_cli.backends.cuda import ctc
from vinn_cli.backends.cuda.padded import PaddedBatch, PaddedNetwork, described, padded
from vinn_cli.backends.cuda.streams import mark, wait_for
from vinn_cli.backends.reference.engine import ReferenceEngine
from vinn_cli.networks.network import Network
from vinn_cli.utils.devices import uploaded

_ALWAYS_TOGETHER = 1024  # frames


class CudaEngine:
    values_per_pass = 1_000_000  # a pass takes about as long for twenty utterances as for one

    def __init__(self, network: Network, on_gpu: PaddedNetwork, device: torch.device) -> None:
        self.network, self.padding, self.device = network, on_gpu.padding, device
        self._on_gpu, self._plain = on_gpu, ReferenceEngine(network)

    @torch.no_grad()
    def logits(self, weights: Tensor, features: Sequence[np.ndarray]) -> list[np.ndarray]:
        found: dict[int, np.ndarray] = {}
        for members in _of_like_length(features):
            batch = self._padded([features[n] for n in members], [np.zeros(0)] * len(members))
            logits = self._on_gpu.logits(weights, batch.features, batch.frames)
            for n, rows in zip(members, self._fetched(logits), strict=True):
                found[n] = rows[: self.network.output_frames(len(features[n]))].copy()
        return [found[n] for n in range(len(features))]

    def losses(self, logits: Sequence[np.ndarray], labels: Sequence[np.ndarray]) -> list[float]:
        if _is_too_long(labels):
            return self._plain.losses(logits, labels)
        found = np.zeros(len(logits))
        for members in _of_like_length(logits):
            batch = self._padded([logits[n] for n in members], [labels[n] for n in members])
            found[members] = self._fetched(ctc.losses(*batch))
        return found.tolist()

    def loss_and_gradient(self, weights: Tensor, batch: Batch | PaddedBatch) -> Pass:
        """Return the loss, gradient and best paths. The paths of a padded batch are padded too."""
        if isinstance(batch, PaddedBatch):
            return self._padded_pass(weights, batch)
        if _is_too_long(batch.labels):
            return self._plain.loss_and_gradient(weights, batch)
        loss, gradient, paths = self._padded_pass(weights, self._padded(*batch))
        lengths = [self.network.output_frames(len(frames)) for frames in batch.features]
        return Pass(loss, gradient, [path[:n] for path, n in zip(paths, lengths, strict=True)])

    @torch.enable_grad()
    def _padded_pass(self, weights: Tensor, batch: PaddedBatch) -> Pass:
        weights = weights.detach().requires_grad_()
        logits = self._on_gpu.logits(weights, batch.features, batch.frames)
        frames = self._on_gpu.output_frames(batch.frames)
        losses, by_logits = ctc.losses_and_gradient(
            logits.detach(), frames, batch.labels, batch.label_counts
        )
        with torch.autograd.set_multithreading_enabled(False):  # this thread has CUDA's context
            (gradient,) = torch.autograd.grad(logits, weights, by_logits)
        loss = losses[0] if len(losses) == 1 else losses.sum()
        return Pass(loss, gradient, logits.argmax(2).unbind())

    def _padded(self, frames: Sequence[np.ndarray], labels: Sequence[np.ndarray]) -> PaddedBatch:
        lengths = [len(utterance) for utterance in frames]
        return PaddedBatch.of(
            uploaded(padded(frames, self.padding(max(lengths))), self.device),
            uploaded(described(lengths, labels, max(map(len, labels))), self.device),
        )

    def _fetched(self, values: Tensor) -> np.ndarray:
        wait_for(mark(self.device))
        return values.cpu().numpy()


def _is_too_long(labels: Sequence[np.ndarray]) -> bool:
    return any(len(sequence) > ctc.MOST_LABELS for sequence in labels)


def _of_like_length(utterances: Sequence[np.ndarray]) -> list[list[int]]:
    """Group the utterances' indices by length, so that a long one does not pad many short ones."""
    groups = defaultdict(list)
    for place, frames in enumerate(utterances):
        groups[(len(frames) // _ALWAYS_TOGETHER).bit_length()].append(place)
    return list(groups.values())
