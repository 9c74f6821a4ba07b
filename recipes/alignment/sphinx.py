"""Forced alignment of phones with pocketsphinx's English model. The times are model-labelled."""

import functools
import json
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
import pocketsphinx

from vinn_cli.audio.reading import read_audio
from vinn_cli.audio.source import Source
from vinn_cli.data.corpora.librispeech import read_transcripts
from vinn_cli.data.corpora.minilibri import read_minilibri
from vinn_cli.phones import cmudict
from vinn_cli.utils.files import write_output

CACHE = Path("results/runs/alignment")
# It counts time from where a window starts. Two windows' centres meet this much later.
CENTRING_SECONDS = (0.025625 - 0.01) / 2


class Timed(NamedTuple):
    phone: str
    start: float
    end: float


@functools.cache
def _decoder() -> Any:
    return pocketsphinx.Decoder(samprate=16000, lm=None, bestpath=False, loglevel="FATAL")


def add_word(phones: list[str]) -> str:
    """Add a word with only this pronunciation to the dictionary, and return its name."""
    word = "_".join(["own", *phones])
    if _decoder().lookup_word(word) is None:
        _decoder().add_word(word, " ".join(phones).upper(), False)
    return word


def aligned(samples: np.ndarray, words: list[str]) -> list[Timed]:
    """Return the phones' times in 16 kHz audio, without pauses, or none if alignment fails."""
    found = _alignment(samples, words)
    timed = map(_timed, found.phones() if found else [])
    return [one for one in timed if one.phone in cmudict.PHONES]


def aligned_words(samples: np.ndarray, words: list[str]) -> list[tuple[str, float, float]]:
    """Return the words' times, or none if alignment fails."""
    found = _alignment(samples, words)
    timed = map(_timed, found.words() if found else [])
    spelt = [(name.partition("(")[0], start, end) for name, start, end in timed]  # as in and(2)
    return [word for word in spelt if word[0] in words]


def _timed(entry: Any) -> Timed:
    frames = entry.start, entry.start + entry.duration
    return Timed(entry.name.lower(), *(frame / 100 + CENTRING_SECONDS for frame in frames))


def _alignment(samples: np.ndarray, words: list[str]) -> Any:
    decoder, pcm = _decoder(), (samples * 32767).astype(np.int16).tobytes()

    def decode() -> None:
        decoder.start_utt()
        decoder.process_raw(pcm, full_utt=True)
        decoder.end_utt()

    decoder.reinit_feat()  # else the noise estimate carries over from the last recording
    try:
        decoder.set_align_text(" ".join(words))
        decode()
        decoder.set_alignment()
        decode()
    except RuntimeError:
        return None
    return decoder.get_alignment()


def minilibri_times(root: Path | None, split: str) -> dict[Path, list[Timed]]:
    """Return the times for each of a split's recordings whose words are all in the dictionary."""
    paths = sorted({u.path for u in read_minilibri(root, "kaldi").utterances if u.split == split})
    file = CACHE / f"{split}.json"
    if not file.exists():
        times = joblib.Parallel(n_jobs=-1)(map(joblib.delayed(_times_in), paths))
        write_output(file, json.dumps(times))
    pairs = zip(paths, json.loads(file.read_bytes()), strict=True)
    return {path: [Timed(*phone) for phone in phones] for path, phones in pairs if phones}


def _times_in(path: Path) -> list[Timed]:
    words = read_transcripts(next(path.parent.glob("*.trans.txt")))[path]
    if not all(map(cmudict.pronunciations, words)):
        return []
    return aligned(read_audio(Source(path)).samples, [word.lower() for word in words])
