"""Time whole commands and measure their peak memory (Linux). Needs 6 GB of temporary space."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from vinn_cli.runs.folder import HISTORY, RESULT, TEST

TIMIT_SPLITS = {"train": 3696, "valid": 400, "test": 192}
TIMIT_SECONDS, TIMIT_PHONES = 3.1, 38  # of an average utterance

Measurements = Iterator[tuple[str, dict[str, float]]]


def measure(scratch: Path, *words: str) -> dict[str, float]:
    """Return a command's time and its largest process's peak, with the mapped feature cache."""
    caches = {"VINN_CACHE_DIR": str(scratch / "cache")}
    command, started = [sys.executable, "-m", "vinn_cli", *words], time.perf_counter()
    with (scratch / "log").open("w") as log:
        process = subprocess.Popen(command, env=os.environ | caches, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit((scratch / "log").read_text())
    return {"seconds": round(time.perf_counter() - started, 2), "peak_mb": usage.ru_maxrss // 1024}


def training(scratch: Path) -> Measurements:
    """Time training as in a first `make table`, when nothing is compiled or cached yet."""
    sweep = ["-m", "row=glob(*)", "hydra/launcher=joblib", f"runs_dir={scratch / 'table'}"]
    yield "ten rows", measure(scratch, "train", *sweep)
    yield "train", measure(scratch, "train", f"runs_dir={scratch / 'one'}")


def reporting(scratch: Path) -> Measurements:
    """Time a report of the ten rows just trained, each copied under a hundred seeds."""
    for run in (scratch / "table").iterdir():
        result = json.loads((run / RESULT).read_text())
        for seed in range(100):
            copy = scratch / "thousand" / f"{run.name}-{seed}"
            copy.mkdir(parents=True)
            (copy / RESULT).write_text(json.dumps(result | {"seed": seed, "id": copy.name}))
            for name in (HISTORY, TEST):
                shutil.copy(run / name, copy)
    turns = [measure(scratch, "report", str(scratch / "thousand")) for _ in range(5)]
    yield "report, 1,000 runs", sorted(turns, key=lambda own: own["seconds"])[2]


def write_noise_corpus(folder: Path, scale: int) -> Path:
    random, rows = np.random.default_rng(scale), ["path\tphones\tsplit"]
    folder.mkdir()
    for split, count in TIMIT_SPLITS.items():
        for index in range(scale * count):
            samples = random.integers(-3000, 3000, int(16000 * TIMIT_SECONDS), np.int16)
            soundfile.write(folder / f"{split}{index}.wav", samples, 16000)
            phones = " ".join(map(str, random.integers(39, size=TIMIT_PHONES)))
            rows.append(f"{split}{index}.wav\t{phones}\t{split}")
    (folder / "manifest.tsv").write_text("\n".join(rows))
    return folder / "manifest.tsv"


def preparing(scratch: Path) -> Measurements:
    for scale in (1, 10):
        manifest = write_noise_corpus(scratch / f"noise{scale}", scale)
        os.sync()  # else writing the corpus to disk would be timed too
        data = ["data=manifest", f"data.path={manifest}"]
        for name in ("first", "later"):
            yield f"prepare, TIMIT's size x {scale}, {name}", measure(scratch, "prepare", *data)
        one_epoch = ["train", *data, "trainer.max_epochs=1", f"runs_dir={scratch / 'noise'}"]
        yield f"one epoch, TIMIT's size x {scale}", measure(scratch, *one_epoch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, help="also write the figures to this JSON file")
    output, figures = parser.parse_args().output, {}
    with tempfile.TemporaryDirectory() as scratch:
        for stage in (training, reporting, preparing):
            for name, values in stage(Path(scratch)):
                print(f"{name:36} {values['seconds']:7.2f} s {values['peak_mb']:6} MB", flush=True)
                figures[name] = values
    if output:
        output.write_text(json.dumps(figures, indent=1) + "\n")


if __name__ == "__main__":
    main()
