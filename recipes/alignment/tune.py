"""Repeat the trials behind the aligner's penalties and its limits of a misfit.

Each value is varied alone. The speech is that of `minilibri`'s validation speakers, and Tusom2021's
training part.

Usage: python -m recipes.alignment.tune MINILIBRI_DIR TUSOM_DATA_DIR >results/alignment/tuning.csv
"""

import itertools
import math
import sys
from pathlib import Path
from unittest import mock

import numpy as np

from recipes.alignment import librispeech, tusom
from recipes.alignment.figures import Figures, percent, print_figures
from recipes.alignment.librispeech import MOVED_SECONDS, Utterance
from vinn_cli.alignment import misfits
from vinn_cli.alignment.aligner import align
from vinn_cli.alignment.graph import Costs
from vinn_cli.alignment.transcript import Role
from vinn_cli.phones.cmudict import PHONES

MONTAGES = 60
NAMES = ["Doctor:", "Ann:", "Interviewer:", "Speaker 1:", "Al:"]


def of_names(utterances: list[Utterance], costs: Costs) -> Figures:
    """Put an unspoken name before each utterance, and then a colon after its first word."""
    silent, spoken = [], []
    for one, name in zip(utterances, itertools.cycle(NAMES)):
        silent.append(one.encoded.aligned(f"{name} {one.text}", costs=costs).words[0].note)
        if len(one.words[0]) > 1:
            text = one.text.replace(" ", ": ", 1)
            spoken.append(not one.encoded.aligned(text, costs=costs).words[0].note)
    yield "unspoken names that are silent, %", percent(silent)
    yield "spoken words before a colon that are aligned, %", percent(spoken)


def of_other_forms(utterances: list[Utterance], costs: Costs) -> Figures:
    """Treat each long word as a number, with its own spoken forms and then with another word's."""
    kept: dict[str, list[bool]] = {"right": [], "wrong": []}
    for one, kind in itertools.product(utterances, kept):
        transcript = one.encoded.reader.read(one.text, "words")
        tokens = list(transcript.tokens)
        long = [place for place, token in enumerate(tokens) if len(token.usual_outputs) > 4][::2]
        for place, other in itertools.pairwise(long):
            forms = transcript.tokens[place if kind == "right" else other].forms
            tokens[place] = tokens[place]._replace(forms=forms, role=Role.UNKNOWN)
        words = align(one.encoded, transcript._replace(tokens=tokens), costs).words
        kept[kind] += [words[place].known for place in long[:-1]]
    for kind, outcomes in kept.items():
        yield f"{kind} spoken forms that are taken, %", percent(outcomes)


def of_loose_phones(utterances: list[Utterance], costs: Costs) -> Figures:
    """Give phones that differ from what the model hears, as a phonetician's do.

    One in ten is dropped and one in ten replaced. The reference is a search with no omissions.
    """
    random, moved = np.random.default_rng(0), []
    strict = Costs(omission_between_sentences=math.inf, omission_in_a_sentence=math.inf)
    for one in utterances:
        kept = [phone.phone for phone in one.clean.phones if random.random() > 0.1]
        text = " ".join(random.choice(PHONES) if random.random() < 0.1 else p for p in kept)
        pair = (one.encoded.aligned(text, "phones", each).phones for each in (strict, costs))
        moved += [abs(a.start - b.start) > MOVED_SECONDS for a, b in zip(*pair, strict=True)]
    yield "loose phones that omissions move, %", percent(moved)


def of_one_omitted_word(utterances: list[Utterance], costs: Costs) -> Figures:
    """Leave out each utterance's first word, and then its last, and measure the word beside it."""
    near = []
    for one, (kept, end) in itertools.product(utterances, [(slice(1, None), 0), (slice(-1), -1)]):
        word = one.encoded.aligned(" ".join(one.words[kept]), costs=costs).words[end]
        near.append(np.abs(np.subtract(word[1:3], one.clean.words[kept][end][1:3])).max() <= 0.1)
    yield "words beside one omitted word within 0.1 s, %", percent(near)


def of_wrong_text(utterances: list[Utterance]) -> Figures:
    pairs = zip(utterances, [*utterances[1:], utterances[0]], strict=True)
    flags = [bool(one.encoded.aligned(other.text).misfits) for one, other in pairs]
    yield "another utterance's words: flagged, %", percent(flags)


def titled(title: str, *groups: Figures) -> Figures:
    return ((f"{title}; {case}", figure) for case, figure in itertools.chain(*groups))


def trials(minilibri: Path, tusom_data: Path) -> Figures:
    utterances = librispeech.utterances_of(minilibri, "valid")
    montages = librispeech.montages_of(utterances, MONTAGES)
    words = tusom.words_of(tusom_data, "train")
    for value in (0.5, 1, 2):
        costs = Costs(wildcard=value)
        alone = librispeech.of_unknown_words(utterances, costs, at_random=True)
        beside = librispeech.of_omitted_speech(montages[-MONTAGES:], costs, unknown=(1, -2))
        yield from titled(f"wildcard={value}", alone, beside)
    for name, values, separator, some in [
        ("omission_between_sentences", (24, 48, 96), "\n", montages),
        ("omission_in_a_sentence", (24, 96, 192), " ", montages[-MONTAGES:]),
    ]:
        for value in values:
            costs = Costs(**{name: value})
            clean = librispeech.of_clean_text(utterances, costs)
            omitted = librispeech.of_omitted_speech(some, costs, separator)
            loose, one_word = (f(utterances, costs) for f in (of_loose_phones, of_one_omitted_word))
            yield from titled(f"{name}={value}", clean, omitted, loose, one_word)
    for value in (0, 3, 6):
        yield from titled(
            f"optional_word={value}", of_names(utterances, Costs(optional_word=value))
        )
    for value in (8, 32, 64):
        figures = of_other_forms(utterances, Costs(other_form=value))
        yield from titled(f"other_form={value}", figures)
    for value in (3.8, 4.2, 4.6):
        with mock.patch.object(misfits, "_LIMIT", value):
            own = tusom.figures("Tusom2021", words)
            yield from titled(f"limit of a misfit={value}", own, of_wrong_text(utterances))


if __name__ == "__main__":
    print_figures(trials(*map(Path, sys.argv[1:])))
