"""Small corpora and runs for the tests."""

import csv
import json
import re
import signal
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import torch

ROOT = Path(__file__).parents[1]
PROMPTS = ROOT / "vinn_cli/assets/prompts/audio"
QUICK_TIER = tuple((ROOT / "tests/quick_tier.txt").read_text().split())  # of `make check`
TONES = {"a": 300, "b": 900, "c": 1800, "d": 3000}
VINN = [sys.executable, "-m", "vinn_cli"]
LAUNCHERS = ["joblib", "submitit_local"] if hasattr(signal, "SIGUSR2") else ["joblib"]


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


def speak(phones, rate=8000, seed=0):
    """A tone of 0.12 seconds for each phone, with gaps and a little noise."""
    time, gap = np.arange(int(0.12 * rate)) / rate, np.zeros(int(0.06 * rate))
    pieces = [gap]
    for phone in phones:
        pieces += [0.3 * np.sin(2 * np.pi * TONES.get(phone, 500) * time), gap]
    tones = np.concatenate(pieces)
    return tones + 0.01 * np.random.default_rng(seed).standard_normal(len(tones))


def write_audio(path, samples, rate=8000, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return path


def write_corpus(folder, sizes=(24, 6, 8)):
    random, rows = np.random.default_rng(0), ["path\tphones\tspeaker\tsplit"]
    for split, size in zip(("train", "valid", "test"), sizes, strict=True):
        for index in range(size):
            phones = random.choice(list(TONES), random.integers(2, 6))
            name = f"audio/{split}{index}.wav"
            write_audio(folder / name, speak(phones, seed=len(rows)))
            rows.append(f"{name}\t{' '.join(phones)}\t{split}{index % 3}\t{split}")
    (folder / "tones.tsv").write_text("\n".join(rows) + "\n")
    return folder / "tones.tsv"


def write_whisper(folder, seed=0, **sizes):
    """A tiny one with random weights, as transformers saves it. Returns its encoder."""
    from transformers import WhisperConfig, WhisperForConditionalGeneration

    config = WhisperConfig(
        **{"d_model": 24, "encoder_layers": 3, "encoder_attention_heads": 2} | sizes,
        **dict.fromkeys(["encoder_ffn_dim", "decoder_ffn_dim", "vocab_size"], 32),
        **dict.fromkeys(["decoder_layers", "decoder_attention_heads"], 1),
        **dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], 0),
        decoder_start_token_id=0,
    )
    torch.manual_seed(seed)
    model = WhisperForConditionalGeneration(config).eval()
    for parameter in model.get_encoder().parameters():  # as built, the biases are all zero
        parameter.data += 0.05 * torch.randn_like(parameter)
    model.get_encoder().embed_positions.weight.data *= 0.02  # else they would drown the audio
    model.save_pretrained(folder)
    return model.get_encoder()


def small_run(manifest, runs_dir):
    """Overrides for a run that takes a fraction of a second."""
    return [
        *(
            "data=manifest",
            f"data.path={manifest}",
            "data.sample_rate=8000",
            f"runs_dir={runs_dir}",
        ),
        *("model.size=8", "trainer.max_epochs=3", "trainer.batch_size=4", "trainer.device=cpu"),
    ]


def only_run(runs_dir):
    (folder,) = (path for path in runs_dir.iterdir() if not path.name.startswith("."))
    return folder


def read_result(folder):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads((folder / "result.json").read_text(), parse_constant=refuse)


def read_history(folder):
    with (folder / "history.csv").open() as file:
        return list(csv.DictReader(file))


def fingerprint(folder):
    """All that a run computed, without its timings."""
    result = read_result(folder) | dict.fromkeys(
        ["seconds", "post_hoc_seconds", "changed", "folder"]
    )
    history = [line | {"train_seconds": None} for line in read_history(folder)]
    files = [(folder / name).read_bytes() for name in ("model.safetensors", "test.tsv")]
    return result, history, files


def without_confidences(table):
    """The bytes of an evaluation's table, with the columns of a run's test.tsv."""
    rows = [line.split(b"\t") for line in table.read_bytes().split(b"\n")]
    place = rows[0].index(b"confidence")
    return b"\n".join(b"\t".join(row[:place] + row[place + 1 :]) for row in rows)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, "the process ended too soon"
        time.sleep(0.005)


def cost(posterior):
    """Of a posterior whose cost has a closed form."""
    return posterior.complexity(posterior.mean)


def slopes(value, posterior):
    parameters = list(posterior.parameters())
    return list(torch.autograd.grad(value, parameters, materialize_grads=True))


def manual_page(name):
    (page,) = (ROOT / "docs").rglob(name)
    return page


def listings(page):
    """The files that a page of the manual shows, by name."""
    text = manual_page(page).read_text(encoding="utf-8")
    return dict(re.findall(r"^`([\w/.]+)`\n\n```\w+\n(.*?)```", text, re.S | re.M))


def save_listings(page, folder):
    for name, text in listings(page).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def encode(path, samples, rate, codec, container=None, video=False, title=None, **options):
    """Through FFmpeg, as a phone or a browser would save it."""
    import av

    with av.open(str(path), "w", container, options=options) as file:
        if video:
            pictures = file.add_stream("mpeg4", rate=10, width=16, height=16)
        stream = file.add_stream(codec, rate=rate, layout="mono")
        if title:
            file.metadata["title"] = stream.metadata["title"] = title
        frame = av.AudioFrame.from_ndarray(np.int16(32767 * samples)[None], "s16", "mono")
        frame.sample_rate, frame.pts = rate, 0
        file.mux([*stream.encode(frame), *stream.encode(None)])
        if video:  # it goes on for longer than the sound
            black = [av.VideoFrame(16, 16, "yuv420p") for _ in range(10 * len(samples) // rate + 9)]
            file.mux([packet for picture in [*black, None] for packet in pictures.encode(picture)])
    return path


def rate_for(method, rate=0.0514):
    """IVON has no default for the tests' small networks."""
    return [f"optimizer.lr={rate}"] if "ivon" in method else []


def kernel_follows_equations(settings, is_pruned):
    from vinn_cli.backends.cpu.update import FusedUpdate
    from vinn_cli.backends.self_check import SelfCheck
    from vinn_cli.model.building import posterior_of

    return SelfCheck(settings, posterior_of).matches_equations(FusedUpdate, is_pruned)


def mean_gradient(model):
    return torch.cat([p.grad.flatten() for name, p in model.named_parameters() if "mean/" in name])
