"""Merging labels, and speakers' names, that look alike but are spelt differently."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from vinn_cli.data.corpus import Corpus
from vinn_cli.phones.spelling import appearance_key, check_question_marks

log = logging.getLogger(__name__)


_LANGUAGE_SWITCH = re.compile(r"\([a-z]{2,3}(?:-[a-z0-9]+)*\)")


def with_tidy_phones(corpus: Corpus) -> Corpus:
    """Clean up phones that were typed, or written by another program."""
    labels = {phone for utterance in corpus.utterances for phone in utterance.phones}
    if "".join(labels).isascii():
        check_question_marks((u.place, u.phones) for u in corpus.utterances)
    if switches := sorted({*_LANGUAGE_SWITCH.findall(" ".join(labels))}):
        log.warning("left out espeak's marks of a change of language: %s", " ".join(switches))
        cleaned = [replace(u, phones=without_language_marks(u.phones)) for u in corpus.utterances]
        corpus = replace(corpus, utterances=[u for u in cleaned if u.phones])
    return with_one_spelling(corpus)


def without_language_marks(items: Sequence[str]) -> tuple[str, ...]:
    return tuple(_LANGUAGE_SWITCH.sub(" ", " ".join(items)).split())


def with_one_spelling(corpus: Corpus) -> Corpus:
    labels = (phone for utterance in corpus.utterances for phone in utterance.phones)
    if not (usual := _usual_spellings(labels, appearance_key, "labels")):
        return corpus
    respelt = [
        replace(u, phones=tuple(usual.get(phone, phone) for phone in u.phones))
        for u in corpus.utterances
    ]
    return replace(corpus, utterances=respelt)


def with_tidy_speakers(corpus: Corpus) -> Corpus:
    """Merge look-alike names, so that no speaker is in both the training and the test set."""
    names = (utterance.speaker for utterance in corpus.utterances)

    def look(name: str) -> str:
        return appearance_key(unicodedata.normalize("NFKC", name)).casefold()

    usual = _usual_spellings(names, look, "speakers")
    renamed = [replace(u, speaker=usual.get(u.speaker, u.speaker)) for u in corpus.utterances]
    return replace(corpus, utterances=renamed)


def _usual_spellings(items: Iterable[str], look: Callable[[str], str], kind: str) -> dict[str, str]:
    """Return a map from each rarer spelling to the commonest one that looks like it."""
    counts, commonest, usual = Counter(items), dict[str, str](), {}
    for item in sorted(counts, key=lambda item: (-counts[item], item)):
        if commonest.setdefault(look(item), item) != item:
            usual[item] = commonest[look(item)]
    if usual:
        pairs = ", ".join(f"{_with_codes(a, b)} as {_with_codes(b, a)}" for a, b in usual.items())
        log.warning("%s that look alike are read as one: %s", kind, pairs)
    return usual


def _with_codes(text: str, alike: str) -> str:
    """Add the codes of the letters that set it apart from its look-alike."""
    codes = " ".join(f"U+{ord(letter):04X}" for letter in text if letter not in alike)
    return f"{text} ({codes})" if codes else text
