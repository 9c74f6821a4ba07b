"""Choosing how many cores to use, and spreading work over them."""

import functools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import psutil

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_MOST_UNASKED = 8  # each thread holds a window of audio, and more gain little
_GLANCE_SECONDS = 0.05


def usable_threads(asked: int) -> int:
    """Cap a number of threads at the number of processors, beyond which they would only wait."""
    if asked == 1:
        return 1
    import joblib  # a slow import, whose count knows of affinity and of containers' quotas

    return min(asked, joblib.cpu_count())


@functools.cache
def free_cores() -> int:
    """Return the number of cores that are idle just now, and at least one.

    Two commands that start together both find them free. OpenMP's threads would then spin on the
    cores that the other needs, so they are told to sleep. torch reads that as it is imported.
    """
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    idle = (psutil.cpu_count() or 1) * (1 - psutil.cpu_percent(_GLANCE_SECONDS) / 100)
    return usable_threads(min(max(1, round(idle)), _MOST_UNASKED))


def in_parallel(
    function: Callable[[Item], Outcome], items: Iterable[Item], threads: int
) -> Iterator[Outcome]:
    """Map over items in threads. One thread does a whole item, so the count changes no result."""
    if (threads := usable_threads(threads)) == 1:
        yield from map(function, items)
        return
    waiting: deque[Future[Outcome]] = deque()
    with ThreadPoolExecutor(threads, initializer=_work_alone) as pool:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def _work_alone() -> None:
    import torch

    torch.set_num_threads(1)  # for this thread
    torch.set_flush_denormal(True)
