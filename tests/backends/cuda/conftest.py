"""These tests run on a GPU where there is one, and else on a simulation of its graphs."""

from importlib.util import find_spec

import pytest
import torch

from vinn_cli.model.runtime import computing
from vinn_cli.utils import devices

collect_ignore_glob = [] if find_spec("triton") else ["test_*.py"]


@pytest.fixture
def gpu(monkeypatch):
    """Its device. Without a GPU, the kernels run in Triton's interpreter."""
    from vinn_cli.backends.cuda import streams

    is_real = torch.cuda.is_available()
    if not is_real:
        from simulated_gpu import simulate

        simulate(monkeypatch)
    with computing(threads=1):
        yield devices.gpu_or_cpu("cuda" if is_real else "cpu")
    torch.set_deterministic_debug_mode("default")
    for cached in (streams.free_streams, devices.gpu_budget):
        cached.cache_clear()


@pytest.fixture
def quick_gpu(gpu, monkeypatch):
    """The same, but that without a GPU, torch's CTC stands in for the interpreted one."""
    if gpu.type == "cpu":
        from simulated_gpu import use_torchs_ctc

        use_torchs_ctc(monkeypatch)
    return gpu


@pytest.fixture
def replays(gpu, monkeypatch):
    """Each graph that is replayed, by its id."""
    seen, replay = [], torch.cuda.CUDAGraph.replay

    def noting(graph):
        seen.append(id(graph))
        replay(graph)

    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", noting)
    return seen
