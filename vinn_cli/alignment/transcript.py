"""Converting a user's transcription, in words or phones, into the phones of a model."""

import logging
import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from vinn_cli.data.labels import WORD_GAP, as_looked_up, look_up, spellings_of, spelt
from vinn_cli.phones import cmudict, ipa
from vinn_cli.phones.lexicon import Lexicon
from vinn_cli.phones.spelling import visible
from vinn_cli.utils.errors import UserError

log = logging.getLogger(__name__)

Kind = Literal["phones", "words"]


class Word(NamedTuple):
    text: str  # empty where single phones were given
    pronunciations: list[tuple[str, ...]]


class Transcript(NamedTuple):
    words: list[Word]
    phones: dict[str, str]  # maps each phone of the words to the model's

    @property
    def is_in_ipa(self) -> bool:
        return ipa.has_ipa("".join(self.phones))


class TranscriptReader:
    def __init__(self, alphabet: Sequence[str], lexicon: Lexicon | None = None) -> None:
        self._alphabet, self._has_lexicon = alphabet, lexicon is not None
        self._lexicon = as_looked_up(lexicon or {})
        self._is_english = ipa.is_arpabet(alphabet)
        self._broadened: set[str] = set()

    def read(self, text: str, kind: Kind | None = None) -> Transcript:
        if not (items := visible(text).split()):
            raise UserError("the transcription is empty")
        words = (
            self._as_words(items)
            if (kind or self._kind(items)) == "words"
            else self._as_phones(items)
        )
        if not words:
            raise UserError("the transcription has nothing but punctuation")
        used = {phone for word in words for phones in word.pronunciations for phone in phones}
        return Transcript(words, self._to_model_phones(used))

    def _kind(self, items: list[str]) -> Kind:
        if self._has_lexicon or WORD_GAP in self._alphabet:
            return "words"
        known = ipa.matched(set(items), self._alphabet)
        is_mostly_phones = 3 * sum(item in known for item in items) >= 2 * len(items)
        is_ipa = ipa.has_ipa("".join(items)) or items[0].startswith("/")
        return "phones" if is_mostly_phones or is_ipa or not self._is_english else "words"

    def _as_phones(self, items: list[str]) -> list[Word]:
        text = "".join(items)
        is_ipa = ipa.has_ipa(text + "".join(self._alphabet)) or text.startswith(("/", "["))
        if not is_ipa or ipa.is_arpabet(set(items)):
            return [Word("", [(item,)]) for item in items]
        cut = [
            (item, (item,) if item in self._alphabet else tuple(ipa.cut(item))) for item in items
        ]
        are_words = any(len(phones) > 1 for _, phones in cut)
        return [
            Word(item.strip("/[]") if are_words else "", [phones]) for item, phones in cut if phones
        ]

    def _as_words(self, items: list[str]) -> list[Word]:
        if WORD_GAP in self._alphabet and not self._has_lexicon:
            return _spelt_out(items, self._alphabet)
        if not (self._has_lexicon or self._is_english):
            raise UserError("this model's phones are not ARPAbet, so words need --lexicon FILE")
        found = {item: self._pronunciations(item) for item in dict.fromkeys(items)}
        if missing := [item for item, pronunciations in found.items() if not pronunciations]:
            raise UserError(f"no pronunciation of {_some(missing)}; give each in --lexicon FILE")
        return [Word(item, found[item]) for item in items if found[item] != [()]]

    def _pronunciations(self, item: str) -> list[tuple[str, ...]]:
        """Return an item's pronunciations. Punctuation alone has one, with no phones."""
        if (own := look_up(item, self._lexicon)) is not None:
            return [own]
        for spelling in spellings_of(item) if self._is_english else []:
            if packaged := cmudict.pronunciations(spelling):
                return packaged
        parts = re.split(r"[-\u2013\u2014]+", item)
        each = [self._pronunciations(part) for part in parts] if len(parts) > 1 else [[]]
        return [tuple(phone for part in each for phone in part[0])] if all(each) else []

    def _to_model_phones(self, used: set[str]) -> dict[str, str]:
        """Map each phone to the model's, dropping its diacritics if the model lacks it."""
        arpabet = used & set(self._alphabet) if self._has_lexicon else set()
        found = {phone: phone for phone in arpabet} | ipa.matched(used - arpabet, self._alphabet)
        bases = {p: ipa.without_diacritics(p) for p in used - found.keys() if not p.isascii()}
        known = ipa.matched({*bases.values(), *(used - arpabet)}, self._alphabet)
        broad = {phone: known[base] for phone, base in bases.items() if base in known}
        if missing := sorted(used - found.keys() - broad.keys()):
            own = " ".join(self._alphabet[:60])
            raise UserError(f"the model lacks the phone(s) {_some(missing)}; it has {own}")
        if new := sorted(broad.keys() - self._broadened):
            log.warning("the model lacks %s, and aligns each without its diacritics", _some(new))
            self._broadened |= broad.keys()
        return found | broad


def _spelt_out(items: list[str], alphabet: Sequence[str]) -> list[Word]:
    words: list[Word] = []
    for item in items:
        letters = tuple(sign for sign in spelt((item,)) if sign in alphabet or sign.isalnum())
        if letters:
            words += [Word("", [(WORD_GAP,)]), Word(item, [letters])]
    return words[1:]


def _some(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(names[:50]) + (f" and {len(names) - 50} more" if len(names) > 50 else "")
