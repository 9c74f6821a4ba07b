"""The state of the process while it computes."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def computing(threads: int) -> Iterator[None]:
    """Launchers do not limit threads, so each job does. Divergence is reported, not warned of."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    # Saturated gates and collapsed weights make denormals, which are many times slower.
    torch.set_flush_denormal(True)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)
