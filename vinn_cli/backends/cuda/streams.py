"""CUDA streams: one for each run, and a second for a bidirectional layer's other direction."""

import functools
from collections.abc import Callable
from typing import TypeVar

import torch

from vinn_cli.utils.devices import MOST_RUNS_ON_A_GPU
from vinn_cli.utils.turns import stepping_aside

Result = TypeVar("Result")


@functools.cache
def free_streams(device: torch.device) -> list[torch.cuda.Stream]:
    """Return the pool of streams. A run takes one out, and puts it back when it ends.

    torch hands out the same 32 streams in a circle. Two runs must not share one, because destroying
    a graph frees the cuBLAS workspace of its stream. So all are asked for at once.
    """
    return [torch.cuda.Stream(device) for _ in range(MOST_RUNS_ON_A_GPU)]


@functools.cache
def _stream_beside(stream: torch.cuda.Stream) -> torch.cuda.Stream:
    return torch.cuda.Stream(stream.device, priority=-1)  # each priority has 32 of its own


def side_by_side(
    device: torch.device, first: Callable[[], Result], second: Callable[[], Result]
) -> tuple[Result, Result]:
    """Run both on the GPU at once. The caller must hold what they read until this returns."""
    here = torch.cuda.current_stream(device)
    beside = _stream_beside(here)
    beside.wait_stream(here)
    with torch.cuda.stream(beside):
        of_second = second()
    of_first = first()
    here.wait_stream(beside)
    return of_first, of_second


def mark(device: torch.device) -> torch.cuda.Event:
    """Return an event that happens when the current stream has done all that it now holds."""
    event = torch.cuda.Event(blocking=True)  # thirty threads that spin would take thirty cores
    event.record(torch.cuda.current_stream(device))
    return event


def wait_for(event: torch.cuda.Event) -> None:
    """Wait for the event, and let other jobs run meanwhile."""
    with stepping_aside():
        event.synchronize()
