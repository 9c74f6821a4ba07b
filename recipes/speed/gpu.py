"""Time training steps and the encoder on a GPU, beside cuDNN's plain LSTM and one core.

Usage: python -m recipes.speed.gpu [WHISPER_DIR] >results/speed/gpu.json
"""

import json
import statistics
import sys
import time
from functools import partial
from typing import Any

import numpy as np
import torch

from recipes.speed import cases, steps
from recipes.speed.steps import Step, make_batch, vinn_step
from vinn_cli.config import ONE_CORE
from vinn_cli.experiments.results import processor_name
from vinn_cli.recognition.runtime import computing
from vinn_cli.resolving.overrides import resolve
from vinn_cli.speech.features import compute_features

ROUNDS, TURN_SECONDS = 7, 0.2
ON_CARD = {"trainer.device": "cuda"}


def both(batch: steps.Batch, model: str, changes: dict[str, Any]) -> dict[str, Step]:
    return {
        "gpu": vinn_step(batch, model, changes | ON_CARD),
        "one core": vinn_step(batch, model, changes),
    }


def contests(whisper: str) -> dict[str, dict[str, Step]]:
    features = resolve({"features": "whisper", "features.model": whisper}).features
    plain = steps.plain_step(cases.sorted_batch(), cases.CELLS, cases.LAYERS, False, "cuda")
    shallow = cases.DEEP | {"model.layers": 1}
    found = {
        "deep step": both(cases.deep_batch(), "lstm", cases.DEEP) | {"nn.LSTM on the gpu": plain},
        "step of one layer": both(cases.deep_batch(), "lstm", shallow),
        "quick step": both(
            make_batch([54] * 4, cases.WIDTH, 3),
            "lstm",
            shallow | {"model.size": 64, "trainer.batch_size": 4},
        ),
        "paper step": both(cases.spectrogram(384), "mdlstm", {}),
    }
    machines = {"gpu": ONE_CORE.model_copy(update={"device": "cuda"}), "one core": ONE_CORE}
    for seconds in (3, 30):
        samples = np.random.default_rng(0).standard_normal(16000 * seconds, np.float32)
        found[f"encoder, {seconds} s"] = {
            name: partial(compute_features, samples, 16000, features, machine)
            for name, machine in machines.items()
        }
    return found


def milliseconds(step: Step) -> float:
    step()
    torch.cuda.synchronize()
    count, started = 0, time.perf_counter()
    while not count or time.perf_counter() - started < TURN_SECONDS:
        step()
        count += 1
    torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - started) / count


@computing(threads=1)
def main(whisper: str = "openai/whisper-base") -> None:
    figures = {}
    for title, contenders in contests(whisper).items():
        turns = [[milliseconds(step) for step in contenders.values()] for _ in range(ROUNDS)]
        medians = (round(statistics.median(times), 2) for times in zip(*turns, strict=True))
        figures[title] = dict(zip(contenders, medians, strict=True))
    about = {"gpu": torch.cuda.get_device_name(), "processor": processor_name()}
    print(json.dumps(about | {"torch": torch.__version__, "milliseconds": figures}, indent=1))


if __name__ == "__main__":
    main(*sys.argv[1:])
