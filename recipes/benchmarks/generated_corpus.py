"""A synthetic corpus of noise and random phones, which takes as long to train on as minilibri."""

import csv
from pathlib import Path

import numpy as np
import soundfile

from vinn_cli.data.corpora.minilibri import TABLES
from vinn_cli.phones.cmudict import PHONES

_RATE, _PHONES_A_SECOND = 16000, 12
_HELD_OUT = {"valid": 184, "test": 192}  # the paper's sizes


def write_corpus(folder: Path, one_in: int = 1) -> tuple[Path, float]:
    """Write one utterance in so many. Return the manifest, and the seconds of training speech."""
    with (TABLES / "pieces.tsv").open() as file:
        pieces = [row for row in csv.DictReader(file, delimiter="\t") if row["split"] == "train"]
    lengths = [float(piece["end"]) - float(piece["start"]) for piece in pieces]
    # The paper takes its validation set out of the training set.
    valid, test = _HELD_OUT["valid"], _HELD_OUT["test"]
    splits = {"train": lengths[valid:], "valid": lengths[:valid], "test": lengths[:test]}
    random, lines = np.random.default_rng(0), ["path\tphones\tspeaker\tsplit"]
    folder.mkdir(parents=True)
    for split, of_split in splits.items():
        for seconds in of_split[::one_in]:
            name = f"{len(lines)}.wav"
            samples = random.integers(-3000, 3000, round(seconds * _RATE), np.int16)
            soundfile.write(folder / name, samples, _RATE)
            phones = random.choice(sorted(PHONES), max(1, round(seconds * _PHONES_A_SECOND)))
            lines.append(f"{name}\t{' '.join(phones)}\t{split}\t{split}")
    (manifest := folder / "generated.tsv").write_text("\n".join(lines) + "\n")
    return manifest, sum(splits["train"][::one_in])
