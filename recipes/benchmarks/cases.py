"""The cases that bench.py times."""

import ctypes
import gc
import re
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from recipes.benchmarks import peak, steps
from recipes.benchmarks.steps import Batch, Step, vinn_step
from vinn_cli.backends.cpu.jit import compiler
from vinn_cli.model.runtime import computing

TURN_SECONDS = 0.1
# A network of the size of `protocol=modern`'s.
CELLS, LAYERS, WIDTH = 128, 3, 120
DEEP = {
    "model.size": CELLS,
    "model.layers": LAYERS,
    "features": "fbank",
    "features.bins": 40,
    "trainer.batch_size": 8,
    "trainer.precision": "bfloat16",  # where the processor has it
}
LENGTHS = (77, 91, 101, 113, 123, 135, 149, 163)  # about those of a batch of `minilibri`
TWO, FLOAT32 = {"trainer.threads": 2}, {"trainer.precision": "float32"}
METHODS: dict[str, dict[str, Any]] = {
    "maximum likelihood": {"row": "maximum_likelihood"},
    "spike and slab": {"posterior": "spike_slab", "prior": "spike_slab"},
    "dropout": {"posterior": "dropout"},
    "IVON": {"posterior": "ivon"},
}


def deep_batch(scale: int = 1) -> Batch:
    return steps.make_batch([scale * length for length in LENGTHS], WIDTH, frames_a_label=3)


def sorted_batch() -> Batch:
    """Return a batch of as many frames with no padding, as if the corpus were sorted by length."""
    return steps.make_batch([sum(LENGTHS) // len(LENGTHS)] * len(LENGTHS), WIDTH, frames_a_label=3)


def spectrogram(length: int) -> Batch:
    return steps.make_batch([length], 128, frames_a_label=10)


def epoch(model: str, changes: dict[str, Any]) -> Step:
    return partial(next, steps.real_training(model, changes).epochs())


def deep_epoch(changes: dict[str, Any]) -> Step:
    return epoch("lstm", DEEP | {"augment": "speech"} | changes)


CASES: dict[str, Callable[[], Step]] = {
    "deep epoch": lambda: deep_epoch({}),
    "deep epoch, two threads": lambda: deep_epoch(TWO),
    "deep epoch, float32": lambda: deep_epoch(FLOAT32),
    "deep step": lambda: vinn_step(deep_batch(), "lstm", DEEP),
    "deep step, two threads": lambda: vinn_step(deep_batch(), "lstm", DEEP | TWO),
    "deep step, float32": lambda: vinn_step(deep_batch(), "lstm", DEEP | FLOAT32),
    "deep step, nn.LSTM": lambda: steps.plain_step(sorted_batch(), CELLS, LAYERS, False),
    "deep step, nn.LSTM in bfloat16": lambda: steps.plain_step(sorted_batch(), CELLS, LAYERS, True),
    "deep step, ivon-opt": lambda: steps.ivon_step(sorted_batch(), CELLS, LAYERS),
    "deep step, ten times the frames": lambda: vinn_step(deep_batch(10), "lstm", DEEP),
    **{
        f"deep step, {name}": partial(vinn_step, deep_batch(), "lstm", DEEP | method)
        for name, method in METHODS.items()
    },
    "peak": peak.step,
    "paper epoch": lambda: epoch("mdlstm", {}),
    "paper step": lambda: vinn_step(spectrogram(384), "mdlstm"),
    "paper step, two threads": lambda: vinn_step(spectrogram(384), "mdlstm", TWO),
    "paper step, ten times the frames": lambda: vinn_step(spectrogram(3840), "mdlstm"),
    "paper step, plain": lambda: vinn_step(
        spectrogram(384), "mdlstm", {"trainer.kernels": "plain"}
    ),
    "quick epoch": lambda: epoch("lstm", {"features": "fbank"}),
    "quick epoch, plain": lambda: epoch("lstm", {"features": "fbank", "trainer.kernels": "plain"}),
}
_built: dict[str, Step] = {}


def timed_here() -> list[str]:
    """Return the cases that are meaningful on this processor.

    Without bfloat16 instructions, torch would emulate them, and we would time float32 twice.
    """
    left_out = []
    if not compiler.has_fast_bfloat16():
        left_out += ["deep epoch, float32", "deep step, float32"]
    if "+avx512bf16" not in compiler.target().features.split(","):
        left_out += ["deep step, nn.LSTM in bfloat16"]
    return [name for name in CASES if name not in left_out]


def turn(name: str) -> float:
    """Return the seconds that one step takes."""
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


@computing(threads=1)
def memory(name: str) -> dict[str, float]:
    """Measure a case's memory. Call this in a fresh process.

    Working memory is how far the peak exceeds what the loaded code holds.
    """
    CASES[name]()()
    gc.collect()
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _status_megabytes("VmRSS")
    step = CASES[name]()
    for _ in range(3):
        step()
    most = _status_megabytes("VmHWM")
    return {"peak_mb": most, "working_mb": most - before}
