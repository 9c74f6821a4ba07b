"""Time whole training steps side by side on one thread, and measure their peak memory (Linux)."""

import argparse
import ctypes
import itertools
import json
import math
import multiprocessing
import re
import statistics
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from recipes.speed.steps import (
    INPUTS,
    Step,
    blitz_step,
    ivon_step,
    make_batch,
    matrix_product_step,
    real_training,
    vinn_step,
)
from vinn_cli.experiments.results import processor_name
from vinn_cli.networks.engine import Batch
from vinn_cli.recognition.runtime import computing

MDLSTM_FLOP, PRODUCT_FLOP = 201e6, 2 * 1024**3
TURN_SECONDS = 0.1


def frames(*lengths: int) -> Batch:
    return make_batch(lengths, INPUTS, frames_a_label=8)


def unequal(count: int) -> Batch:
    return frames(*np.linspace(300, 150, count).astype(int))


def spectrogram(length: int) -> Batch:
    return make_batch([length], 128, frames_a_label=10)


CASES: dict[str, Callable[[], Step]] = {
    "product, torch": lambda: matrix_product_step("torch"),
    "product, numpy": lambda: matrix_product_step("numpy"),
    "mdlstm 384": lambda: vinn_step(spectrogram(384), "mdlstm"),
    "mdlstm 3840": lambda: vinn_step(spectrogram(3840), "mdlstm"),
    "lstm 300": lambda: vinn_step(frames(300)),
    "lstm 3000": lambda: vinn_step(frames(3000)),
    "lstm 300, ivon": lambda: ivon_step(frames(300)),
    "lstm 300, blitz": lambda: blitz_step(frames(300)),
    "lstm batch 4": lambda: vinn_step(unequal(4)),
    "lstm batch 4, ivon": lambda: ivon_step(unequal(4)),
    "lstm batch 16": lambda: vinn_step(unequal(16)),
    "lstm batch 16, ivon": lambda: ivon_step(unequal(16)),
}


def time_in_turns(steps: dict[str, Step], rounds: int) -> dict[str, list[float]]:
    """Each round gives every case a short turn, so a slow spell of the machine slows them all."""
    seconds: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(rounds):
        for name, step in steps.items():
            step()  # warms the caches, and in the first round compiles
            count, started = 0, time.perf_counter()
            while not count or time.perf_counter() - started < TURN_SECONDS:
                step()
                count += 1
            seconds[name].append((time.perf_counter() - started) / count)
    return seconds


def epoch_over_prediction(model: str, rounds: int) -> np.ndarray:
    """A real epoch's updates, over what a cost for each update and each frame would predict."""
    training = real_training(model)
    batch_size = training.recogniser.settings.trainer.batch_size
    train = training.dataset.train
    updates = math.ceil(len(train) / batch_size)
    frames_an_update = sum(len(example.recording.features) for example in train) / updates
    batches = (
        [spectrogram(384), spectrogram(3840)]
        if model == "mdlstm"
        else [unequal(batch_size), unequal(4 * batch_size)]
    )
    steps = {str(size): vinn_step(batch, model) for size, batch in enumerate(batches)}
    sizes = [sum(map(len, batch.features)) for batch in batches]
    shares = []
    for line in itertools.islice(training.epochs(), rounds):
        seconds = [statistics.median(turns) for turns in time_in_turns(steps, 3).values()]
        predicted = updates * np.polyval(np.polyfit(sizes, seconds, 1), frames_an_update)
        shares.append(line["train_seconds"] / predicted)
    return np.array(shares)


def _status_megabytes(field: str) -> float:
    match = re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())
    assert match
    return int(match[1]) / 1024


def memory(name: str) -> dict[str, float]:
    """In a fresh process. Working memory is the peak over what is resident with the code loaded."""
    with computing(threads=1):
        CASES[name]()()
        ctypes.CDLL("libc.so.6").malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = _status_megabytes("VmRSS")
        step = CASES[name]()
        for _ in range(3):
            step()
        peak = _status_megabytes("VmHWM")
    return {"peak_mb": peak, "working_mb": peak - before}


def ratios(seconds: dict[str, list[float]]) -> dict[str, np.ndarray]:
    """Each is taken within rounds."""
    taken = {name: np.array(values) for name, values in seconds.items()}
    product = min(taken["product, torch"], taken["product, numpy"], key=np.median)
    mdlstm_rate = MDLSTM_FLOP / taken["mdlstm 384"]
    return {
        "mdlstm rate / matrix product rate": mdlstm_rate / (PRODUCT_FLOP / product),
        "ivon / vinn, one utterance": taken["lstm 300, ivon"] / taken["lstm 300"],
        "blitz / vinn, one utterance": taken["lstm 300, blitz"] / taken["lstm 300"],
        "ivon / vinn, batch 4": taken["lstm batch 4, ivon"] / taken["lstm batch 4"],
        "ivon / vinn, batch 16": taken["lstm batch 16, ivon"] / taken["lstm batch 16"],
        "ten times the frames, mdlstm": taken["mdlstm 3840"] / taken["mdlstm 384"],
        "ten times the frames, lstm": taken["lstm 3000"] / taken["lstm 300"],
    }


def quartiles(values: np.ndarray) -> dict[str, float]:
    return dict(zip(("low", "median", "high"), np.percentile(values, [25, 50, 75]), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--output", type=Path, help="also write the figures to this JSON file")
    arguments = parser.parse_args()
    with computing(threads=1), threadpool_limits(1):
        seconds = time_in_turns({name: build() for name, build in CASES.items()}, arguments.rounds)
        compared = ratios(seconds) | {
            f"real epoch / prediction, {model}": epoch_over_prediction(model, rounds=9)
            for model in ("mdlstm", "lstm")
        }
    summaries = {name: quartiles(values) for name, values in compared.items()}
    cases = {name: {"ms": 1000 * statistics.median(values)} for name, values in seconds.items()}
    if Path("/proc/self/clear_refs").exists():
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            for name in CASES:
                if not name.startswith("product"):
                    cases[name] |= pool.apply(memory, [name])
    for name, figures in (cases | summaries).items():
        print(f"{name:36}", *(f"{key} {value:8.3f} " for key, value in figures.items()))
    if arguments.output:
        packages = ("torch", "numpy", "numba", "ivon-opt", "blitz-bayesian-pytorch")
        report = {
            "processor": processor_name(),
            "versions": {package: version(package) for package in packages},
            "cases": cases,
            "ratios": summaries,
        }
        arguments.output.write_text(json.dumps(report, indent=1) + "\n")


if __name__ == "__main__":
    main()
