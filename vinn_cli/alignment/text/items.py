"""Dividing a transcript into items: words, a transcriber's notes, and speakers' names."""

import re
import unicodedata
from typing import NamedTuple

from vinn_cli.phones import ipa
from vinn_cli.phones.spelling import visible
from vinn_cli.phones.spoken_forms import is_symbol

_IN_BRACKETS = (
    r"\(\([^()]{0,300}\)\)|\([^()]{0,300}\)|\[[^\[\]]{0,300}\]|\{[^{}]{0,300}\}|<[^<>]{0,300}>"
    r"|\*\w[^*\n]{0,40}(?<=\w)\*"
)
_NOTE = re.compile(rf"(?P<note>(?:{_IN_BRACKETS})[.,;:!?]*)")
# Among phones, brackets inside a word hold an optional sound.
_NOTE_AMONG_PHONES = re.compile(rf"(?<!\S){_NOTE.pattern}")
_UNCLEAR = re.compile(r"(?i)(x{3,}|y{3}|&[=+-]\w\S*|\+\+\w+\+\+)[.,;:!?]*")  # CHAT's and Sphinx's
_BROKEN_OFF = re.compile(r"(?i).*[^\W\d_]-[,.]?|\W*[b-df-hj-np-tv-xz]+(--|[\u2013\u2014])")
_AFTER_A_BREAK = re.compile(r"(?<=\.\.|--|.[…\u2014;]|[^\W\d][,!?])(?=[^\W_])")  # as in yeah...no
_END_OF_A_SENTENCE = re.compile(r"[.!?…‖]\W*$")
_TITLE = re.compile(r"(?i)(dr|mrs?|ms|prof)\.")  # its full stop ends no sentence
_LONGEST_NAME = 3  # in words


class Item(NamedTuple):
    text: str
    starts_sentence: bool
    is_note: bool = False
    is_name: bool = False  # it is placed as a speaker's name is, but it may have been said


def items_in(text: str, are_phones: bool) -> list[Item]:
    """Return the items in order. Each line, and each part of one after a full stop, is a sentence.

    Punctuation that stands alone is dropped, except among phones, where any sign may be a label.
    """
    text, items, starts_sentence = visible(text), list[Item](), True
    for piece, is_note in _pieces(text, are_phones):
        if piece != "\n" and (is_note or are_phones or bare(piece)):
            is_broken_off = not are_phones and _BROKEN_OFF.fullmatch(piece)
            is_unclear = bool(is_broken_off or _UNCLEAR.fullmatch(piece))
            items.append(Item(piece, starts_sentence, is_note or is_unclear))
            starts_sentence = starts_sentence and is_note
            if piece.endswith(":") and not (are_phones or is_note):
                starts_sentence = _mark_name(items)
        starts_sentence |= piece == "\n" or bool(_END_OF_A_SENTENCE.search(piece[-8:]))
    return items


def bare(word: str, kept: str = "") -> str:
    """Return a word without the punctuation around it, apart from the signs in `kept`."""

    def is_punctuation(sign: str) -> bool:
        return unicodedata.category(sign)[0] in "PS" and not is_symbol(sign) and sign not in kept

    return word.strip("".join(filter(is_punctuation, set(word))))


def _pieces(text: str, are_phones: bool) -> list[tuple[str, bool]]:
    """Return the words, notes and line ends, each with whether it is a note in brackets."""
    pieces = []
    # Square brackets around all of the text, or around IPA, are those of a phonetic transcription.
    has_bare_text = bool(_NOTE.sub("", text).strip())
    for place, part in enumerate((_NOTE_AMONG_PHONES if are_phones else _NOTE).split(text)):
        is_phonetic = part.startswith("[") and (ipa.has_ipa(part) or not has_bare_text)
        if place % 2 and not (are_phones and is_phonetic):
            pieces.append((" ".join(part.split()), True))
            continue
        spaced = part if are_phones else _AFTER_A_BREAK.sub(" ", part)
        pieces += [(word, False) for word in re.findall(r"\S+|\n", spaced.replace("\r", "\n"))]
    return pieces


def _mark_name(items: list[Item]) -> bool:
    """Mark the last items as a speaker's name if they begin a sentence, and return whether so."""
    for count in range(1, min(_LONGEST_NAME, len(items)) + 1):
        if items[-count].starts_sentence:
            if count < len(items) and _TITLE.fullmatch(items[-count - 1].text):
                count += 1
            items[-count:] = [item._replace(is_name=True) for item in items[-count:]]
            return True
    return False
