"""Time a GPU beside one core of its machine, and beside cuDNN's standard LSTM.

Usage: python -m recipes.benchmarks.gpu >results/speed/gpu.json
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import pandas as pd
import torch
import triton

from recipes.benchmarks import cases, steps
from recipes.benchmarks.generated_corpus import write_corpus
from recipes.benchmarks.steps import Step
from vinn_cli.backends.base import Batch, Batches, TrainingSet
from vinn_cli.backends.cuda import ctc
from vinn_cli.backends.cuda.padded import PaddedBatch, described, padded
from vinn_cli.backends.reference.update import Update
from vinn_cli.experiments.results import processor_name
from vinn_cli.model.runtime import computing
from vinn_cli.utils.devices import gpu_or_cpu, uploaded

VINN = [sys.executable, "-m", "vinn_cli"]
ALL_ROWS, ONE_ROW = "glob(*)", "adaptive_weight_noise"
SAMPLED_ONE_IN, TIMED_EPOCHS = 40, 2
MOST_SECONDS = 480  # for a sweep to start and be timed
ROUNDS, STEPS_IN_A_ROUND = 7, 48

_captured: list[Step] = []  # a graph keeps no tensor alive, and the step that it holds does


def paper_words(manifest: Path) -> list[str]:
    return ["protocol=paper", "data=manifest", f"data.path={manifest}", "decoding.method=best_path"]


def core_seconds(sample: Path, runs: Path) -> dict[str, float]:
    """Time each row's second epoch. Only the steps count, which favours the core."""
    words = [f"row={ALL_ROWS}", "trainer.max_epochs=2", "trainer.device=cpu", f"runs_dir={runs}"]
    subprocess.run([*VINN, "train", "-m", *paper_words(sample), *words], check=True, stdout=2)
    return {
        json.loads((run / "result.json").read_bytes())["row"]: float(
            pd.read_csv(run / "history.csv")["train_seconds"].iloc[-1]
        )
        for run in runs.iterdir()
    }


def gpu_seconds(manifest: Path, runs: Path, words: list[str], count: int) -> float:
    """Return the time for all `count` runs to do an epoch, with validation and a checkpoint."""
    command = [*VINN, "train", *words, *paper_words(manifest), f"runs_dir={runs}"]
    with subprocess.Popen([*command, "trainer.device=cuda:0"], stdout=2) as training:
        deadline = time.monotonic() + MOST_SECONDS

        def wait_for_epochs(are_enough: Callable[[dict[Path, int]], bool]) -> dict[Path, int]:
            while True:
                if training.poll() is not None:
                    raise SystemExit("the training ended before it had been timed")
                if time.monotonic() > deadline:
                    raise SystemExit(f"{count} runs did not all train at once; is memory short?")
                files = runs.glob("*/history.csv")
                epochs = {file: file.read_bytes().count(b"\n") - 1 for file in files}
                if len(epochs) == count and are_enough(epochs):
                    return epochs
                time.sleep(0.02)

        try:
            # Each run is timed between two ends of its own epochs, once all have begun.
            begun = wait_for_epochs(lambda epochs: min(epochs.values()) >= 1)
            ends: dict[Path, dict[int, float]] = {file: {} for file in begun}

            def have_been_timed(epochs: dict[Path, int]) -> bool:
                for file, epoch in epochs.items():
                    if epoch > begun[file]:
                        ends[file].setdefault(epoch, time.perf_counter())
                return all(len(times) > TIMED_EPOCHS for times in ends.values())

            wait_for_epochs(have_been_timed)
        finally:
            training.terminate()
    rates = [(max(t) - min(t)) / (t[max(t)] - t[min(t)]) for t in ends.values()]
    return count / sum(rates)


def papers_table(folder: Path) -> dict[str, dict[str, float]]:
    """Return the seconds that an epoch takes, on the GPU and on one core."""
    whole, whole_speech = write_corpus(folder / "whole")
    sample, sampled_speech = write_corpus(folder / "sample", SAMPLED_ONE_IN)
    subprocess.run([*VINN, "prepare", *paper_words(whole)], check=True, stdout=2)
    scale = whole_speech / sampled_speech
    core = {row: scale * seconds for row, seconds in core_seconds(sample, folder / "cpu").items()}
    thirty = gpu_seconds(whole, folder / "thirty", ["-m", f"row={ALL_ROWS}", "seed=0,1,2"], 30)
    one = gpu_seconds(whole, folder / "one", [f"row={ONE_ROW}"], 1)
    return {
        "an epoch of thirty runs, seconds": {"gpu": thirty, "one core": 3 * sum(core.values())},
        "an epoch of one run, seconds": {"gpu": one, "one core": core[ONE_ROW]},
    }


def repeated(step: Step) -> Step:
    return lambda: [step() for _ in range(STEPS_IN_A_ROUND)]


def our_round(update: Update, batch: Batch) -> Step:
    frames, most_labels = [len(one) for one in batch.features], max(map(len, batch.labels))
    batches = Batches(
        title="",
        members=[range(len(frames))] * STEPS_IN_A_ROUND,
        build=lambda members: Batch(*([column[n] for n in members] for column in batch)),
        training_set=TrainingSet(frames, most_labels, content=id(batch)),
    )
    return lambda: update.epoch(batches, keeps_paths=False)


def stock_step_in_a_graph(batch: Batch, device: torch.device) -> Step:
    """Capture an nn.LSTM's step in a CUDA graph. It uses our CTC, as torch's cannot be captured."""
    frames, most_labels = [len(one) for one in batch.features], max(map(len, batch.labels))
    features, *lengths_and_labels = PaddedBatch.of(
        uploaded(padded(batch.features, max(frames)), device),
        uploaded(described(frames, batch.labels, most_labels), device),
    )
    lstm = torch.nn.LSTM(cases.WIDTH, cases.CELLS, cases.LAYERS, bidirectional=True).to(device)
    output = torch.nn.Linear(2 * cases.CELLS, steps.CLASSES).to(device)
    parameters = [*lstm.parameters(), *output.parameters()]
    optimizer = torch.optim.Adam(parameters, steps.RATE, fused=True, capturable=True)

    def step() -> None:
        optimizer.zero_grad()
        logits = output(lstm(features.transpose(0, 1))[0].transpose(0, 1))
        logits.backward(ctc.losses_and_gradient(logits.detach(), *lengths_and_labels)[1])
        optimizer.step()

    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(device, priority=-1)
    torch.cuda.synchronize(device)
    with torch.cuda.stream(stream):
        step()
    with torch.cuda.graph(graph, stream=stream):
        step()
    _captured.append(step)
    return graph.replay


@computing(threads=1)
def deep_step() -> dict[str, float]:
    """Return each contender's milliseconds for a step, on one batch of unequal lengths."""
    batch, device = cases.deep_batch(), gpu_or_cpu("cuda")
    plain = steps.plain_step(batch, cases.CELLS, cases.LAYERS, False, str(device))
    peers = {"nn.LSTM": plain, "nn.LSTM in a graph": stock_step_in_a_graph(batch, device)}
    on_gpu = cases.DEEP | {"trainer.device": "cuda"}
    with closing(steps.vinn_update(batch, "lstm", on_gpu)) as update:
        rounds = {"gpu": our_round(update, batch)}
        rounds |= {name: repeated(step) for name, step in peers.items()}
        times: dict[str, list[float]] = {name: [] for name in rounds}
        for _ in range(1 + ROUNDS):
            for name, one_round in rounds.items():
                # Our back end asks for deterministic algorithms, which the peers need not pay for.
                torch.set_deterministic_debug_mode("warn" if name == "gpu" else "default")
                started = time.perf_counter()
                one_round()
                torch.cuda.synchronize(device)
                times[name].append(1000 * (time.perf_counter() - started) / STEPS_IN_A_ROUND)
    return {name: statistics.median(each[1:]) for name, each in times.items()}


def with_ratios(times: dict[str, float]) -> dict[str, float]:
    ratios = {f"times as fast as {name}": t / times["gpu"] for name, t in times.items()}
    del ratios["times as fast as gpu"]
    return {name: round(value, 2) for name, value in (times | ratios).items()}


def main() -> None:
    if not torch.cuda.is_available():
        raise SystemExit("torch finds no GPU")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["VINN_CACHE_DIR"] = str(Path(folder, "cache"))  # the features take 1 GB
        figures = papers_table(Path(folder)) | {"a deep step, milliseconds": deep_step()}
    about = {"gpu": torch.cuda.get_device_name(), "processor": processor_name()}
    about |= {"torch": torch.__version__, "triton": triton.__version__}
    print(json.dumps(about | {title: with_ratios(t) for title, t in figures.items()}, indent=1))


if __name__ == "__main__":
    main()
