"""The state of the process while it computes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch

from vinn_cli.backends.cpu.backend import seconds_compiling
from vinn_cli.utils.cores import usable_threads
from vinn_cli.utils.random_state import shared_generators_restored


@contextmanager
def computing(threads: int) -> Iterator[None]:
    """Launchers do not limit threads, so each job does. Divergence is reported, not warned of."""
    before = torch.get_num_threads()
    torch.set_num_threads(usable_threads(threads))
    # Saturated gates and collapsed weights make denormals, which are many times slower.
    torch.set_flush_denormal(True)
    try:
        with np.errstate(all="ignore"), shared_generators_restored(), _without_tf32():
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)


@contextmanager
def _without_tf32() -> Iterator[None]:
    """It keeps only ten bits. torch has two sets of flags for it, and raises where they differ."""
    cudnn: Any = torch.backends.cudnn
    precisions, allowed = (cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision), True
    with suppress(RuntimeError):
        allowed = cudnn.allow_tf32
    cudnn.allow_tf32 = False
    cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "ieee"
    try:
        yield
    finally:
        cudnn.allow_tf32 = allowed
        cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = precisions


@contextmanager
def without_onednn() -> Iterator[None]:
    """It keeps code and buffers for each length of input, so memory would grow with a recording."""
    onednn: Any = torch.backends.mkldnn
    before, onednn.enabled = onednn.enabled, False
    try:
        yield
    finally:
        onednn.enabled = before


def working_clock() -> float:
    """Seconds that pass, but for those spent compiling or loading kernels."""
    return time.perf_counter() - seconds_compiling()
