"""Unicode normalisation, so that labels and names that look the same compare as equal."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from vinn_cli.utils.errors import UserError

LOST_IN_SAVING = (
    "has a ? where a letter was, as when a spreadsheet saves plain CSV or text: "
    "save the original as CSV UTF-8"
)
# Persian and Indic spelling need these two, between letters.
_JOINERS = "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"
_GLOTTAL_STOP = re.compile(r"""^["%]?\?(?![?A-Za-z])|_\?""")  # in X-SAMPA, as in ?, ?\ and t_?
_STAND_INS = {
    "g": "\N{LATIN SMALL LETTER SCRIPT G}",
    ":": "\N{MODIFIER LETTER TRIANGULAR COLON}\N{MODIFIER LETTER COLON}\N{RATIO}",
    "'": "\N{MODIFIER LETTER APOSTROPHE}\N{RIGHT SINGLE QUOTATION MARK}",
    "!": "\N{LATIN LETTER RETROFLEX CLICK}",
    "\N{COMBINING DOUBLE INVERTED BREVE}": "\N{COMBINING DOUBLE BREVE BELOW}",
    "ə": "\N{LATIN SMALL LETTER TURNED E}\N{CYRILLIC SMALL LETTER SCHWA}",
    "\N{LATIN SMALL LETTER OPEN E}": "\N{GREEK SMALL LETTER EPSILON}",
    "\N{LATIN SMALL LETTER ALPHA}": "\N{GREEK SMALL LETTER ALPHA}",
    "\N{LATIN SMALL LETTER GAMMA}": "\N{GREEK SMALL LETTER GAMMA}",
    "\N{LATIN SMALL LETTER PHI}": "\N{GREEK SMALL LETTER PHI}",
    "a": "\N{CYRILLIC SMALL LETTER A}",
    "c": "\N{CYRILLIC SMALL LETTER ES}",
    "e": "\N{CYRILLIC SMALL LETTER IE}",
    "i": "\N{CYRILLIC SMALL LETTER BYELORUSSIAN-UKRAINIAN I}",
    "j": "\N{CYRILLIC SMALL LETTER JE}",
    "o": "\N{CYRILLIC SMALL LETTER O}\N{GREEK SMALL LETTER OMICRON}",
    "p": "\N{CYRILLIC SMALL LETTER ER}",
    "x": "\N{CYRILLIC SMALL LETTER HA}",
    "y": "\N{CYRILLIC SMALL LETTER U}",
}
_ALIKE = str.maketrans({other: one for one, others in _STAND_INS.items() for other in others})


def visible(text: str) -> str:
    """Return the text in NFC, without its invisible characters."""
    if text.isascii():
        return text
    kept = "".join(c for c in text if unicodedata.category(c) != "Cf" or c in _JOINERS)
    loose_joiners = rf"(?<![\u0600-\u0dff])[{_JOINERS}]"
    return unicodedata.normalize("NFC", re.sub(rf"[\u034f\ufe00-\ufe0f]|{loose_joiners}", "", kept))


def appearance_key(label: str) -> str:
    """Return a key that is equal for labels that look alike, or that stand for each other."""
    return unicodedata.normalize("NFD", visible(label)).translate(_ALIKE)


def spelt_as(labels: Iterable[str], alphabet: Sequence[str]) -> dict[str, str]:
    """Map each label to the alphabet's spelling of it, or to itself if the alphabet lacks it."""
    theirs = {appearance_key(label): label for label in alphabet}
    return {
        label: label if label in alphabet else theirs.get(appearance_key(label), label)
        for label in labels
    }


def check_question_marks(lines: Iterable[tuple[str, Sequence[str]]]) -> None:
    """Raise if a question mark in ASCII phones has replaced a letter when the file was saved.

    Each line is its place, for the message, and its phones.
    """
    for place, phones in lines:
        for phone in phones:
            if "?" in phone and "?" in _GLOTTAL_STOP.sub("", phone):
                raise UserError(
                    f"{place}: the phone {phone} {LOST_IN_SAVING}. "
                    "A glottal stop in X-SAMPA is ? alone, or _? after a phone"
                )
