"""Time training steps and epochs beside a release's and the peers', and measure memory (Linux)."""

import argparse
import json
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from recipes.speed import cases
from recipes.speed.trees import RELEASE, WORKING_TREE, environment, unpacked
from vinn_cli.experiments.results import processor_name

MDLSTM_FLOP, PRODUCT_FLOP = 201e6, 2 * 1024**3
IN_BOTH = ("mdlstm 384", "mdlstm epoch", "lstm 300", "lstm batch 4", "lstm epoch")
SIZED = ("mdlstm 384", "mdlstm 3840", "lstm 300", "lstm 3000")


@contextmanager
def serving(tree: Path) -> Iterator[Callable[[str, str], Any]]:
    command, pipe = [sys.executable, cases.__file__], subprocess.PIPE
    with subprocess.Popen(
        command, env=environment(tree), stdin=pipe, stdout=pipe, text=True
    ) as own:

        def ask(kind: str, name: str) -> Any:
            assert own.stdin and own.stdout
            print(json.dumps([kind, name]), file=own.stdin, flush=True)
            return json.loads(own.stdout.readline())

        yield ask


def time_in_turns(release: Path, names: list[str], rounds: int) -> dict[str, list[float]]:
    """Each round gives every case a short turn, so a slow spell of the machine slows them all."""
    seconds: dict[str, list[float]] = {}
    with serving(WORKING_TREE) as ours, serving(release) as theirs:
        for _ in range(rounds):
            for name in names:
                if name in IN_BOTH:
                    seconds.setdefault(f"{name}, release", []).append(theirs("turn", name))
                seconds.setdefault(name, []).append(ours("turn", name))
    return seconds


def ratios(seconds: dict[str, list[float]]) -> dict[str, np.ndarray]:
    """Each is taken within rounds. A case named "A, B" is set against A."""
    taken = {name: np.array(values) for name, values in seconds.items()}
    pairs = [(name, name.partition(", ")[0]) for name in taken if ", " in name]
    pairs += [("mdlstm 3840", "mdlstm 384"), ("lstm 3000", "lstm 300")]
    found = {f"{a} / {b}": taken[a] / taken[b] for a, b in pairs if {a, b} <= taken.keys()}
    if {"product, torch", "product, numpy", "mdlstm 384"} <= taken.keys():
        product = min(taken["product, torch"], taken["product, numpy"], key=np.median)
        share = MDLSTM_FLOP / taken["mdlstm 384"] / (PRODUCT_FLOP / product)
        found["mdlstm rate / matrix product rate"] = share
    return found


def quartiles(values: np.ndarray) -> dict[str, float]:
    return dict(zip(("low", "median", "high"), np.percentile(values, [25, 50, 75]), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--release", default=RELEASE, metavar="COMMIT")
    parser.add_argument(
        "--cases", nargs="+", choices=cases.CASES, default=list(cases.CASES), metavar="NAME"
    )
    parser.add_argument("--output", type=Path, help="also write the figures to this JSON file")
    arguments = parser.parse_args()
    release = unpacked(arguments.release)
    seconds = time_in_turns(release, arguments.cases, arguments.rounds)
    summaries = {name: quartiles(values) for name, values in ratios(seconds).items()}
    figures = {name: {"ms": 1000 * statistics.median(values)} for name, values in seconds.items()}
    for name in (
        SIZED if Path("/proc/self/clear_refs").exists() and set(SIZED) <= set(seconds) else ()
    ):
        for tree, label in ((WORKING_TREE, name), (release, f"{name}, release")):
            with serving(tree) as ask:
                figures.setdefault(label, {}).update(ask("memory", name))
    for name, own in (figures | summaries).items():
        print(f"{name:52}", *(f"{key} {value:8.3f} " for key, value in own.items()))
    if arguments.output:
        packages = ("torch", "numpy", "llvmlite", "numba", "ivon-opt", "blitz-bayesian-pytorch")
        report = {
            "processor": processor_name(),
            "release": arguments.release,
            "versions": {package: version(package) for package in packages},
            "cases": figures,
            "ratios": summaries,
        }
        arguments.output.write_text(json.dumps(report, indent=1) + "\n")


if __name__ == "__main__":
    main()
