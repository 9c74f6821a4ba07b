"""The ways in which English speakers say numbers and symbols.

The words for numbers come from the rules of Unicode's CLDR, through unicode-rbnf. Those for symbols
come from their names in Unicode.
"""

import functools
import itertools
import re
import unicodedata
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from unicode_rbnf import RbnfEngine

_PIECE = re.compile(
    r"(?P<whole>\d{1,3}(?:,\d{3})+(?!\d)|\d+)"
    r"(?:\.(?P<decimals>\d+)|(?P<ending>st|nd|rd|th|'?s)(?![^\W\d_]))?"
    r"|(?P<word>[^\W\d_]+(?:'[^\W\d_]+)*)"
    r"|(?P<symbol>.)"
)
_SAID_OTHERWISE = {
    "&": ["and"],
    "@": ["at"],
    "/": ["", "slash", "over"],
    ".": ["", "dot", "point"],
    "-": ["", "to"],
}
_MOST_DIGITS, _MOST_PIECES, _MOST_FORMS = 15, 8, 24


def is_number_or_symbol(text: str) -> bool:
    return any(sign.isdecimal() or is_symbol(sign) for sign in text)


def is_symbol(sign: str) -> bool:
    """Return whether a sign may stand for a word, as & and $ do, and punctuation does not."""
    return sign in "&@%#+=°" or unicodedata.category(sign) == "Sc"


def spoken_forms(text: str) -> list[list[str]]:
    """Return the sequences of words that a text such as 1965, 2nd, $5 or R&D may stand for."""
    pieces = list(_PIECE.finditer(text.lower()))
    if len(pieces) > _MOST_PIECES:
        return []
    if len(pieces) > 1 and unicodedata.category(text[0]) == "Sc":  # $5 is five dollars
        pieces[:2] = pieces[1], pieces[0]
    each = itertools.product(*map(_readings, pieces))
    forms = (" ".join(parts).replace("-", " ") for parts in itertools.islice(each, _MOST_FORMS))
    return [words for form in dict.fromkeys(forms) if (words := form.split())]


def _readings(piece: re.Match[str]) -> list[str]:
    if piece["word"]:
        return [piece["word"]]
    if piece["symbol"]:
        return _of_symbol(piece["symbol"])
    digits, decimals, ending = piece["whole"].replace(",", ""), piece["decimals"], piece["ending"]
    if len(digits + (decimals or "")) > _MOST_DIGITS:
        return []
    if decimals:
        wholes = _spelt_out(digits, "cardinal")
        return [f"{whole} point {rest}" for whole in wholes for rest in _digit_by_digit(decimals)]
    if ending in ("st", "nd", "rd", "th"):
        return _spelt_out(digits, "ordinal", "ordinal-verbose")
    readings = _of_whole_number(digits)
    return [re.sub("y$", "ie", one) + "s" for one in readings] if ending else readings


def _of_symbol(sign: str) -> list[str]:
    if sign in _SAID_OTHERWISE or not is_symbol(sign):
        return _SAID_OTHERWISE.get(sign, [""])
    name = unicodedata.name(sign).lower().removesuffix(" sign")
    return [name, f"{name}s"]


def _of_whole_number(digits: str) -> list[str]:
    readings = _spelt_out(digits, "cardinal", "cardinal-verbose", "numbering-year")
    readings += [f"a {one[4:]}" for one in readings if one.startswith("one ")]  # a hundred
    if len(digits) <= 2:
        readings += _spelt_out(digits, "ordinal")  # as in May 2
    if len(digits) > 2 or digits.startswith("0"):
        readings += _digit_by_digit(digits)
    return list(dict.fromkeys(readings))


def _digit_by_digit(digits: str) -> list[str]:
    words = " ".join(_spelt_out(digit, "cardinal")[0] for digit in digits)
    return list(dict.fromkeys([words, words.replace("zero", "oh")]))


def _spelt_out(digits: str, *rules: str) -> list[str]:
    names = [f"spellout-{rule}" for rule in rules]
    texts = _engine().format_number(int(digits), ruleset_names=names).text_by_ruleset.values()
    return list(dict.fromkeys(text.replace(",", "") for text in texts))


@functools.cache
def _engine() -> "RbnfEngine":
    from unicode_rbnf import RbnfEngine

    return RbnfEngine.for_language("en")
