"""The state of the process while it computes."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import torch
from numba.core import event

log = logging.getLogger(__name__)

Result = TypeVar("Result")


class _CompilationNotice(event.Listener):
    given = False

    def on_start(self, _: event.Event) -> None:
        if not self.given:
            log.info("Compiling kernels for this processor; later runs reuse them")
        self.given = True

    def on_end(self, _: event.Event) -> None:
        pass


@contextmanager
def computing(threads: int) -> Iterator[None]:
    """Launchers do not limit threads, so each job does. Divergence is reported, not warned of."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    # Saturated gates and collapsed weights make denormals, which are many times slower.
    torch.set_flush_denormal(True)
    try:
        with (
            np.errstate(all="ignore"),
            event.install_listener("numba:compile", _CompilationNotice()),
        ):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    """The result, and the seconds that it took apart from compiling or loading kernels."""
    compiling: list[float] = []
    started = time.perf_counter()
    with event.install_timer("numba:compiler_lock", compiling.append):
        result = work()
    return result, time.perf_counter() - started - sum(compiling)
