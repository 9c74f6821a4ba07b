"""Finding the phones of an inventory that are nearest to any phone of the IPA.

ipatok's chart describes each letter, and soundvectors turns a description into articulatory
features (Rubehn et al., "Generating Feature Vectors from Phonetic Transcriptions", 2024).
"""

import functools
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from ipatok.ipa import IPA_CHART_PATH, is_letter, is_vowel, replace_substitutes

# The two libraries have different words for these.
_TERMS = {
    "vl": "voiceless", "vd": "voiced", "plosive": "stop", "flap": "tap",
    "labiodental": "labio-dental", "labial-velar": "labio-velar", "labial-palatal": "labio-palatal",
    "postalveolar": "post-alveolar", "(post)alveolar": "post-alveolar",
    "palatoalveolar": "post-alveolar", "dental/alveolar": "alveolar",
    "lowered-close": "near-close", "raised-open": "near-open",
    "simultaneous": "voiceless palatal-velar fricative",
}  # fmt: skip
_NOT_ON_THE_CHART = str.maketrans({"ᵻ": "ɨ", "ᵿ": "ʉ", "ȵ": "ɲ", "ɿ": "ɨ", "ʅ": "ɨ"})
_END_OF_A_DIPHTHONG = str.maketrans("jiwu", "ɪɪʊʊ")


class Inventory:
    """A set of IPA phones. Any label that has no letter of the IPA is ignored."""

    def __init__(self, phones: Iterable[str]) -> None:
        self._letters = {phone: letters for phone in phones if (letters := _letters_of(phone))}
        self._features = np.array([_features_of(letters) for letters in self._letters.values()])

    def nearest(self, phone: str) -> list[str]:
        """Return the nearest phone, or none if this is not one phone of the IPA.

        A diphthong or an affricate that the inventory lacks gives a phone for each of its parts.
        """
        if not (letters := _letters_of(phone)) or len(letters) > 3 or not self._letters:
            return []
        if len(letters) == 1:
            return [self._nearest_to(letters, phone)]
        before, last, marks = _signs_of(phone).rpartition(letters[-1])
        parts = self.nearest(before) + self.nearest(last + marks)
        for joined in (letters, "".join(self._letters[part] for part in parts)):
            alike = [own for own, its in self._letters.items() if _glided(its) == _glided(joined)]
            if alike:
                return [_spelt_most_like(phone, alike)]
        return list(dict.fromkeys(parts))

    def _nearest_to(self, letter: str, phone: str) -> str:
        distances = np.abs(self._features - _features_of(letter)).sum(axis=1)
        pairs = zip(self._letters, distances, strict=True)
        return _spelt_most_like(phone, [own for own, far in pairs if far == distances.min()])


def _spelt_most_like(phone: str, candidates: list[str]) -> str:
    """Choose among equally near phones, by the letters and diacritics that they share with it."""
    signs = set(_signs_of(phone))
    return max(candidates, key=lambda own: (len(signs & set(_signs_of(own))), -len(_signs_of(own))))


def _signs_of(phone: str) -> str:
    signs = replace_substitutes(unicodedata.normalize("NFD", phone).translate(_NOT_ON_THE_CHART))
    return signs.replace(unicodedata.normalize("NFD", "ç"), "ç")


def _letters_of(phone: str) -> str:
    """Return a phone without its diacritics, or nothing if a letter of it is not in the IPA."""
    letters = [sign for sign in _signs_of(phone) if is_letter(sign, strict=False)]
    return "".join(letters) if all(letter in _descriptions() for letter in letters) else ""


def _glided(letters: str) -> str:
    """Return one spelling for a diphthong, whose end may be written as a glide or a vowel."""
    first, rest = letters[0], letters[1:]
    return first + rest.translate(_END_OF_A_DIPHTHONG) if is_vowel(first) else letters


@functools.cache
def _features_of(letters: str) -> np.ndarray:
    """Return the mean of the letters' features. A feature is -1 or 1, or 0 if it does not apply."""
    from soundvectors import SoundVectors

    return np.mean(SoundVectors()([_descriptions()[letter] for letter in letters]), axis=0)


@functools.cache
def _descriptions() -> dict[str, str]:
    """Return each letter's description, such as "voiced bilabial stop consonant"."""
    descriptions = {}
    for line in Path(IPA_CHART_PATH).read_text(encoding="utf-8").splitlines():
        letter, _, words = line.partition("\t")
        if len(letter) == 1 and is_letter(letter):
            terms = " ".join(_TERMS.get(word, word) for word in words.split())
            descriptions[letter] = terms if is_vowel(letter) else f"{terms} consonant"
    return descriptions
