"""What scoring many runs under one condition costs, against the work that it cannot do without.

Usage: python -m recipes.shift.cost RUN [key=value...]
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from vinn_cli.audio.degradations import Degradation
from vinn_cli.compose.evaluation_overrides import scoring_words
from vinn_cli.compose.overrides import amend
from vinn_cli.data.prepared import read_without_features
from vinn_cli.evaluation.degraded_features import DegradedFeatures
from vinn_cli.evaluation.held_out import choose_examples
from vinn_cli.evaluation.stored_run import StoredRun
from vinn_cli.runs.folder import RunFolder

RUNS, WORDS = 30, ["condition=noise", "trainer.threads=1"]


def evaluated(runs: Path, words: list[str]) -> tuple[float, float]:
    """The whole command's seconds, and its greatest memory in MB."""
    started, memory = time.perf_counter(), 0
    command = [sys.executable, "-m", "vinn_cli", "evaluate", str(runs), *words, "--save", "cost"]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        memory = max(memory, process.memory_info().rss)
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(process.returncode)
    return time.perf_counter() - started, memory / 1e6


def bare_seconds(folder: RunFolder, words: list[str]) -> float:
    """The features once, and a forward pass and a decoding for each run."""
    condition, _, overrides = scoring_words(words)
    settings = amend(folder.read_settings(), overrides)
    with StoredRun(folder, settings, trusted=False).loaded() as (model, _):
        chosen = choose_examples(folder, settings, read_without_features(settings), None)
        started = time.perf_counter()
        examples = DegradedFeatures(Degradation(condition)).added_to(chosen.examples, settings)
        features, decode = [recording.features for _, recording in examples], model.decoder()
        for _ in range(RUNS):
            list(map(decode, model.logits(features)))
        return time.perf_counter() - started


def main(run: str, *typed: str) -> None:
    words = [*WORDS, *typed]
    with tempfile.TemporaryDirectory() as top:
        for number in range(RUNS + 1):
            shutil.copytree(run, Path(top, "many" if number else "one", str(number)))
        _, memory_of_one = evaluated(Path(top, "one"), words)
        # A core for each, at the same time, so that a slow spell of the machine slows both.
        with ThreadPoolExecutor(1) as beside:
            many = beside.submit(evaluated, Path(top, "many"), words)
            bare = bare_seconds(RunFolder(Path(run)), words)
        seconds, memory = many.result()
    figures = {"seconds": seconds, "bare_seconds": bare, "ratio": seconds / bare}
    print(json.dumps(figures | {"megabytes": memory, "megabytes_of_one": memory_of_one}, indent=1))


if __name__ == "__main__":
    main(*sys.argv[1:])
