"""Streams and CUDA graphs on the CPU, so that the GPU's back end runs unchanged without a GPU.

A graph here does what a real one does. Its capture changes no value and refuses a read by the host.
Its replay repeats the operations on the very tensors that they had, with their Python numbers
frozen, and runs no other Python. Nothing runs at once, so a missing wait between streams is unseen.
"""

import sys
import threading
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only
from triton.runtime.interpreter import GridExecutor

from vinn_cli.backends.cuda import ctc
from vinn_cli.backends.cuda.backend import CudaBackend
from vinn_cli.variational import Noise

CPU = torch.device("cpu")
FREE_BYTES = 20 * 10**9


class Stream:
    def __init__(self, device=None, priority=0):
        self.device = CPU

    def wait_stream(self, other):
        pass

    def synchronize(self):
        assert not _here.graph, "a capture cannot wait"


class Event(NamedTuple):
    blocking: bool

    def record(self, stream):
        pass

    def synchronize(self):
        assert not _here.graph, "a capture cannot wait"


class _Here(threading.local):
    stream = default_stream = Stream()
    graph = None  # the one that is being captured


_here = _Here()


@contextmanager
def on_stream(stream):
    before, _here.stream = _here.stream, stream
    try:
        yield
    finally:
        _here.stream = before


class Graph:
    def __init__(self):
        self.calls, self.generators = [], []

    def register_generator_state(self, generator):
        self.generators.append(generator)

    def note(self, function, arguments, keywords, result):
        # Aliases, because a tensor's shape can be changed in place later.
        held = tree_map_only(torch.Tensor, torch.Tensor.detach, (arguments, keywords, result))
        self.calls.append((function, *held, torch.is_grad_enabled()))

    def replay(self):
        assert _here.stream is self.stream
        for function, arguments, keywords, result, with_gradients in self.calls:
            with torch.set_grad_enabled(with_gradients):
                fresh = function(*arguments, **keywords)
            for old, new in zip(tree_leaves(result), tree_leaves(fresh), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.data.copy_(new)


class _Capture(TorchDispatchMode):
    def __init__(self, graph):
        super().__init__()
        self.graph, self.overwritten = graph, []

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        keywords = keywords or {}
        if torch.Tag.data_dependent_output in operation.tags:
            raise RuntimeError("operation not permitted when stream is capturing")
        if generator := keywords.get("generator"):
            assert generator.initial_seed() in [g.initial_seed() for g in self.graph.generators]
        for place, declared in enumerate(operation._schema.arguments):
            if declared.alias_info and declared.alias_info.is_write:
                written = arguments[place] if place < len(arguments) else keywords[declared.name]
                self.overwritten += [(t.detach(), t.clone()) for t in tree_leaves(written)]
        result = operation(*arguments, **keywords)
        is_work = not (operation.is_view or torch.Tag.inplace_view in operation.tags)
        if is_work and operation.namespace == "aten":
            self.graph.note(operation, arguments, keywords, result)
        return result


@contextmanager
def capturing(graph, pool, stream, capture_error_mode):
    assert stream is not _here.default_stream
    graph.stream, _here.graph = stream, graph
    random_states = [generator.get_state() for generator in graph.generators]
    capture = _Capture(graph)
    try:
        with on_stream(stream), capture:
            yield
    finally:
        _here.graph = None
        for tensor, earlier in reversed(capture.overwritten):
            tensor.data.copy_(earlier)
        for generator, state in zip(graph.generators, random_states, strict=True):
            generator.set_state(state)


def as_one_kernel(function):
    """Neither a graph nor a trace sees inside it."""

    def launch(*arguments, **keywords):
        with _disable_current_modes():
            result = function(*arguments, **keywords)
            if _here.graph:
                _here.graph.note(function, arguments, keywords, result)
        return result

    return launch


class GpuNoise(Noise):
    def normal(self, like):
        return torch.randn(like.shape, generator=self.generator, dtype=like.dtype)


def simulate(monkeypatch):
    """From here on, `trainer.device=cuda` takes the GPU's back end to the CPU."""
    import torch._dynamo  # it looks at torch.cuda's own classes as it is imported

    for name, stand_in in {
        "Stream": Stream,
        "Event": Event,
        "CUDAGraph": Graph,
        "graph": capturing,
        "stream": on_stream,
        "current_stream": lambda device: _here.stream,
        "graph_pool_handle": object,
        "synchronize": lambda device: None,
        "set_device": lambda device: None,
        "mem_get_info": lambda device: (FREE_BYTES, FREE_BYTES),
    }.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    for module in ("backends.choice", "experiments.memory"):
        monkeypatch.setattr(f"vinn_cli.{module}.gpu_or_cpu", lambda asked: CPU)
    monkeypatch.setattr(GridExecutor, "__call__", as_one_kernel(GridExecutor.__call__))
    monkeypatch.setattr("vinn_cli.backends.cuda.graphs._forget_capture", lambda *given: None)
    # These take another branch for a tensor on the CPU.
    monkeypatch.setattr(CudaBackend, "noise", lambda backend, generator: GpuNoise(generator))
    monkeypatch.setattr("vinn_cli.backends.cuda.update.Noise", GpuNoise)
    monkeypatch.setattr("vinn_cli.variational.priors._median", torch.median)
    adam = sys.modules[torch.optim.Adam.__module__]
    monkeypatch.setattr(adam, "_get_capturable_supported_devices", lambda **which: ["cpu"])


def use_torchs_ctc(monkeypatch):
    """Triton's interpreter takes a second over what a test of whole runs does hundreds of times."""

    def losses(logits, frames, labels, label_counts):
        log_probs = logits.log_softmax(2).transpose(0, 1)
        return torch.nn.functional.ctc_loss(
            log_probs, labels, frames, label_counts, reduction="none"
        ).double()

    @torch.enable_grad()
    def losses_and_gradient(logits, *rest):
        nats = losses(logits := logits.detach().requires_grad_(), *rest)
        return nats.detach(), torch.autograd.grad(nats.sum(), logits)[0]

    monkeypatch.setattr(ctc, "losses", as_one_kernel(losses))
    monkeypatch.setattr(ctc, "losses_and_gradient", as_one_kernel(losses_and_gradient))
