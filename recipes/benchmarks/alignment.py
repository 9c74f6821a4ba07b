"""Measure how the time and the memory of `vinn align` grow with a recording's length.

Usage: python -m recipes.benchmarks.alignment TEST_CLEAN_DIR >results/alignment/length.csv
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import soundfile

from recipes.models.clips import peak_megabytes
from vinn_cli.audio.reading import read_audio
from vinn_cli.data.corpora.test_clean import read_test_clean
from vinn_cli.utils.spreadsheet import table_text

RATE = 16000


def processor_seconds() -> float:
    """Return the time that finished commands have used. Other work disturbs it little."""
    return os.times().children_user + os.times().children_system


def row_of(root: Path, minutes: int) -> dict[str, float]:
    words: list[str] = []
    with tempfile.TemporaryDirectory() as folder:
        with soundfile.SoundFile(audio := Path(folder, "long.wav"), "w", RATE, 1) as file:
            for utterance in read_test_clean(root).utterances:
                if file.frames < 60 * minutes * RATE:
                    file.write(read_audio(utterance.source).samples)
                    words += utterance.words
        audio.with_suffix(".txt").write_text(" ".join(words))
        started, used = time.perf_counter(), processor_seconds()
        megabytes = peak_megabytes("align", "english", str(audio), "trainer.threads=1")
        seconds = time.perf_counter() - started
    return {
        "minutes": minutes,
        "words": len(words),
        "seconds": round(seconds),
        "processor_seconds": round(processor_seconds() - used),
        "megabytes": round(megabytes),
    }


if __name__ == "__main__":
    print(table_text([row_of(Path(sys.argv[1]), minutes) for minutes in (15, 60)], ","), end="")
