"""The packaged copy of the CMU Pronouncing Dictionary."""

import functools
import lzma

from vinn_cli.assets import ASSETS_DIR

FILE = ASSETS_DIR / "cmudict" / "cmudict.tsv.xz"
NAME = "the CMU Pronouncing Dictionary"
PHONES = (
    *("aa", "ae", "ah", "ao", "aw", "ay", "b", "ch", "d", "dh", "eh", "er", "ey", "f", "g", "hh"),
    *("ih", "iy", "jh", "k", "l", "m", "n", "ng", "ow", "oy", "p", "r", "s", "sh", "t", "th"),
    *("uh", "uw", "v", "w", "y", "z", "zh"),
)


def pronunciations(word: str) -> list[tuple[str, ...]]:
    """Return a word's pronunciations, the usual one first, or an empty list if it is unknown."""
    return [tuple(phone.rstrip("012") for phone in phones) for phones in with_stress(word)]


def with_stress(word: str) -> list[tuple[str, ...]]:
    """Return the same pronunciations, with a digit of stress after each vowel."""
    entry = _entries().get(word.lower())
    return [tuple(phones.split()) for phones in entry.split("\t")] if entry else []


@functools.cache
def _entries() -> dict[str, str]:
    """Return each word's tab-separated pronunciations, which are split only when looked up."""
    lines = lzma.decompress(FILE.read_bytes()).decode().splitlines()
    return dict(line.split("\t", 1) for line in lines)
