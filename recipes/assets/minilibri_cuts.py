"""Rebuild the cut points of data=minilibri from the folder train-clean-5.

Usage: python -m recipes.assets.minilibri_cuts DIR
"""

import argparse
import itertools
import math
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import soundfile

from recipes.assets.word_times import Word, align
from vinn_cli.data.corpora import minilibri
from vinn_cli.data.corpora.librispeech import read_transcripts
from vinn_cli.data.corpus import shuffled
from vinn_cli.utils.spreadsheet import table_text

HELD_OUT = {
    **dict.fromkeys(["19", "1867", "1970", "3664", "5789", "7312"], "test"),
    **dict.fromkeys(["32", "2136", "4640"], "valid"),
}
TRAINING_PIECES = 3696  # as many as TIMIT has, and like them in length
USUAL_PHONES, LEAST_PHONES = 38, 15
# In hundredths of a second.
FULL_PAUSE, MOST_SILENCE = 15, 25
# A cut with no pause costs as much as a piece that is twelve phones too long or short.
NO_PAUSE_COST = 12**2


class Piece(NamedTuple):
    recording: str
    start: float
    end: float
    first_word: int
    words: int
    split: str


def divide(words: list[Word]) -> list[tuple[int, int]]:
    """Return the cheapest division into ranges of words, or none if there are too few phones."""
    phones = [0, *itertools.accumulate(len(word.phones) for word in words)]
    best: list[tuple[float, list[tuple[int, int]]]] = [(0, [])]
    for end in range(1, len(words) + 1):
        pause = words[end].start - words[end - 1].end if end < len(words) else FULL_PAUSE
        cut = NO_PAUSE_COST * max(0, 1 - pause / FULL_PAUSE)
        options = [
            (cost + cut + (phones[end] - phones[start] - USUAL_PHONES) ** 2, [*done, (start, end)])
            for start, (cost, done) in enumerate(best)
            if phones[end] - phones[start] >= LEAST_PHONES and cost < math.inf
        ]
        best.append(min(options, default=(math.inf, [])))
    return best[-1][1]


def pieces_of(audio: Path, words: list[Word]) -> Iterator[Piece]:
    middles = [(left.end + right.start) // 2 for left, right in itertools.pairwise(words)]
    edges = [0, *middles, soundfile.info(audio).frames // 160]
    split, offset = HELD_OUT.get(audio.stem.partition("-")[0], "train"), 0
    for known, group in itertools.groupby(words, key=lambda word: bool(word.phones)):
        stretch = list(group)
        for first, last in divide(stretch) if known else []:
            start = max(edges[offset + first], stretch[first].start - MOST_SILENCE)
            end = min(edges[offset + last], stretch[last - 1].end + MOST_SILENCE)
            yield Piece(audio.stem, start / 100, end / 100, offset + first, last - first, split)
        offset += len(stretch)


def write_tables(aligned: dict[Path, list[Word]]) -> None:
    pieces = {
        f"{piece.recording} {piece.first_word}": piece
        for audio, words in aligned.items()
        for piece in pieces_of(audio, words)
    }
    training = shuffled(name for name, piece in pieces.items() if piece.split == "train")
    for surplus in training[TRAINING_PIECES:]:
        del pieces[surplus]
    used = {piece.recording for piece in pieces.values()}
    tables = {
        "pieces": [piece._asdict() for piece in pieces.values()],
        "recordings": [
            {"recording": audio.stem} | minilibri.digests(audio, [word.text for word in words])
            for audio, words in aligned.items()
            if audio.stem in used
        ],
    }
    for name, rows in tables.items():
        (minilibri.TABLES / f"{name}.tsv").write_text(table_text(rows, "\t"))
    print(f"{len(pieces)} pieces; {sum(not words for words in aligned.values())} not aligned")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    spoken = {
        audio: [word.lower() for word in words]
        for transcript in sorted(parser.parse_args().folder.rglob("*.trans.txt"))
        for audio, words in read_transcripts(transcript).items()
    }
    with ProcessPoolExecutor() as pool:
        aligned = pool.map(align, spoken, spoken.values(), chunksize=8)
        write_tables(dict(zip(spoken, aligned, strict=True)))


if __name__ == "__main__":
    main()
