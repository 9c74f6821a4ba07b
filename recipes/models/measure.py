"""Measure one model, for docs/recogniser/models.md. Nothing is tuned on these figures.

Usage: python -m recipes.models.measure MODEL TIMIT_SAMPLE_DIR NOISE_DIR ROOMS_DIR [data.root=DIR]
"""

import logging
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import soundfile

import vinn_cli
from recipes.models import clips
from recipes.models.clips import Clip, error_on
from vinn_cli.api import Trained
from vinn_cli.audio.reading import read_audio
from vinn_cli.audio.source import Source
from vinn_cli.compose.words import expand
from vinn_cli.utils.spreadsheet import table_text

Figures = Iterator[tuple[str, float]]

_SINGLE_WORDS = r"audio/(digits-(\d+|day-\d|mon-\d+|h-\d+)|letters-[a-z]|phonetic-[a-z]_p)\.opus"


def on_minilibri(model: Trained, test: Sequence[Clip]) -> Figures:
    shuffled = [test[index] for index in np.random.default_rng(0).permutation(len(test))]
    yield "minilibri, whole", error_on(model, test, whole=True)
    for name, changed in {
        "minilibri": test,
        "minilibri, in silence": clips.in_silence(test),
        "minilibri, in faint noise": clips.in_faint_noise(test),
        "minilibri, joined in order": clips.joined(test),
        "minilibri, joined at random": clips.joined(shuffled),
    }.items():
        yield name, error_on(model, changed)


def on_the_timit_sample(
    model: Trained, sample: Sequence[Clip], noises: Sequence[Clip], rooms: Sequence[Clip]
) -> Figures:
    yield "sample, whole", error_on(model, sample, whole=True, mergers=clips.TIMIT_MERGERS)
    for name, changed in {
        "sample": sample,
        "sample, in silence": clips.in_silence(sample),
        "sample, in faint noise": clips.in_faint_noise(sample),
        "sample, 20 dB softer": clips.at_level(sample, -20),
        "sample, noise at 10 dB": clips.under_noise(sample, [n.samples for n in noises], 10),
        "sample, in rooms": clips.in_rooms(sample, [room.samples for room in rooms]),
    }.items():
        yield name, error_on(model, changed, mergers=clips.TIMIT_MERGERS)


def on_single_words(model: Trained) -> Figures:
    prompts = clips.utterances_of({"data": "prompts"})
    words = clips.clips_of(one for one in prompts if re.fullmatch(_SINGLE_WORDS, one.id))
    yield "single words, count", len(words)
    yield "single words, whole", error_on(model, words, whole=True)
    yield "single words", error_on(model, words)


def on_noise(model: Trained, noises: dict[str, Clip]) -> Figures:
    for name, noise in noises.items():
        yield f"phones a minute, {name}, whole", clips.phones_a_minute(model, noise, whole=True)
        yield f"phones a minute, {name}", clips.phones_a_minute(model, noise)


def peak_memory(model: str, speech: Clip) -> Figures:
    """Yield the peak memory of `vinn transcribe` on one thread, on Linux."""
    for minutes in (1, 60):
        with tempfile.TemporaryDirectory() as folder:
            audio = Path(folder) / "speech.wav"
            soundfile.write(
                audio, np.resize(speech.samples, 60 * minutes * speech.rate), speech.rate
            )
            megabytes = clips.peak_megabytes("transcribe", model, str(audio), "trainer.threads=1")
        yield f"megabytes, {minutes} min", megabytes


def recordings_in(folder: str) -> dict[str, Clip]:
    paths = sorted(Path(folder).glob("*.flac"))
    return {path.stem: Clip(*read_audio(Source(path))[:2], phones=()) for path in paths}


def main(name: str, timit: str, noise: str, rooms: str, *words: str) -> None:
    logging.disable(logging.WARNING)  # narrow-band audio and pure noise would give warnings
    model, noises = vinn_cli.load(name), recordings_in(noise)
    minilibri = clips.utterances_of(expand(["data=minilibri", *words])[0])
    test = clips.clips_of(one for one in minilibri if one.split == "test")
    sample, responses = clips.timit_sample(Path(timit)), list(recordings_in(rooms).values())
    figures = [
        *on_the_timit_sample(model, sample, list(noises.values()), responses),
        *on_single_words(model),
        *on_noise(model, noises),
        *on_minilibri(model, test),
        *peak_memory(name, clips.joined(test)[0]),
    ]
    print(table_text([{"case": k, "figure": round(v, 2)} for k, v in figures], ","), end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
