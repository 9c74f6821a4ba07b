"""Capturing a step as a CUDA graph, and replaying it.

A graph repeats the GPU's work and nothing else, so it would go wrong in silence on a step that
depends on the host. Before a step is captured it is therefore run twice from the same state, and
watched. The graph's first replay must then give what those runs gave.
"""

import logging
import warnings
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from typing import Any

import torch

from vinn_cli.backends.cuda.snapshot import Snapshot
from vinn_cli.backends.cuda.tracing import Trace
from vinn_cli.utils.errors import first_line
from vinn_cli.utils.random_state import shared_generators_state

log = logging.getLogger(__name__)

Step = Callable[[], None]

_MOST_GRAPHS = 128  # a corpus needs five to thirty, one for each shape of batch
# After a capture that CUDA broke off, torch's allocator may still point at the graph.
_broken_off: list[torch.cuda.CUDAGraph] = []


def warn_of_eager_updates(reason: str) -> None:
    log.warning("the update runs without a CUDA graph, which is slower, because %s", reason)


class Graphs:
    """The graphs of one run. They share a pool of memory, so only one may be running at a time."""

    def __init__(self, state: Mapping[str, object], stream: torch.cuda.Stream) -> None:
        """`state` holds all that a step changes. `stream` must be the current one for each step."""
        self._state, self._stream = state, stream
        self._graphs: dict[Hashable, torch.cuda.CUDAGraph] = {}
        self._pool = torch.cuda.graph_pool_handle()
        self._is_first_step, self._is_eager = True, False

    def run(self, kind: Hashable, step: Step) -> None:
        """Do the step once. Steps of one `kind` must differ only in the values of tensors."""
        if (graph := self._graphs.get(kind)) is not None:
            graph.replay()
        elif self._is_eager:
            step()
        else:
            obstacle = self._run_and_capture(kind, step)
            if obstacle:
                self.discard()
            # A first step often makes state that later ones only change, as an optimiser's does.
            if obstacle and not self._is_first_step:
                warn_of_eager_updates(obstacle)
                self._is_eager = True
            self._is_first_step = False

    def discard(self) -> None:
        """Destroy all the graphs: destroying one frees a cuBLAS workspace that the others use."""
        self._stream.synchronize()
        self._graphs.clear()
        self._pool = torch.cuda.graph_pool_handle()

    def _run_and_capture(self, kind: Hashable, step: Step) -> str | None:
        """Leave the state as one step does. Return what prevented a graph, if anything did."""
        before = Snapshot(self._state, self._stream.device)

        def step_in_place() -> None:
            step()
            before.put_tensors_back()

        operations, obstacle = self._watch(step_in_place, before)
        if obstacle:
            return obstacle
        before.restore()
        repeated, obstacle = self._watch(step_in_place, before)
        if obstacle or repeated != operations:
            return obstacle or "it uses a Python value that changes from one step to the next"
        if len(self._graphs) == _MOST_GRAPHS:
            return f"it would need more than {_MOST_GRAPHS} graphs"
        after = Snapshot(self._state, self._stream.device)
        before.restore()
        obstacle = self._capture_and_replay(kind, step_in_place, before.generators)
        if obstacle or not after.still_holds():
            after.restore()
            return obstacle or "its replay gave another result than the update itself"
        return None

    def _watch(self, step: Step, before: Snapshot) -> tuple[list[str], str | None]:
        shared = shared_generators_state()
        with Trace(self._stream.device) as trace:
            step()
        if trace.obstacle:
            return trace.operations, trace.obstacle
        if shared_generators_state() != shared:
            return trace.operations, "it draws from a shared generator, and not from its `noise`"
        changed = before.first_change()
        return trace.operations, changed and f"each step changes {changed} in Python"

    def _capture_and_replay(
        self, kind: Hashable, step: Step, generators: list[torch.Generator]
    ) -> str | None:
        graph, device = torch.cuda.CUDAGraph(), self._stream.device
        _register(generators, graph)
        try:
            # Other runs' threads may be waiting on events, which the default mode forbids.
            with torch.cuda.graph(graph, self._pool, self._stream, "thread_local"):
                step()
        except Exception as error:
            _broken_off.append(graph)
            cause = error.__context__ or error  # ending a broken capture raises too
            _forget_capture(generators, device, self._pool)
            return f"its capture failed ({first_line(cause)})"
        self._graphs[kind] = graph
        # Newer versions of torch set up a graph's random numbers on some other stream.
        torch.cuda.synchronize(device)
        graph.replay()
        return None


def _forget_capture(generators: list[torch.Generator], device: torch.device, pool: Any) -> None:
    """Clean up after a failed capture, whose rest torch 2.11's allocator and generators expect."""
    with suppress(RuntimeError):  # the capture had ended after all
        torch._C._cuda_endAllocateToPool(device.index, pool)
    for generator in (*generators, torch.cuda.default_generators[device.index]):
        generator.graphsafe_set_state(generator.clone_state())


def _register(generators: list[torch.Generator], graph: torch.cuda.CUDAGraph) -> None:
    """Register the generators with the graph. torch 2.11 needs this, and 2.14 deprecates it."""
    if hasattr(graph, "register_generator_state"):
        with warnings.catch_warnings(action="ignore"):
            for generator in generators:
                graph.register_generator_state(generator)
