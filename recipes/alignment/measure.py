"""Measure forced alignment on the TIMIT sample, for docs/recogniser/alignment-accuracy.md.

Nothing is tuned on these figures.

Usage: python -m recipes.alignment.measure TIMIT_SAMPLE_DIR >results/alignment/sample.csv
"""

import bisect
import itertools
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from rapidfuzz.distance import Levenshtein
from scipy.stats import mannwhitneyu

from recipes.alignment import sphinx
from recipes.alignment.encoded import Encoded
from recipes.alignment.figures import Figures, percent, print_figures
from recipes.models.clips import placed_in_timit
from vinn_cli.alignment import timing
from vinn_cli.alignment.aligner import Alignment
from vinn_cli.alignment.phone_edges import ANY_PHONE
from vinn_cli.alignment.text.items import bare
from vinn_cli.audio.reading import read_audio
from vinn_cli.audio.source import Source
from vinn_cli.phones import cmudict

RATE, REPLACED_SHARE = 16000, 0.05

TimedWord = tuple[str, float, float]


class Sentence(NamedTuple):
    samples: np.ndarray
    phones: list[str]
    starts: np.ndarray
    is_inner: np.ndarray  # whether speech comes before it
    words: list[list[str]]
    text: str  # as it is written, with its capitals and punctuation
    word_times: list[TimedWord]


def sentence_of(path: Path) -> Sentence:
    lines = [line.split() for line in path.read_text().splitlines()]
    phones, places = zip(*placed_in_timit([line[2] for line in lines]), strict=True)
    starts = np.array([int(lines[place][0]) for place in places])
    is_inner = np.array([lines[place - 1][2] not in ("h#", "pau") for place in places])
    spoken = [line.split() for line in path.with_suffix(".WRD").read_text().splitlines()]
    firsts = [int(first) for first, *_ in spoken]
    word_times = [(word, int(first) / RATE, int(last) / RATE) for first, last, word in spoken]
    text = path.with_suffix(".TXT").read_text().split(maxsplit=2)[2]
    words = itertools.groupby(
        zip(phones, starts, strict=True), lambda p: bisect.bisect(firsts, p[1])
    )
    samples = read_audio(Source(path.with_suffix(".WAV"))).samples
    by_word = [[phone for phone, _ in word] for _, word in words]
    return Sentence(samples, list(phones), starts / RATE, is_inner, by_word, text, word_times)


def distances(name: str, sample: list[Sentence], found: Sequence[Sequence[float]]) -> Figures:
    """Yield the boundary errors, over the sentences that could be aligned."""
    pairs = [(one, starts) for one, starts in zip(sample, found, strict=True) if len(starts)]
    apart = 1000 * np.concatenate(
        [np.abs(one.starts - starts)[one.is_inner] for one, starts in pairs]
    )
    yield f"{name}: sentences aligned", len(pairs)
    yield f"{name}: mean distance, ms", apart.mean()
    yield f"{name}: within 20 ms, %", 100 * (apart <= 20).mean()


def word_errors(
    sample: list[Sentence], found: list[list[TimedWord]]
) -> dict[tuple[int, int], np.ndarray]:
    """Return the errors of start and end in milliseconds, by sentence and phoneticians' word.

    Words are paired by their spelling. That leaves out a few which the phoneticians divided.
    """
    errors = {}
    for number, (one, ours) in enumerate(zip(sample, found, strict=True)):
        spellings = ([bare(word).lower() for word, *_ in each] for each in (one.word_times, ours))
        for block in Levenshtein.opcodes(*spellings).as_matching_blocks():
            for step in range(block.size):
                apart = np.subtract(one.word_times[block.a + step][1:], ours[block.b + step][1:])
                errors[number, block.a + step] = 1000 * np.abs(apart)
    return errors


def aligned(recording: Encoded, phones: Sequence[str]) -> Alignment:
    return recording.aligned(" ".join(phones), "phones")


def of_model(name: str, sample: list[Sentence]) -> Figures:
    pairs = [(Encoded(one.samples, RATE, name), one.phones) for one in sample]
    right = [aligned(*pair) for pair in pairs]
    yield from distances(name, sample, [[phone.start for phone in one.phones] for one in right])
    with mock.patch.object(timing, "kinds_of", lambda phones: dict.fromkeys(phones, ANY_PHONE)):
        blind = [[phone.start for phone in aligned(*pair).phones] for pair in pairs]
    yield from distances(f"{name}, as if its phones were not English", sample, blind)
    yield f"{name}: area under the ROC curve", area_under_curve(pairs)
    others = zip(pairs, [*sample[1:], sample[0]], strict=True)
    wrong = [aligned(recording, other.phones) for (recording, _), other in others]
    for kind, alignments in {"right": right, "another sentence's": wrong}.items():
        yield f"{name}: {kind} phones flagged, %", percent([bool(a.misfits) for a in alignments])


def area_under_curve(pairs: list[tuple[Encoded, list[str]]]) -> float:
    random, kept, replaced = np.random.default_rng(0), list[float](), list[float]()
    for recording, right in pairs:
        phones = [
            random.choice([other for other in recording.alphabet if other != phone])
            if random.random() < REPLACED_SHARE
            else phone
            for phone in right
        ]
        for said, one in zip(right, aligned(recording, phones).phones, strict=True):
            (kept if one.phone == said else replaced).append(one.score)
    return mannwhitneyu(kept, replaced).statistic / (len(kept) * len(replaced))


def of_pocketsphinx(sample: list[Sentence]) -> Figures:
    """Measure pocketsphinx. It is also given the word boundaries, which its triphones need."""
    found = [sphinx.aligned(one.samples, list(map(sphinx.add_word, one.words))) for one in sample]
    for name, shift in {"as it reports": sphinx.CENTRING_SECONDS, "centred": 0}.items():
        starts = [[phone.start - shift for phone in phones] for phones in found]
        yield from distances(f"pocketsphinx, {name}", sample, starts)


def of_text(sample: list[Sentence]) -> Figures:
    """Measure alignment from the text as it is written. pocketsphinx gets just its words."""
    found: dict[str, list[list[TimedWord]]] = {}
    for name in ("english", "english-small"):
        alignments = [Encoded(one.samples, RATE, name).aligned(one.text) for one in sample]
        found[name] = [[word[:3] for word in alignment.words] for alignment in alignments]
    theirs = []
    for one in sample:
        words = [bare(word).lower() for word in re.split(r"\s+|-", one.text) if bare(word)]
        is_known = all(map(cmudict.pronunciations, words))
        theirs.append(sphinx.aligned_words(one.samples, words) if is_known else [])
    for name, shift in {"as it reports": sphinx.CENTRING_SECONDS, "centred": 0}.items():
        moved = [[(word, a - shift, b - shift) for word, a, b in words] for words in theirs]
        found[f"pocketsphinx, {name}"] = moved
    errors = {name: word_errors(sample, words) for name, words in found.items()}
    shared = sorted(set.intersection(*map(set, errors.values())))
    yield "from text: words that all aligners have", len(shared)
    for name, own in errors.items():
        apart = np.array([own[word] for word in shared])
        yield f"{name}, from text: sentences aligned", sum(map(bool, found[name]))
        yield f"{name}, from text: mean distance, ms", apart.mean()
        yield f"{name}, from text: within 20 ms, %", percent(apart <= 20)
        yield f"{name}, from text: within 50 ms, %", percent(apart <= 50)


def main(timit: str) -> None:
    sample = list(map(sentence_of, sorted(Path(timit).rglob("S[IX]*.PHN"))))
    print_figures(
        of_model("english", sample),
        of_model("english-small", sample),
        of_pocketsphinx(sample),
        of_text(sample),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
