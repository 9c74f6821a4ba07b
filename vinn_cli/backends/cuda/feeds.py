"""Feeding batches to a CUDA graph, from a corpus kept on the GPU or from the host at each step."""

import weakref
from collections.abc import Hashable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from vinn_cli.backends.base import Batches
from vinn_cli.backends.cuda.engine import CudaEngine
from vinn_cli.backends.cuda.padded import PaddedBatch, described, padded
from vinn_cli.utils.devices import gpu_budget, uploaded

_UPLOADED_TOGETHER = 64  # utterances
_MOST_OF_THE_GPU = 0.5  # for one corpus, so that runs fit beside it


class Shape(NamedTuple):
    utterances: int
    frames: int  # with the padding


class Feed(Protocol):
    def begin(self, batches: Batches) -> None:
        """Prepare for an epoch."""

    def prepare(self, members: Sequence[int]) -> tuple[Shape, list[int]]:
        """Do the host's part of a step. Return the batch's shape, and each utterance's frames."""

    def batch(self, shape: Shape, step: Tensor) -> PaddedBatch:
        """Do the GPU's part, which a graph repeats. `step` counts from the start of the epoch."""


def feed_for(batches: Batches, engine: CudaEngine) -> Feed:
    """Return a resident feed if possible, or else a streamed one. Both give the same bits."""
    corpus = _resident_corpus(batches, engine.device)
    return ResidentFeed(corpus, engine) if corpus else StreamedFeed(engine)


class StreamedFeed:
    def __init__(self, engine: CudaEngine) -> None:
        self._engine = engine
        self._buffers: dict[Shape, list[Tensor]] = {}

    def begin(self, batches: Batches) -> None:
        self._build, self._most_labels = batches.build, batches.training_set.most_labels

    def prepare(self, members: Sequence[int]) -> tuple[Shape, list[int]]:
        features, labels = self._build(members)
        frames = [len(utterance) for utterance in features]
        shape = Shape(len(members), self._engine.padding(max(frames)))
        arrays = padded(features, shape.frames), described(frames, labels, self._most_labels)
        arrived = [uploaded(array, self._engine.device) for array in arrays]
        for buffer, values in zip(self._buffers.setdefault(shape, arrived), arrived, strict=True):
            buffer.copy_(values)
        return shape, frames

    def batch(self, shape: Shape, step: Tensor) -> PaddedBatch:
        return PaddedBatch.of(*self._buffers[shape])


class _ResidentCorpus:
    """The standardised features, end to end, with a frame of zeros after each for padding."""

    def __init__(self, batches: Batches, width: int, device: torch.device) -> None:
        self.frames, most_labels, _ = batches.training_set
        ends = np.cumsum(np.add(self.frames, 1)) - 1  # the places of those zeros
        starts, count = ends - self.frames, len(self.frames)
        self.features = torch.empty(int(ends[-1]) + 1, width, device=device)
        zero, labels = np.zeros((1, width), np.float32), list[np.ndarray]()
        for first in range(0, count, _UPLOADED_TOGETHER):
            batch = batches.build(range(first, min(first + _UPLOADED_TOGETHER, count)))
            joined = np.concatenate([part for one in batch.features for part in (one, zero)])
            self.features[starts[first] :][: len(joined)] = uploaded(joined, device)
            labels += batch.labels
        # A row for each utterance: where it starts and ends, and then its description.
        rows = np.column_stack([starts, ends, described(self.frames, labels, most_labels)])
        self.rows = uploaded(rows.astype(np.int32), device)


_in_use = weakref.WeakValueDictionary[Hashable, _ResidentCorpus]()


def _resident_corpus(batches: Batches, device: torch.device) -> _ResidentCorpus | None:
    """Return the corpus on the GPU, which runs with the same inputs share.

    Return None under augmentation, or if there is no room.
    """
    frames, _, content = batches.training_set
    if content is None:
        return None
    if corpus := _in_use.get((device, content)):
        return corpus
    width, count = batches.build([0]).features[0].shape[1], sum(frames) + len(frames)
    budget, size = gpu_budget(device), 4 * width * count
    if count >= 2**30 or size > min(budget.left, _MOST_OF_THE_GPU * budget.total):
        return None
    corpus = _in_use[device, content] = _ResidentCorpus(batches, width, device)
    budget.charge_while_alive(corpus, size)
    return corpus


class ResidentFeed:
    """An epoch's order goes to the GPU once, so that a step costs the host only its replay."""

    def __init__(self, corpus: _ResidentCorpus, engine: CudaEngine) -> None:
        self._corpus, self._engine = corpus, engine
        longest = engine.padding(max(corpus.frames))
        self._times = torch.arange(longest, dtype=torch.int32, device=engine.device)
        self._plan: Tensor | None = None  # [steps, utterances, a row of the corpus]

    def begin(self, batches: Batches) -> None:
        order = np.zeros((len(batches.members), len(batches.members[0])), np.int64)
        for row, members in zip(order, batches.members, strict=True):
            row[: len(members)] = members
        plan = self._corpus.rows[uploaded(order, self._engine.device)]
        self._plan = plan if self._plan is None else self._plan.copy_(plan)

    def prepare(self, members: Sequence[int]) -> tuple[Shape, list[int]]:
        frames = [self._corpus.frames[place] for place in members]
        return Shape(len(members), self._engine.padding(max(frames))), frames

    def batch(self, shape: Shape, step: Tensor) -> PaddedBatch:
        assert self._plan is not None
        rows = self._plan.index_select(0, step)[0, : shape.utterances]
        starts, ends = rows[:, 0:1], rows[:, 1:2]
        places = torch.minimum(starts + self._times[: shape.frames], ends)
        features = self._corpus.features.index_select(0, places.flatten())
        return PaddedBatch.of(features.unflatten(0, shape), rows[:, 2:])
