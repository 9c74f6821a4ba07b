"""Finding what a written word may sound like: in a lexicon, as a number, or as a compound."""

import functools
import re
from collections import defaultdict
from collections.abc import Sequence

from vinn_cli.alignment.text.items import Item, bare
from vinn_cli.alignment.text.phone_matching import PhoneMatcher
from vinn_cli.alignment.transcript import Pronunciation, Role, SpokenForm, Token
from vinn_cli.data.labels import spellings_of
from vinn_cli.phones import cmudict, ipa
from vinn_cli.phones.lexicon import Pronunciations
from vinn_cli.phones.spoken_forms import is_number_or_symbol, is_symbol, spoken_forms

# These are Kaldi's and the Montreal Forced Aligner's.
PAUSE_PHONES = {"sil", "sp"}
NOISE_PHONES = {"spn", "nsn", *PAUSE_PHONES}

_APOSTROPHES = str.maketrans("\u2018\u2019\u02bc\u00b4`", "'''''")
_BETWEEN_PARTS = re.compile(r"[-\u2010-\u2013/_]+")


class Vocabulary:
    """The user's lexicon and, for a model with ARPAbet's phones, the packaged dictionary."""

    def __init__(
        self, alphabet: Sequence[str], lexicon: Pronunciations, matcher: PhoneMatcher
    ) -> None:
        self._is_english, self._matcher = ipa.is_arpabet(alphabet), matcher
        self._noises = NOISE_PHONES - {phone.lower() for phone in alphabet}
        self._lexicon: Pronunciations = defaultdict(list)
        for word, options in lexicon.items():  # the audio chooses among a word's letter cases too
            self._lexicon[_folded(word)] += options
        phones = {phone for options in lexicon.values() for one in options for phone in one}
        self.is_ipa = matcher.is_ipa({p for p in phones if p.lower() not in self._noises})
        self._pronunciations = functools.cache(self._look_up)

    def has(self, word: str) -> bool:
        return bool(self._pronunciations(word))

    def token(self, item: Item) -> Token:
        text, starts_sentence = item.text, item.starts_sentence
        has_entry = _folded(text) in self._lexicon
        if self._is_noise(text) or (item.is_note and not has_entry):
            return Token(text, [], Role.NOTE, starts_sentence)
        forms, role = self._forms(text)
        if item.is_name or all(map(is_symbol, bare(text))):
            is_an_initial = starts_sentence and text[1:] == ":"
            forms, role = [] if is_an_initial else forms, Role.OPTIONAL
        return Token(text, forms, role, starts_sentence)

    def _forms(self, text: str) -> tuple[list[SpokenForm], Role]:
        if pronunciations := self._pronunciations(text):
            return [[pronunciations]], Role.WORD
        word = bare(text).translate(_APOSTROPHES)
        is_number = is_number_or_symbol(word)
        sequences = spoken_forms(word) if is_number else [_BETWEEN_PARTS.split(word)]
        forms = [list(map(self._pronunciations, words)) for words in sequences]
        forms = [form for form in forms if all(form)]
        return forms, Role.WORD if forms and not is_number else Role.UNKNOWN

    def _is_noise(self, word: str) -> bool:
        """Return whether the user's lexicon has the word, and gives it only noise as its phones."""
        return bool(self._entries(word)) and not self._pronunciations(word)

    def _entries(self, word: str) -> list[tuple[str, ...]]:
        return next((self._lexicon[one] for one in _spellings(word) if one in self._lexicon), [])

    def _look_up(self, word: str) -> list[Pronunciation]:
        options = self._entries(word)
        is_ipa = bool(options) and self.is_ipa
        if not options and self._is_english:
            options = next(filter(None, map(cmudict.with_stress, _spellings(word))), [])
        spoken = [[phone for phone in one if phone.lower() not in self._noises] for one in options]
        found = [self._matcher.pronunciation(one, is_ipa, keeps_labels=False) for one in spoken]
        return list(dict.fromkeys(filter(None, found)))


def _folded(word: str) -> str:
    """Return the lexicon's key for a word, which ignores its letter case."""
    return spellings_of(word.translate(_APOSTROPHES))[1]


def _spellings(word: str) -> list[str]:
    """Return the spellings to look up, likeliest first."""
    word = word.translate(_APOSTROPHES)
    forms = dict.fromkeys([word, bare(word, kept="'"), bare(word)])
    return [spelling for form in forms for spelling in spellings_of(form)[:3]]
