"""Time training steps and epochs beside the peers', and measure memory (Linux)."""

import argparse
import json
import multiprocessing
import statistics
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from recipes.benchmarks import cases, peak
from recipes.benchmarks.steps import CLASSES
from vinn_cli.experiments.results import processor_name
from vinn_cli.model.runtime import computing
from vinn_cli.networks.sequence import SequenceNetwork

SIZED = [
    f"{name} step{size}" for name in ("deep", "paper") for size in ("", ", ten times the frames")
]


def time_in_turns(names: list[str], rounds: int) -> dict[str, list[float]]:
    """Time every case briefly in each round, so that a busy machine slows them all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in names}
    for _ in range(rounds):
        for name in names:
            with computing(1 + name.endswith("two threads")), threadpool_limits(1, "blas"):
                seconds[name].append(cases.turn(name))
    return seconds


def ratios(seconds: dict[str, list[float]]) -> dict[str, np.ndarray]:
    """Return ratios of times within each round. A case named "A, B" is compared with A."""
    taken = {name: np.array(values) for name, values in seconds.items()}
    pairs = [(name, name.partition(", ")[0]) for name in taken if ", " in name]
    found = {f"{a} / {b}": taken[a] / taken[b] for a, b in pairs if b in taken}
    if {"peak", "deep step"} <= taken.keys():
        found["peak, GFLOP/s"] = peak.flop() / taken["peak"] / 1e9
        found["deep step, GFLOP/s"] = deep_flop() / taken["deep step"] / 1e9
    return found


def deep_flop() -> int:
    """Return the floating-point operations in one step of the deep network.

    A weight takes part in three products for each frame, but the features need no gradient.
    """
    network = SequenceNetwork("lstm", cases.WIDTH, CLASSES, cases.CELLS, cases.LAYERS, True)
    return 2 * sum(cases.LENGTHS) * (3 * network.layout.size - 8 * cases.CELLS * cases.WIDTH)


def quartiles(values: np.ndarray) -> dict[str, float]:
    return dict(zip(("low", "median", "high"), np.percentile(values, [25, 50, 75]), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    names = cases.timed_here()
    parser.add_argument("--cases", nargs="+", choices=names, default=names, metavar="NAME")
    parser.add_argument("--output", type=Path, help="also write the figures to this JSON file")
    arguments = parser.parse_args()
    seconds = time_in_turns(arguments.cases, arguments.rounds)
    summaries = {name: quartiles(values) for name, values in ratios(seconds).items()}
    figures = {name: {"ms": 1000 * statistics.median(values)} for name, values in seconds.items()}
    for name in SIZED if Path("/proc/self/clear_refs").exists() else ():
        if name in seconds:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                figures[name].update(fresh.submit(cases.memory, name).result())
    for name, values in (figures | summaries).items():
        print(f"{name:52}", *(f"{key} {value:8.3f} " for key, value in values.items()))
    if arguments.output:
        packages = ("torch", "numpy", "llvmlite", "ivon-opt")
        report = {
            "processor": processor_name(),
            "versions": {package: version(package) for package in packages},
            "cases": figures,
            "ratios": summaries,
        }
        arguments.output.write_text(json.dumps(report, indent=1) + "\n")


if __name__ == "__main__":
    main()
