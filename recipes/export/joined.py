"""The error on utterances apart, and joined into one long recording, and at other levels.

Usage: python -m recipes.export.joined RUN SPLIT [data.root=DIR]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

import vinn_cli
from vinn_cli.resolving.overrides import amend
from vinn_cli.runs.exported import open_stored
from vinn_cli.speech.audio import read_audio
from vinn_cli.speech.prepared import prepare
from vinn_cli.speech.scoring import error_rate, score
from vinn_cli.spreadsheet import table_text


def main(run: str, split: str, *words: str) -> None:
    settings, model = amend(open_stored(Path(run)).read_settings(), words), vinn_cli.load(run)
    utterances = [
        utterance for utterance, _ in prepare(settings.data, settings.features).splits[split]
    ]
    sounds = {utterance: read_audio(utterance.source) for utterance in utterances}
    errors = {}
    for name, decibels in {"apart": 0, "20 dB softer": -20, "6 dB louder": 6}.items():
        scores = []
        for utterance, sound in sounds.items():
            # As a 16-bit recording at that level would be: rounded, and clipped.
            samples = (
                (sound.samples * 10 ** (decibels / 20) * 2**15).round().clip(-(2**15), 2**15 - 1)
            )
            scores.append(
                score("", utterance.phones, model.transcribe(samples.astype(np.int16), sound.rate))
            )
        errors[name] = error_rate(scores)
    orders = {
        "joined in order": sorted(utterances, key=lambda u: u.id),
        "joined at random": utterances,
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, order in orders.items():
            path, samples = Path(folder) / "joined.wav", [sounds[u].samples for u in order]
            soundfile.write(path, np.concatenate(samples), sounds[order[0]].rate)
            said = [phone for utterance in order for phone in utterance.phones]
            errors[name] = error_rate([score("", said, model.transcribe(path))])
    print(table_text([{"case": k, "error": round(v, 2)} for k, v in errors.items()], ","), end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
