"""Seeding, reading and restoring the global random generators of torch, NumPy and Python."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def seed_shared_generators(seed: int) -> None:
    torch.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)


def shared_generators_state() -> tuple[object, ...]:
    """Return a value that changes whenever one of the global generators is drawn from."""
    torch_states = [torch.get_rng_state(), *map(torch.cuda.get_rng_state, _started_gpus())]
    _, numpy_words, *numpy_rest = np.random.get_state()
    arrays = [np.asarray(state).tobytes() for state in (*torch_states, numpy_words)]
    return arrays, numpy_rest, random.getstate()


def _started_gpus() -> range:
    return range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)


@contextmanager
def shared_generators_restored() -> Iterator[None]:
    numpy_state, python_state = np.random.get_state(), random.getstate()
    try:
        with torch.random.fork_rng(_started_gpus(), device_type="cuda"):
            yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
