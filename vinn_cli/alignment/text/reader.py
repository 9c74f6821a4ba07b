"""Reading a transcript, in words or in phones, for a model."""

import functools
import logging
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from vinn_cli.alignment.text.items import Item, bare, items_in
from vinn_cli.alignment.text.phone_matching import Notation, PhoneMatcher
from vinn_cli.alignment.text.words import NOISE_PHONES, PAUSE_PHONES, Vocabulary
from vinn_cli.alignment.transcript import Role, Token, Transcript, single_phones
from vinn_cli.data.labels import WORD_GAP, spelt
from vinn_cli.phones import ipa
from vinn_cli.phones.lexicon import Pronunciations
from vinn_cli.utils.errors import UserError, some_of

log = logging.getLogger(__name__)

Kind = Literal["phones", "words"]

_LONGEST_WORD = 200  # in phones; more are a text without spaces, which the search must cut
_IN_ORDINARY_SPELLING = re.compile("[æ\u02bb\u02bc]")
_NAME_AMONG_PHONES = re.compile(r"\*?[A-Z]\w{2,}:")  # without a capital, the colon marks length
# espeak can write _ between phones, and it writes tones as digits.
_FROM_ESPEAK = str.maketrans("_0123456789", ".⁰¹²³⁴⁵⁶⁷⁸⁹")
_DIGITS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")


class TranscriptReader:
    """Turns text into transcripts for one model.

    Args:
        alphabet: The model's phones.
        lexicon: The user's pronunciations, which override those of the packaged dictionary.
        notation: How the output spells phones.
    """

    def __init__(
        self,
        alphabet: Sequence[str],
        lexicon: Pronunciations | None = None,
        notation: Notation = "typed",
    ) -> None:
        self._alphabet, self._has_lexicon = alphabet, lexicon is not None
        self._is_english = ipa.is_arpabet(alphabet)
        self._spells = WORD_GAP in alphabet and not self._has_lexicon
        self._matcher = PhoneMatcher(alphabet, notation)
        self._vocabulary = Vocabulary(alphabet, lexicon or {}, self._matcher)
        self.reads_words = self._is_english or self._has_lexicon or self._spells

    def readings_of(self, text: str) -> list[Kind]:
        """Return the readings that a text allows, the likeliest first."""
        if self._has_lexicon or self._spells or not self._is_english:
            return ["words" if self.reads_words else "phones"]
        items = [item.text for item in items_in(text, are_phones=True) if not item.is_note]
        items = [item for item in items if bare(item)]
        words = sum(map(self._vocabulary.has, items))
        own = ipa.matched(set(items), self._alphabet)
        phones = sum(item in own or (len(item) == 1 and item.islower()) for item in items)
        marked = sum(ipa.has_ipa(_IN_ORDINARY_SPELLING.sub("", item)) for item in items)
        if items and (5 * marked >= len(items) or items[0].startswith("/")):
            return ["phones"]
        if items and 3 * phones >= 2 * len(items):
            return ["phones", "words"] if 3 * words >= 2 * len(items) else ["phones"]
        return ["phones" if ipa.has_ipa(text) and 2 * words < len(items) else "words"]

    def read(self, text: str, kind: Kind) -> Transcript:
        if not text.strip():
            raise UserError("the transcription is empty")
        if kind == "words" and not self.reads_words:
            raise UserError("this model's phones are not ARPAbet, so words need --lexicon FILE")
        items = items_in(text, are_phones=kind == "phones")
        if kind == "phones":
            tokens, is_ipa = self._as_phones(items)
        elif self._spells:
            tokens, is_ipa = self._spelt_out(items), False
        else:
            tokens, is_ipa = list(map(self._as_word, items)), self._vocabulary.is_ipa
        if not tokens:
            raise UserError("the transcription has nothing but punctuation")
        tokens = [part for token in tokens for part in _in_parts_if_long(token)]
        tokens[0] = tokens[0]._replace(starts_sentence=True)
        return Transcript(tokens, self._matcher.names(is_ipa))

    def report_substitutions(self) -> None:
        """Warn of all phones so far that the model lacks, and say what each was aligned as."""
        pairs = sorted(self._matcher.substitutions.items())
        if pairs:
            each = some_of([f"{label} as {'+'.join(phones)}" for label, phones in pairs], most=200)
            log.warning("the model lacks %d phone(s), and aligned %s", len(pairs), each)

    def _as_word(self, item: Item) -> Token:
        token = self._vocabulary.token(item)
        is_unknown = token.role is Role.UNKNOWN and not token.forms
        if is_unknown and ipa.has_ipa(_IN_ORDINARY_SPELLING.sub("", item.text)):
            return self._as_ipa_word(item) or token
        return token

    def _as_phones(self, items: list[Item]) -> tuple[list[Token], bool]:
        """Return the tokens, and whether they are in IPA."""
        items = [item._replace(is_note=self._is_note_among_phones(item)) for item in items]
        items = [item for item in items if not (item.is_note and item.text.lower() in PAUSE_PHONES)]
        labels = [item.text for item in items if not item.is_note]
        is_ipa = self._matcher.is_ipa(set(labels))
        if not is_ipa or set(labels) <= set(self._alphabet) or _are_single_phones(labels):
            return self._as_single_phones(items, is_ipa), is_ipa
        tokens = [_note(item) if item.is_note else self._as_ipa_word(item) for item in items]
        unread = [token.text for token in tokens if token and token.role is Role.UNKNOWN]
        if 2 * len(unread) > len(labels):
            raise UserError(f"neither IPA nor phones of the model: {some_of(unread)}")
        return list(filter(None, tokens)), True

    def _is_note_among_phones(self, item: Item) -> bool:
        is_name = item.starts_sentence and _NAME_AMONG_PHONES.fullmatch(item.text) is not None
        is_note = item.is_note or is_name or item.text.lower() in NOISE_PHONES
        return is_note and item.text not in self._alphabet

    def _as_single_phones(self, items: list[Item], is_ipa: bool) -> list[Token]:
        runs: list[list[Item]] = []  # each is a note, or phones within one sentence
        for item in items:
            if not runs or item.starts_sentence or item.is_note or runs[-1][0].is_note:
                runs.append([])
            runs[-1].append(item)
        tokens = []
        for run in runs:
            if run[0].is_note:
                tokens.append(_note(run[0]))
                continue
            labels = [item.text for item in run]
            if is_ipa:
                labels = [one if one in self._alphabet else "".join(_cut(one)) for one in labels]
            segments = self._matcher.pronunciation(filter(None, labels), is_ipa, keeps_labels=True)
            tokens += single_phones(segments, run[0].starts_sentence)
        return tokens

    def _as_ipa_word(self, item: Item) -> Token | None:
        """Return an unknown word if the item is not IPA, and None if it is only punctuation."""
        text = item.text.strip("/[]")
        with suppress(UserError):
            if phones := self._matcher.pronunciation(_cut(item.text), True, keeps_labels=True):
                return Token(text, [[[phones]]], Role.WORD, item.starts_sentence)
        is_a_word = any(unicodedata.category(sign) in ("Lu", "Ll", "Lo", "Nd") for sign in text)
        return Token(text, [], Role.UNKNOWN, item.starts_sentence) if is_a_word else None

    def _spelt_out(self, items: list[Item]) -> list[Token]:
        """Return the tokens for a model whose labels are characters."""
        tokens, gap = list[Token](), self._matcher.pronunciation([WORD_GAP], False, True)
        for item in items:
            letters = [one for one in spelt((item.text,)) if one in self._alphabet or one.isalnum()]
            if item.is_note and item.text not in self._alphabet:
                tokens.append(_note(item))
            elif letters:
                is_known = set(letters) <= set(self._alphabet)
                forms = [[[self._matcher.pronunciation(letters, False, True)]]] if is_known else []
                role = Role.OPTIONAL if item.is_name else Role.WORD if is_known else Role.UNKNOWN
                if any(token.fewest_frames for token in reversed(tokens)) and not item.is_name:
                    tokens += single_phones(gap, item.starts_sentence)
                tokens.append(Token(item.text, forms, role, item.starts_sentence))
        return tokens


def _note(item: Item) -> Token:
    return Token(item.text, [], Role.NOTE, item.starts_sentence)


@functools.lru_cache(maxsize=4096)
def _cut(word: str) -> tuple[str, ...]:
    """Return the phones of a word in IPA, or the whole word if it is not IPA."""
    with suppress(UserError):
        phones = ipa.cut_as_typed(word.translate(_FROM_ESPEAK))
        has_digits = word.translate(_FROM_ESPEAK) != word.replace("_", ".")
        return tuple(phone.translate(_DIGITS) if has_digits else phone for phone in phones)
    return (word,)


def _are_single_phones(labels: list[str]) -> bool:
    """Return whether spaces divide IPA into phones, and not into words.

    Some phone sets have units that look like several phones, such as aj, ts and espeak's əl.
    """
    if any(len(ipa.without_diacritics(label.lower())) > 3 for label in labels):
        return False
    parts = [[one for one in _cut(label) if not ipa.is_only_marks(one)] for label in labels]
    several = [phones for phones in parts if len(phones) > 1]
    are_units = (
        len(phones) == 2 and (phones[1] in "jw" or not ipa.is_several_phones("".join(phones)))
        for phones in several
    )
    return all(are_units) or 4 * len(several) < len(labels)


def _in_parts_if_long(token: Token) -> list[Token]:
    if len(segments := token.usual_segments) > _LONGEST_WORD:
        return single_phones(segments, token.starts_sentence)
    return [token]
