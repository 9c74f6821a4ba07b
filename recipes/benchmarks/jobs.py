"""Time whole commands, each beside its baseline, with every cache warm.

Usage: python -m recipes.benchmarks.jobs [--rounds N] [--output FILE]
"""

import argparse
import compileall
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import torch

import vinn_cli
from vinn_cli.audio.reading import read_audio
from vinn_cli.audio.resampling import resampled
from vinn_cli.compose.overrides import resolve
from vinn_cli.data.corpora.registry import read_corpus
from vinn_cli.experiments.results import processor_name

RATE = 16000
VINN = [sys.executable, "-m", "vinn_cli"]
TEMPOS = (0.85, 0.95, 1.05, 1.15)  # the prompts at each of these make an hour of distinct speech
# Its fastest window, of those from 5 to 20 seconds.
WAV2VEC2 = """
import sys, soundfile, torch
from transformers import Wav2Vec2ForCTC
torch.set_num_threads(1)
model = Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h").eval()
with torch.inference_mode():
    for window in torch.tensor(soundfile.read(sys.argv[1], dtype="float32")[0]).split(5 * 16000):
        print(model(window[None]).logits.argmax(-1))
"""


class Contest(NamedTuple):
    ours: list[str]
    other: list[str]
    warming: list[list[str]]
    rounds: int = 1  # for each that is asked


def write_speech(folder: Path) -> None:
    """Write a short clip, a ten-minute recording and a corpus, all from the bundled prompts."""
    sounds = [read_audio(one.source) for one in read_corpus(resolve({}).data).utterances]

    def at(tempo: float) -> list[np.ndarray]:
        signals = (torch.from_numpy(sound.samples)[None] for sound in sounds)
        return [resampled(one, round(sounds[0].rate * tempo), RATE)[0].numpy() for one in signals]

    whole = np.concatenate(at(1))
    soundfile.write(folder / "short.wav", whole[: 5 * RATE], RATE)
    soundfile.write(folder / "long.wav", whole[: 600 * RATE], RATE)
    rows = ["path\tphones\tspeaker"]
    for tempo in TEMPOS:
        for number, samples in enumerate(at(tempo)):
            soundfile.write(folder / f"{tempo}-{number}.wav", samples, RATE)
            rows.append(f"{tempo}-{number}.wav\ta\t{tempo}")
    (folder / "corpus.tsv").write_text("\n".join(rows))


def contests(folder: Path) -> dict[str, Contest]:
    short, long = str(folder / "short.wav"), str(folder / "long.wav")
    english = [*VINN, "transcribe", "english"]
    small, peer = [*VINN, "transcribe", "english-small", short], [sys.executable, "-c", WAV2VEC2]
    prepare = [
        *VINN,
        "prepare",
        "features=whisper",
        "data=manifest",
        f"data.path={folder}/corpus.tsv",
    ]
    return {
        "a short clip, against importing torch": Contest(
            small, [sys.executable, "-c", "import torch"], [small], rounds=7
        ),
        "ten minutes on one thread, against wav2vec2-base": Contest(
            [*english, long, "trainer.threads=1"],
            [*peer, long],
            [[*english, short], [*peer, short]],
        ),
        "the encoder's features on two cores, against one": Contest(
            [*prepare, "trainer.threads=2"], [*prepare, "trainer.threads=1"], [[*english, short]]
        ),
    }


def seconds_of(command: list[str], cache: Path) -> float:
    shutil.rmtree(cache / "features", ignore_errors=True)
    started, environment = time.perf_counter(), os.environ | {"VINN_CACHE_DIR": str(cache)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return time.perf_counter() - started


def figures_of(contest: Contest, rounds: int, cache: Path) -> dict[str, float]:
    for command in contest.warming:
        seconds_of(command, cache)
    pairs = [
        (seconds_of(contest.ours, cache), seconds_of(contest.other, cache))
        for _ in range(rounds * contest.rounds)
    ]
    ours, other = map(statistics.median, zip(*pairs, strict=True))
    ratio = statistics.median(other / ours for ours, other in pairs)
    return {
        "seconds": round(ours, 2),
        "other_seconds": round(other, 2),
        "times_as_fast": round(ratio, 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--output", type=Path, help="also write the figures to this JSON file")
    arguments, figures = parser.parse_args(), {}
    compileall.compile_dir(Path(vinn_cli.__file__).parent, quiet=1)  # as installing does
    with tempfile.TemporaryDirectory() as name:
        write_speech(folder := Path(name))
        os.sync()  # else writing it to disk would be timed too
        for title, contest in contests(folder).items():
            figures[title] = figures_of(contest, arguments.rounds, folder / "cache")
            print(f"{title:52}", *(f"{k} {v:8.2f} " for k, v in figures[title].items()), flush=True)
    if arguments.output:
        report = {"processor": processor_name(), "contests": figures}
        arguments.output.write_text(json.dumps(report, indent=1) + "\n")


if __name__ == "__main__":
    main()
