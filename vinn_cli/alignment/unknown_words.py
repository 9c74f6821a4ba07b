"""Sharing out the phones that were heard where a transcript has unknown words.

A wildcard takes whatever is there. So the search cannot tell where one unknown word ends, and where
the next one or some untranscribed speech begins. The words' lengths and the pauses decide that.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from vinn_cli.alignment.graph import Origin, Spike
from vinn_cli.alignment.transcript import Token

_PHONES_OF_A_LETTER, _PHONES_OF_A_DIGIT = 0.85, 4
_SPARE_PHONES = 8  # unknown words may have so many more than twice the expected number


def shared_out(spikes: list[Spike], tokens: Sequence[Token]) -> list[Spike]:
    """Return the spikes, with each run of heard phones divided among its unknown words."""
    result: list[Spike] = []
    for _, run in itertools.groupby(spikes, key=_may_be_of_an_unknown_word):
        result += _divided(list(run), tokens)
    return result


def _may_be_of_an_unknown_word(spike: Spike) -> bool:
    return spike.origin in (Origin.UNKNOWN, Origin.OMITTED)


def _divided(run: list[Spike], tokens: Sequence[Token]) -> list[Spike]:
    words = sorted({spike.token for spike in run if spike.origin is Origin.UNKNOWN})
    if not words:
        return run
    run = _rejoined(run, fewest=len(words))
    shares = [(word, Origin.UNKNOWN, _expected_phones(tokens[word].text)) for word in words]
    expected = sum(phones for *_, phones in shares)
    if len(run) > 2 * expected + _SPARE_PHONES:
        # The surplus is omitted speech, which lies before a sentence's start if there is one here.
        before = next((word for word in words if tokens[word].starts_sentence), words[-1] + 1)
        place = sum(word < before for word in words)
        shares.insert(place, (before, Origin.OMITTED, len(run) - expected))
    pauses = np.array([0, *(b.first - a.last for a, b in itertools.pairwise(run))])
    cuts = _cuts([phones for *_, phones in shares], pauses)
    return [
        spike._replace(token=token, origin=origin)
        for (token, origin, _), (first, last) in zip(shares, itertools.pairwise(cuts), strict=True)
        for spike in run[first:last]
    ]


def _rejoined(run: list[Spike], fewest: int) -> list[Spike]:
    """Join the parts of any phone that two wildcards have shared, while enough phones remain."""
    joined, spare = run[:1], len(run) - fewest
    for spike in run[1:]:
        if spare and (spike.output, spike.first) == (joined[-1].output, joined[-1].last):
            joined[-1], spare = joined[-1]._replace(last=spike.last), spare - 1
        else:
            joined.append(spike)
    return joined


def _expected_phones(text: str) -> float:
    letters, digits = sum(map(str.isalpha, text)), sum(map(str.isdigit, text))
    return max(1, _PHONES_OF_A_LETTER * letters + _PHONES_OF_A_DIGIT * digits)


def _cuts(lengths: list[float], pauses: np.ndarray) -> list[int]:
    """Cut the phones into parts of about these relative lengths, if possible at long pauses.

    `pauses` has the frames between each phone and the one before it.
    """
    cuts, remaining = [0], sum(lengths)
    for number, length in enumerate(lengths[:-1]):
        places = np.arange(cuts[-1] + 1, len(pauses) - (len(lengths) - number - 2))
        expected = cuts[-1] + (len(pauses) - cuts[-1]) * length / remaining
        remaining -= length
        variance = min(length, remaining) / 2
        merits = np.log1p(pauses[places]) - (places - expected) ** 2 / (2 * variance)
        cuts.append(int(places[merits.argmax()]))
    return [*cuts, len(pauses)]
