"""Process-wide numerical settings, such as threads and precision, and a clock for training."""

import time
import warnings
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
    """Set the thread count and the floating-point modes for the duration of the block.

    Launchers do not limit threads, so each job limits its own. NumPy's warnings are silenced,
    because divergence is reported separately.
    """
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
    """Disable TF32, which keeps only ten bits of the mantissa.

    torch has two sets of flags for it, and raises an error if they disagree.
    """
    cudnn: Any = torch.backends.cudnn
    precisions, allowed = (cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision), True
    with warnings.catch_warnings(action="ignore"):  # torch 2.9 calls the older flag deprecated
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
    """Disable oneDNN, which caches code and buffers for each length of input.

    Memory would otherwise grow with the length of a recording.
    """
    onednn: Any = torch.backends.mkldnn
    before, onednn.enabled = onednn.enabled, False
    try:
        yield
    finally:
        onednn.enabled = before


def working_clock() -> float:
    """Return a clock in seconds that leaves out the time spent compiling or loading kernels."""
    return time.perf_counter() - seconds_compiling()
