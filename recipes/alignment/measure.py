"""Measure forced alignment on the TIMIT sample, for docs/recogniser/phonetics.md.

Nothing is tuned on these figures.

Usage: python -m recipes.alignment.measure TIMIT_SAMPLE_DIR >results/alignment/sample.csv
"""

import bisect
import itertools
import logging
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from scipy.stats import mannwhitneyu

import vinn_cli
from recipes.alignment import sphinx
from recipes.models.clips import placed_in_timit
from vinn_cli.alignment.aligner import Alignment
from vinn_cli.api import Trained
from vinn_cli.audio.reading import read_audio
from vinn_cli.audio.source import Source
from vinn_cli.phones import ipa
from vinn_cli.utils.spreadsheet import table_text

RATE, REPLACED_SHARE = 16000, 0.05

Figures = Iterator[tuple[str, float]]


class Sentence(NamedTuple):
    samples: np.ndarray
    phones: list[str]
    starts: np.ndarray
    is_inner: np.ndarray  # whether speech comes before it
    words: list[list[str]]


def sentence_of(path: Path) -> Sentence:
    lines = [line.split() for line in path.read_text().splitlines()]
    phones, places = zip(*placed_in_timit([line[2] for line in lines]), strict=True)
    starts = np.array([int(lines[place][0]) for place in places])
    is_inner = np.array([lines[place - 1][2] not in ("h#", "pau") for place in places])
    firsts = [int(line.split()[0]) for line in path.with_suffix(".WRD").read_text().splitlines()]
    words = itertools.groupby(
        zip(phones, starts, strict=True), lambda p: bisect.bisect(firsts, p[1])
    )
    samples = read_audio(Source(path.with_suffix(".WAV"))).samples
    by_word = [[phone for phone, _ in word] for _, word in words]
    return Sentence(samples, list(phones), starts / RATE, is_inner, by_word)


def distances(name: str, sample: list[Sentence], found: Sequence[Sequence[float]]) -> Figures:
    """Yield the boundary errors, over the sentences that could be aligned."""
    pairs = [(one, starts) for one, starts in zip(sample, found, strict=True) if len(starts)]
    apart = 1000 * np.concatenate(
        [np.abs(one.starts - starts)[one.is_inner] for one, starts in pairs]
    )
    yield f"{name}: sentences aligned", len(pairs)
    yield f"{name}: mean distance, ms", apart.mean()
    yield f"{name}: within 20 ms, %", 100 * (apart <= 20).mean()


def aligned(model: Trained, sentence: Sentence, phones: Sequence[str]) -> Alignment:
    alignment = model.align(sentence.samples, RATE, phones=phones)
    assert isinstance(alignment, Alignment)
    return alignment


def of_model(name: str, sample: list[Sentence]) -> Figures:
    model = vinn_cli.load(name)
    right = [aligned(model, one, one.phones) for one in sample]
    yield from distances(name, sample, [[phone.start for phone in one.phones] for one in right])
    with mock.patch.object(ipa, "in_arpabet", return_value={}):
        blind = [[p.start for p in aligned(model, one, one.phones).phones] for one in sample]
    yield from distances(f"{name}, as if its phones were not English", sample, blind)
    yield f"{name}: area under the ROC curve", area_under_curve(model, sample)
    others = zip(sample, [*sample[1:], sample[0]], strict=True)
    wrong = [aligned(model, one, other.phones) for one, other in others]
    for kind, alignments in {"right": right, "another sentence's": wrong}.items():
        share = np.mean([bool(alignment.misfits) for alignment in alignments])
        yield f"{name}: {kind} phones flagged, %", 100 * share


def area_under_curve(model: Trained, sample: list[Sentence]) -> float:
    random, kept, replaced = np.random.default_rng(0), list[float](), list[float]()
    for sentence in sample:
        phones = [
            random.choice([other for other in model.phones if other != phone])
            if random.random() < REPLACED_SHARE
            else phone
            for phone in sentence.phones
        ]
        for said, one in zip(sentence.phones, aligned(model, sentence, phones).phones, strict=True):
            (kept if one.phone == said else replaced).append(one.score)
    return mannwhitneyu(kept, replaced).statistic / (len(kept) * len(replaced))


def of_pocketsphinx(sample: list[Sentence]) -> Figures:
    """Measure pocketsphinx. It is also given the word boundaries, which its triphones need."""
    found = [sphinx.aligned(one.samples, list(map(sphinx.add_word, one.words))) for one in sample]
    for name, shift in {"as it reports": sphinx.CENTRING_SECONDS, "centred": 0}.items():
        starts = [[phone.start - shift for phone in phones] for phones in found]
        yield from distances(f"pocketsphinx, {name}", sample, starts)


def main(timit: str) -> None:
    logging.disable(logging.WARNING)  # mismatched transcriptions would each give a warning
    sample = list(map(sentence_of, sorted(Path(timit).rglob("S[IX]*.PHN"))))
    figures = [
        *of_model("english", sample),
        *of_model("english-small", sample),
        *of_pocketsphinx(sample),
    ]
    print(table_text([{"case": k, "figure": round(float(v), 3)} for k, v in figures], ","), end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
