"""The generators that all code in a process shares."""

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
    """It changes whenever one of them is drawn from."""
    torchs = [torch.get_rng_state(), *map(torch.cuda.get_rng_state, _started_gpus())]
    _, numpys_words, *numpys_rest = np.random.get_state()
    arrays = [np.asarray(state).tobytes() for state in (*torchs, numpys_words)]
    return arrays, numpys_rest, random.getstate()


def _started_gpus() -> range:
    return range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)


@contextmanager
def shared_generators_restored() -> Iterator[None]:
    numpys, pythons = np.random.get_state(), random.getstate()
    try:
        with torch.random.fork_rng(_started_gpus(), device_type="cuda"):
            yield
    finally:
        np.random.set_state(numpys)
        random.setstate(pythons)
