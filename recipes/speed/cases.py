"""What the benchmark times. As a program, it serves turns of them for the tree on its path.

A release has `recipes.speed.steps` too, so this file can drive either.
"""

import ctypes
import gc
import json
import re
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

from recipes.speed import steps
from recipes.speed.steps import Batch, Step, vinn_step

try:
    from vinn_cli.recognition.runtime import computing
except ImportError:  # its place in release 36d6abc
    from vinn_cli.training.runtime import computing  # type: ignore

TURN_SECONDS = 0.1
DEEP = {"model.size": 250, "model.layers": 3}
TWO = {"trainer.threads": 2}
METHODS: dict[str, dict[str, Any]] = {
    "maximum likelihood": {"row": "maximum_likelihood"},
    "L2": {"row": "l2"},
    "spike and slab": {"posterior": "spike_slab", "prior": "spike_slab"},
    "dropout": {"posterior": "dropout"},
    "IVON": {"posterior": "ivon"},
    "by layer": {"prior.scope": "layer"},
}


def frames(*lengths: int) -> Batch:
    return steps.make_batch(lengths, steps.INPUTS, frames_a_label=8)


def unequal(count: int) -> Batch:
    return frames(*np.linspace(300, 150, count).astype(int))


def spectrogram(length: int) -> Batch:
    return steps.make_batch([length], 128, frames_a_label=10)


def epoch(model: str, *changes: dict[str, Any]) -> Step:
    return partial(next, steps.real_training(model, *changes).epochs())


def default_epoch() -> Step:
    """`steps` would choose the features that the peers are given."""
    with mock.patch.object(steps, "_settings", lambda model, overrides: steps.resolve(overrides)):
        return epoch("lstm")


CASES: dict[str, Callable[[], Step]] = {
    "product, torch": lambda: steps.matrix_product_step("torch"),
    "product, numpy": lambda: steps.matrix_product_step("numpy"),
    "mdlstm 384": lambda: vinn_step(spectrogram(384), "mdlstm"),
    "mdlstm 3840": lambda: vinn_step(spectrogram(3840), "mdlstm"),
    "mdlstm epoch": lambda: epoch("mdlstm"),
    "mdlstm 384, two threads": lambda: vinn_step(spectrogram(384), "mdlstm", TWO),
    "mdlstm epoch, two threads": lambda: epoch("mdlstm", TWO),
    "lstm 300": lambda: vinn_step(frames(300)),
    "lstm 3000": lambda: vinn_step(frames(3000)),
    "lstm epoch": default_epoch,
    "lstm 300, ivon-opt": lambda: steps.ivon_step(frames(300)),
    "lstm 300, blitz": lambda: steps.blitz_step(frames(300)),
    "lstm batch 4": lambda: vinn_step(unequal(4)),
    "lstm batch 4, ivon-opt": lambda: steps.ivon_step(unequal(4)),
    "lstm batch 16": lambda: vinn_step(unequal(16)),
    "lstm batch 16, ivon-opt": lambda: steps.ivon_step(unequal(16)),
    "deep 300": lambda: vinn_step(frames(300), "lstm", DEEP),
    "deep 300, ivon-opt": lambda: steps.ivon_step(frames(300), 250, 3),
    "deep batch 4": lambda: vinn_step(unequal(4), "lstm", DEEP),
    "deep batch 4, ivon-opt": lambda: steps.ivon_step(unequal(4), 250, 3),
    **{
        f"lstm batch 4, {name}": partial(vinn_step, unequal(4), "lstm", own)
        for name, own in METHODS.items()
    },
    **{
        f"mdlstm 384, {name}": partial(vinn_step, spectrogram(384), "mdlstm", own)
        for name, own in METHODS.items()
    },
}
_built: dict[str, Step] = {}


def turn(name: str) -> float:
    """Seconds for one step."""
    is_new = name not in _built
    step = _built[name] = _built.get(name) or CASES[name]()
    if is_new or "epoch" not in name:
        step()  # warms the caches, and at first compiles
    count, started = 0, time.perf_counter()
    while not count or time.perf_counter() - started < TURN_SECONDS:
        step()
        count += 1
    return (time.perf_counter() - started) / count


def _status_megabytes(field: str) -> float:
    match = re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())
    assert match
    return int(match[1]) / 1024


def memory(name: str) -> dict[str, float]:
    """In a fresh process. Working memory is the peak over what the loaded code holds."""
    CASES[name]()()
    gc.collect()
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _status_megabytes("VmRSS")
    step = CASES[name]()
    for _ in range(3):
        step()
    peak = _status_megabytes("VmHWM")
    return {"peak_mb": peak, "working_mb": peak - before}


if __name__ == "__main__":
    for line in sys.stdin:
        kind, name = json.loads(line)
        with computing(1 + name.endswith("two threads")), threadpool_limits(1, "blas"):
            print(json.dumps(turn(name) if kind == "turn" else memory(name)), flush=True)
