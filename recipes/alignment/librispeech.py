"""Trials on `minilibri`'s whole utterances, with unknown words and with speech that is omitted.

The reference is our own alignment of each clean utterance, so these trials measure robustness.

Usage: python -m recipes.alignment.librispeech MINILIBRI_DIR >results/alignment/transcripts.csv
"""

import itertools
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from recipes.alignment.encoded import Encoded
from recipes.alignment.figures import Figures, percent, print_figures
from vinn_cli.alignment.aligner import AlignedPhone, AlignedWord, Alignment
from vinn_cli.alignment.graph import Costs
from vinn_cli.audio.reading import read_audio
from vinn_cli.audio.source import Source
from vinn_cli.data.corpora.librispeech import read_transcripts
from vinn_cli.data.corpora.minilibri import read_minilibri
from vinn_cli.phones import cmudict

RATE, MONTAGES = 16000, 100
MOVED_SECONDS, NEAR_SECONDS = 0.04, 0.1


class Utterance(NamedTuple):
    speaker: str
    samples: np.ndarray
    words: list[str]
    encoded: Encoded
    clean: Alignment

    @property
    def text(self) -> str:
        return " ".join(self.words)


class Montage(NamedTuple):
    """Utterances joined into one recording, of which the text omits one."""

    place: str  # of the omitted one
    encoded: Encoded
    own: list[tuple[Utterance, float]]  # each with its start
    omitted: tuple[float, float]


def utterances_of(root: Path, split: str) -> list[Utterance]:
    """Return the split's recordings of which the dictionary has every word."""
    pieces = read_minilibri(root, "kaldi").utterances
    utterances = []
    for path, speaker in sorted({(u.path, u.speaker) for u in pieces if u.split == split}):
        words = read_transcripts(next(path.parent.glob("*.trans.txt")))[path]
        if all(map(cmudict.pronunciations, words)):
            encoded = Encoded(samples := read_audio(Source(path)).samples, RATE)
            clean = encoded.aligned(" ".join(words))
            utterances.append(Utterance(speaker, samples, words, encoded, clean))
    return utterances


def montages_of(utterances: list[Utterance], count: int) -> list[Montage]:
    """Return so many with another speaker's sentence before, so many after, and so many between."""
    random, montages = np.random.default_rng(0), []
    for place, order in {"before": (2, 0), "after": (0, 2), "between": (0, 2, 1)}.items():
        for first in random.choice(len(utterances), count, replace=False):
            own = utterances[first]
            same = [one for one in utterances if one.speaker == own.speaker and one is not own]
            others = [one for one in utterances if one.speaker != own.speaker]
            three = own, same[random.integers(len(same))], others[random.integers(len(others))]
            parts = [three[number] for number in order]
            starts = np.cumsum([0, *(len(part.samples) / RATE for part in parts)]).tolist()
            timed = list(zip(parts, starts, strict=False))
            other, start = timed.pop(order.index(2))
            omitted = start + other.clean.words[0].start, start + other.clean.words[-1].end
            encoded = Encoded(np.concatenate([part.samples for part in parts]), RATE)
            montages.append(Montage(place, encoded, timed, omitted))
    return montages


def of_clean_text(utterances: list[Utterance], costs: Costs) -> Figures:
    found = [one.encoded.aligned(one.text, costs=costs) for one in utterances]
    yield "clean: utterances", len(found)
    yield "clean: with untranscribed speech, %", percent([bool(a.untranscribed) for a in found])
    yield "clean: flagged as a misfit, %", percent([bool(one.misfits) for one in found])


def of_unknown_words(utterances: list[Utterance], costs: Costs, at_random: bool) -> Figures:
    """Make one word in ten unknown.

    If they are drawn at random, some lie side by side. Otherwise they are every tenth word.
    """
    random, counts = np.random.default_rng(0), Counter[str]()
    for one in utterances:
        draws = random.random(len(one.words)) < 0.1
        tenths = np.arange(len(one.words)) % 10 == random.integers(10)
        hidden = draws if at_random else tenths
        text = _with_unknown_words(one.words, np.flatnonzero(hidden))
        found = one.encoded.aligned(text, costs=costs)
        counts["lost"] += len(one.words) - sum(word.end > word.start for word in found.words)
        for before, after, is_hidden in zip(one.clean.words, found.words, hidden, strict=True):
            right, got = _phones_of(before, one.clean), _phones_of(after, found)
            names = [phone.phone for phone in right], [phone.phone for phone in got]
            if is_hidden:
                counts.update(words=1, hidden=len(right), errors=Levenshtein.distance(*names))
            else:
                counts.update(others=len(right), moved=_moved(right, got))
    name = "unknown words at random" if at_random else "every tenth word unknown"
    yield f"{name}: words replaced", counts["words"]
    yield f"{name}: words lost", counts["lost"]
    yield (
        f"{name}: other phones that move by over 40 ms, %",
        100 * counts["moved"] / counts["others"],
    )
    yield f"{name}: error in their phones, %", 100 * counts["errors"] / counts["hidden"]


def of_omitted_speech(
    montages: list[Montage], costs: Costs, separator: str = "\n", unknown: tuple[int, ...] = ()
) -> Figures:
    """Measure both edges of each first and last word.

    `separator` joins two sentences, and `unknown` has the places of words to hide in each.
    """
    for place, group in itertools.groupby(montages, key=lambda montage: montage.place):
        near, listed = [], []
        for _, encoded, own, omitted in group:
            texts = (_with_unknown_words(one.words, unknown) for one, _ in own)
            found = encoded.aligned(separator.join(texts), costs=costs)
            words = iter(found.words)
            for one, start in own:
                its = list(itertools.islice(words, len(one.words)))
                for end in (0, -1):
                    apart = np.subtract(its[end][1:3], one.clean.words[end][1:3]) - start
                    near.append(np.abs(apart).max() <= NEAR_SECONDS)
            covered = sum(
                max(0, min(end, omitted[1]) - max(start, omitted[0]))
                for start, end in found.untranscribed
            )
            listed.append(covered > 0.9 * (omitted[1] - omitted[0]))
        name = f"a sentence {place}" + (", with no line break" if separator == " " else "")
        name += f", with unknown words at {unknown}" if unknown else ""
        yield f"{name}: first and last words", len(near)
        yield f"{name}: of those, within 0.1 s, %", percent(near)
        yield f"{name}: listed as untranscribed, %", percent(listed)


def _with_unknown_words(words: list[str], places: Iterable[int]) -> str:
    """Replace the words in these places by as many q's as they have letters."""
    hidden = {place % len(words) for place in places}
    return " ".join(
        "q" * max(2, len(word)) if place in hidden else word for place, word in enumerate(words)
    )


def _phones_of(word: AlignedWord, alignment: Alignment) -> list[AlignedPhone]:
    return [phone for phone in alignment.phones if word.start <= phone.start < word.end]


def _moved(before: list[AlignedPhone], after: list[AlignedPhone]) -> int:
    """Count the phones of which the start or the end has moved, or that have no counterpart."""
    kept = sum(
        any(max(abs(a.start - b.start), abs(a.end - b.end)) <= MOVED_SECONDS for b in after)
        for a in before
    )
    return len(before) - kept


def main(root: str) -> None:
    utterances, costs = utterances_of(Path(root), "test"), Costs()
    montages = montages_of(utterances, MONTAGES)
    print_figures(
        of_clean_text(utterances, costs),
        of_unknown_words(utterances, costs, at_random=False),
        of_unknown_words(utterances, costs, at_random=True),
        of_omitted_speech(montages, costs),
        of_omitted_speech(montages[-MONTAGES:], costs, unknown=(1, -2)),
        of_omitted_speech(montages[-MONTAGES:], costs, unknown=(0, -1)),
        of_omitted_speech(montages[-MONTAGES:], costs, separator=" "),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
