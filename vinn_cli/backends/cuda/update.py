"""The reference update, replayed as a CUDA graph on the run's own stream.

All that changes from step to step is data on the GPU: a counter picks the step's batch and its
row of a table of rates. The host has only to start one graph for each step.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution

from vinn_cli.backends.base import Batch, Batches
from vinn_cli.backends.cuda import ctc
from vinn_cli.backends.cuda.engine import CudaEngine
from vinn_cli.backends.cuda.feeds import Feed, Shape, feed_for
from vinn_cli.backends.cuda.graphs import Graphs, warn_of_eager_updates
from vinn_cli.backends.cuda.snapshot import Snapshot
from vinn_cli.backends.cuda.streams import free_streams, mark, wait_for
from vinn_cli.backends.reference.optimizers import Optimizer, StepSizes
from vinn_cli.backends.reference.update import EpochOutput, Objective, StepNumbers, Update
from vinn_cli.utils.console import progress
from vinn_cli.utils.devices import uploaded
from vinn_cli.variational.noise import Noise

# A run queues so many steps in a turn, and stays at most two turns ahead of the GPU. A stream's
# queue holds only some dozens of replays, and to wait on a full one would hold up every other run.
_STEPS_IN_A_TURN = 8
# The optimisers pass these to torch as Python numbers, so another value needs another graph.
_FROZEN_SIZES = ("momentum", "square_decay")
_TABLED_SIZES = tuple(name for name in StepSizes._fields if name not in _FROZEN_SIZES)


class GraphUpdate(Update):
    def __init__(self, objective: Objective, optimizer: Optimizer, engine: CudaEngine) -> None:
        super().__init__(objective, optimizer)
        self._engine, self._device = engine, engine.device
        self._own_noise = Noise(torch.Generator(self._device))
        self._counter = torch.zeros(1, dtype=torch.int64, device=self._device)
        self._total_loss = torch.zeros((), dtype=torch.float64, device=self._device)
        self._table = torch.empty(0)
        self._paths: dict[Shape, Tensor] = {}
        self._feed: Feed | None = None
        self._after_last_epoch: Snapshot | None = None
        self._has_warned = False
        state = {
            "posterior": objective.posterior,
            "optimizer": optimizer,
            "update": [self._own_noise, self._counter, self._total_loss],
        }
        self._stream = free_streams(self._device).pop()
        self._graphs = Graphs(state, self._stream)

    def begin(self, noise: Noise, rate_share: float, weight_share: float = 1.0) -> None:
        """Start an epoch. A graph keeps its captured generator, so that takes the epoch's state."""
        assert noise.generator and self._own_noise.generator
        self._own_noise.generator.set_state(noise.generator.get_state())
        super().begin(self._own_noise, rate_share, weight_share)

    def epoch(self, batches: Batches, keeps_paths: bool) -> EpochOutput:
        if batches.training_set.most_labels > ctc.MOST_LABELS:
            if not self._has_warned:
                warn_of_eager_updates(f"an utterance has more than {ctc.MOST_LABELS} phones")
            self._has_warned = True
            return super().epoch(batches, keeps_paths)
        self._follow_the_posterior()
        feed = self._feed = self._feed or feed_for(batches, self._engine)
        feed.begin(batches)
        numbers = [self._next_numbers(len(members)) for members in batches.members]
        self._start_table(numbers)
        self._stream.wait_stream(torch.cuda.current_stream(self._device))
        # In this thread, the backward pass has the run's own handles to cuBLAS and cuDNN.
        with torch.cuda.stream(self._stream), torch.autograd.set_multithreading_enabled(False):
            paths = self._run_steps(batches, feed, numbers, keeps_paths)
        self._after_last_epoch = Snapshot({"posterior": self._objective.posterior}, self._device)
        return self._total_loss.item(), paths

    def close(self) -> None:
        try:
            self._graphs.discard()
        finally:
            free_streams(self._device).append(self._stream)
        self._feed = None
        self._objective.posterior.zero_grad()  # the gradients lie in the graphs' memory

    def _follow_the_posterior(self) -> None:
        """Discard the graphs if the posterior changed between epochs in a way that they would miss.

        Evaluation refits the prior, and a custom class may have changed anything.
        """
        if earlier := self._after_last_epoch:
            earlier.put_tensors_back()
            if earlier.first_change():
                self._graphs.discard()

    def _start_table(self, numbers: Sequence[StepNumbers]) -> None:
        rows = [
            [share, *(getattr(sizes, name) for name in _TABLED_SIZES)] for share, sizes in numbers
        ]
        table = uploaded(np.array(rows, np.float32), self._device)
        self._table = self._table.copy_(table) if len(self._table) else table
        self._counter.zero_()
        self._total_loss.zero_()

    def _run_steps(
        self, batches: Batches, feed: Feed, numbers: Sequence[StepNumbers], keeps_paths: bool
    ) -> list[np.ndarray]:
        """Run an epoch's steps, and return the best paths once the GPU has finished."""
        queued_turns: deque[torch.cuda.Event] = deque()
        kept: list[tuple[Tensor, list[int]]] = []
        for step, members in enumerate(progress(batches.members, batches.title)):
            shape, frames = feed.prepare(members)
            if keeps_paths and shape not in self._paths:
                sizes = shape.utterances, self._engine.network.output_frames(shape.frames)
                self._paths[shape] = self._counter.new_empty(sizes)
            frozen = {name: getattr(numbers[step].sizes, name) for name in _FROZEN_SIZES}
            kind = shape, keeps_paths, *frozen.values()
            self._graphs.run(kind, partial(self._padded_step, feed, shape, frozen, keeps_paths))
            if keeps_paths:
                kept.append((self._paths[shape].clone(), frames))
            if (step + 1) % _STEPS_IN_A_TURN == 0:
                queued_turns.append(mark(self._device))
                if len(queued_turns) == 2:
                    wait_for(queued_turns.popleft())
        wait_for(mark(self._device))
        return self._unpadded(kept) if keeps_paths else []

    def _padded_step(
        self, feed: Feed, shape: Shape, frozen: dict[str, float], keeps_paths: bool
    ) -> None:
        """Do one update. This is what a graph captures."""
        batch = cast(Batch, feed.batch(shape, self._counter))  # only the engine looks inside it
        share, *sizes = self._table.index_select(0, self._counter)[0]
        tabled = dict(zip(_TABLED_SIZES, sizes, strict=True))
        with _unvalidated_distributions():
            loss, paths = self._step(batch, StepNumbers(share, StepSizes(**tabled, **frozen)))
        if keeps_paths:
            torch.stack(cast(list[Tensor], paths), out=self._paths[shape])
        self._total_loss += loss
        self._counter += 1

    def _unpadded(self, kept: list[tuple[Tensor, list[int]]]) -> list[np.ndarray]:
        joined = torch.cat([paths.flatten() for paths, _ in kept]).cpu().numpy()
        found, start = [], 0
        for paths, frames in kept:
            for count in frames:
                found.append(joined[start : start + self._engine.network.output_frames(count)])
                start += paths.shape[1]
        return found


@contextmanager
def _unvalidated_distributions() -> Iterator[None]:
    """Turn off torch.distributions' checks, which run on the host. A NaN still shows divergence."""
    before = Distribution._validate_args
    Distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        Distribution.set_default_validate_args(before)
