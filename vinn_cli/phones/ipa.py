"""Segmenting IPA text into phones, and matching those phones with ARPAbet's."""

# IPA has letters that resemble Latin ones.
# ruff: noqa: RUF001

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

import ipatok
from ipatok.ipa import is_letter, is_tone, is_vowel

from vinn_cli.phones.spelling import appearance_key, spelt_as, visible
from vinn_cli.utils.errors import UserError

# This is broad General American. We write the first spelling, and ignore length marks.
_SPELLINGS = {
    "aa": "ɑ ɒ", "ae": "æ", "ah": "ə ʌ ɐ", "ao": "ɔ", "aw": "aʊ", "ay": "aɪ", "b": "b", "ch": "tʃ",
    "d": "d", "dh": "ð", "eh": "ɛ", "er": "ɚ ɝ ɜ ə˞ ɜ˞", "ey": "eɪ", "f": "f", "g": "ɡ", "hh": "h",
    "ih": "ɪ", "iy": "i", "jh": "dʒ", "k": "k", "l": "l ɫ", "m": "m", "n": "n", "ng": "ŋ",
    "ow": "oʊ əʊ", "oy": "ɔɪ", "p": "p", "r": "ɹ r", "s": "s", "sh": "ʃ", "t": "t", "th": "θ",
    "uh": "ʊ", "uw": "u", "v": "v", "w": "w", "y": "j", "z": "z", "zh": "ʒ",
}  # fmt: skip
OF_ARPABET = {phone: spellings.split()[0] for phone, spellings in _SPELLINGS.items()}
SPELLINGS_OF_ARPABET = {phone: spellings.split() for phone, spellings in _SPELLINGS.items()}
_TO_ARPABET = {
    appearance_key(ipa): phone for phone, text in _SPELLINGS.items() for ipa in text.split()
}
_PAIRS = {ipa for ipa in _TO_ARPABET if len(ipa) == 2}  # one phone, with or without a tie bar

_TIE_BARS = "\u0361\u035c"
_IGNORED_MARKS = str.maketrans("", "", f"ː:\u032f{_TIE_BARS}")
_STAND_INS = {":": "ː", "g": "ɡ", "ʧ": "tʃ", "ʤ": "dʒ", "ʦ": "t\u0361s", "ʣ": "d\u0361z"}
_AS_TYPED = str.maketrans(_STAND_INS)
# Marks of stress and syllables, punctuation and brackets separate phones, and are dropped.
_BETWEEN_PHONES = re.compile(r"""[ˈˌ.|‖‿↗↘,;/\[\]()"“”\-–—…]|^['’]|[?!]$""")
_ONLY_IN_IPA = re.compile("[\u0250-\u02ffθðŋæ]")
_TONE_NUMBERS = re.compile("([⁰¹²³⁴⁵⁶⁷⁸⁹][⁰¹²³⁴⁵⁶⁷⁸⁹⁻]*)")
# Between a vowel and a consonant, these mark prenasalisation or pre-aspiration.
_BEFORE_A_CONSONANT = "ᵐᶬⁿᶯᶮᵑᶰʰʱ"
_TAG = re.compile(r"<[^\s<>]+>")


def cut(word: str) -> list[str]:
    """Return a word's phones. A tone, in tone letters or raised numbers, is a label of its own."""
    return [word] if _TAG.fullmatch(word) else [tidy(phone) for phone in _untidy_phones(word)]


def cut_as_typed(word: str) -> list[str]:
    """Return the same phones as `cut`, with their tie bars, and stand-ins such as the colon."""
    phones = [unicodedata.normalize("NFC", phone) for phone in _untidy_phones(word)]
    for typed, proper in _STAND_INS.items():
        if typed in word and proper not in word:
            phones = [phone.replace(proper, typed) for phone in phones]
    return phones


def _untidy_phones(word: str) -> list[str]:
    phones: list[str] = []
    for part in _BETWEEN_PHONES.split(visible(word).strip("/[]")):
        for piece in _TONE_NUMBERS.split(part):
            phones += [piece] if _TONE_NUMBERS.fullmatch(piece) else _segments(piece, word)
    return phones


def _segments(piece: str, word: str) -> list[str]:
    try:
        tokens = ipatok.tokenise(
            piece.translate(_AS_TYPED), tones=True, unknown=True, merge=_are_one_phone
        )
    except ValueError:
        raise UserError(f"{word} has a mark that follows no letter") from None
    phones = _with_leading_marks(tokens)
    for phone in phones:
        if not any(is_letter(sign, strict=False) or is_tone(sign) for sign in phone):
            raise UserError(f"{word} has {phone}, which is not IPA{_hint(phone)}")
    return phones


def _with_leading_marks(tokens: list[str]) -> list[str]:
    """Move marks that belong to the next letter, which ipatok gives to the letter before."""
    phones: list[str] = []
    for token in tokens:
        last, marks = phones[-1] if phones else "", ""
        if last and is_letter(token[0], strict=False):
            if all(unicodedata.category(sign) == "Lm" and sign not in "ːˑ" for sign in last):
                marks = phones.pop()
            elif not is_vowel(token[0]) and (is_vowel(without_diacritics(last)[:1] or "?")):
                phones[-1] = last.rstrip(_BEFORE_A_CONSONANT)
                marks = last[len(phones[-1]) :]
        phones.append(marks + token)
    return phones


def _are_one_phone(first: str, second: str) -> bool:
    is_glide = "\u032f" in second and is_vowel(first[0]) and is_vowel(second[0])
    return is_glide or _without_combining_marks(first + second[0]) in _PAIRS


def _without_combining_marks(text: str) -> str:
    return "".join(sign for sign in appearance_key(text) if not unicodedata.combining(sign))


def tidy(phone: str) -> str:
    """Return a phone in NFC, without a tie bar if it is one phone even so."""
    is_a_pair = _without_combining_marks(phone).lstrip(_BEFORE_A_CONSONANT)[:2] in _PAIRS
    return unicodedata.normalize("NFC", re.sub(f"[{_TIE_BARS}]", "", phone) if is_a_pair else phone)


def _hint(sign: str) -> str:
    if sign[0] == "\\":
        return "; Praat's Convert to Unicode rewrites its backslash codes"
    if sign[0] in "'’":
        return "; write ˈ for stress, or ʼ for an ejective"
    if sign[0] == "?":
        return "; a spreadsheet that saves plain CSV leaves that in a letter's place"
    return "; write tones with letters such as ˥˩, or raised, as ⁵¹" if sign[0].isdigit() else ""


def has_ipa(text: str) -> bool:
    return _ONLY_IN_IPA.search(text) is not None


def is_only_marks(label: str) -> bool:
    """Return whether a label has no letter, and is a tone, a mark of stress or the like."""
    categories = {unicodedata.category(sign) for sign in label}
    return categories <= {"Lm", "Sk", "Mn", "No", "Nd"}


def is_several_phones(label: str) -> bool:
    """Return whether a label has a vowel and a consonant, as no diphthong or affricate has."""
    letters = [sign for sign in unicodedata.normalize("NFD", label) if is_letter(sign)]
    return len(set(map(is_vowel, letters))) == 2


def is_arpabet(labels: Collection[str]) -> bool:
    bare = {_unstressed(label) for label in labels}
    has_its_vowel = any(phone[0] in "aeiou" for phone in bare & _SPELLINGS.keys())
    is_mostly_its = 2 * len(bare & _SPELLINGS.keys()) > len(bare)
    return has_its_vowel and is_mostly_its and bare.isdisjoint("aeiou")


def _unstressed(label: str) -> str:
    return label.lower().rstrip("012")


def in_arpabet(labels: Collection[str]) -> dict[str, str]:
    """Map each phone, in either notation, to its ARPAbet name if it has one.

    A set of characters, which has the word gap `|`, gives an empty map.
    """
    if "|" in labels:
        return {}
    if is_arpabet(labels):
        return {label: _unstressed(label) for label in labels if _unstressed(label) in _SPELLINGS}
    looks = {
        label: appearance_key(label.translate(_AS_TYPED)).translate(_IGNORED_MARKS)
        for label in labels
    }
    return {label: _TO_ARPABET[look] for label, look in looks.items() if look in _TO_ARPABET}


def without_diacritics(phone: str) -> str:
    signs = unicodedata.normalize("NFD", phone)
    bare = "".join(sign for sign in signs if unicodedata.category(sign) in ("Ll", "Lo"))
    return "ɚ" if "˞" in signs and bare in ("ə", "ɜ") else bare  # its hook makes another vowel


def matched(labels: Iterable[str], alphabet: Sequence[str]) -> dict[str, str]:
    """Map each label that the alphabet has to its spelling there, also across ARPAbet and IPA."""
    spelt = spelt_as(labels, alphabet)
    alike = {label: phone for label, phone in spelt.items() if phone in alphabet}
    are_arpabet = is_arpabet(spelt), is_arpabet(alphabet)
    if len(alike) == len(spelt) or not any(are_arpabet) or "|" in (*spelt, *alphabet):
        return alike
    ours, theirs = in_arpabet(spelt), in_arpabet(alphabet)
    by_sound = {theirs[phone]: phone for phone in reversed(alphabet) if phone in theirs}
    found = {label: by_sound[sound] for label, sound in ours.items() if sound in by_sound}
    if all(are_arpabet):
        return found | alike
    # ARPAbet's y is IPA's j, and IPA's y is a vowel.
    return {label: phone for label, phone in alike.items() if label != "y"} | found
