"""Turning a corpus's text into its labels: a lexicon's phones, IPA segments or characters."""

import functools
import logging
import re
import string
from collections import Counter
from dataclasses import replace

from vinn_cli.config.data import TextCorpusConfig
from vinn_cli.data.corpus import Corpus, Utterance
from vinn_cli.data.look_alikes import with_one_spelling, with_tidy_phones, without_language_marks
from vinn_cli.phones import ipa
from vinn_cli.phones.lexicon import ARPABET, TAG, Lexicon, plain, read_lexicon
from vinn_cli.phones.spelling import LOST_IN_SAVING
from vinn_cli.utils.errors import UserError

log = logging.getLogger(__name__)

WORD_GAP = "|"
_MOST_PHONES = 500
_STRAY_SHARE = 0.02  # this share of lines may be irregular without affecting the rest
_PUNCTUATION = string.punctuation + "“”«»…—–¿¡"  # noqa: RUF001


class WordsWithoutPhones(UserError):
    """A corpus has words, and nothing says how to make labels of them."""


def gives_labels(data: TextCorpusConfig) -> bool:
    return bool(data.lexicon) or data.units != "phones"


def labelled(corpus: Corpus, data: TextCorpusConfig) -> Corpus:
    """Return the corpus with its labels. On entry, each utterance's `phones` hold its words."""
    if data.lexicon:
        return with_one_spelling(pronounced(corpus, read_lexicon(data.lexicon), str(data.lexicon)))
    if data.units == "characters":
        lettered = [replace(u, words=u.phones, phones=spelt(u.phones)) for u in corpus.utterances]
        _check_spelt(lettered)
        return with_one_spelling(replace(corpus, utterances=lettered))
    if data.units == "ipa":
        return with_one_spelling(_segmented_as_ipa(corpus))
    distinct = len({word for utterance in corpus.utterances for word in utterance.phones})
    advice = "If they are words, add data.lexicon=FILE or data.units=characters"
    if distinct > _MOST_PHONES:
        raise WordsWithoutPhones(
            f"the text has {distinct:,} distinct items, too many to be phones. {advice}"
        )
    log.info("Taking the %d distinct items of the text as phones. %s", distinct, advice)
    return as_typed_phones(corpus)


def as_typed_phones(corpus: Corpus) -> Corpus:
    """Take space-separated items as phones. Whole words in IPA are refused, as none is a phone."""
    counts = Counter(label for utterance in corpus.utterances for label in utterance.phones)
    several = Counter({label: n for label, n in counts.items() if ipa.is_several_phones(label)})
    if ipa.has_ipa("".join(several)) and 2 * several.total() > counts.total():
        examples = " ".join(label for label, _ in several.most_common(3))
        raise UserError(
            f"labels such as {examples} are several phones each: add data.units=ipa to have them "
            "cut, or put spaces between the phones"
        )
    return with_tidy_phones(corpus)


def _segmented_as_ipa(corpus: Corpus) -> Corpus:
    utterances, problems, cut = [], [], functools.cache(ipa.cut)
    for utterance in corpus.utterances:
        words = without_language_marks(utterance.phones)
        try:
            phones = tuple(phone for word in words for phone in cut(word))
        except UserError as error:
            problems.append(f"{utterance.place}: {error}")
            continue
        if phones:
            utterances.append(replace(utterance, words=words, phones=phones))
        else:
            problems.append(f"{utterance.place}: {' '.join(utterance.phones)} has no phones")
    return replace(corpus, utterances=utterances, problems=corpus.problems + problems)


def _check_spelt(utterances: list[Utterance]) -> None:
    """Raise if question marks have replaced letters when the file was saved.

    A real question mark ends a word, so one before a letter or two more marks is a lost letter.
    """
    lost = [u for u in utterances if re.search(r"\?(\w|\?\?)", " ".join(u.words))]
    if len(lost) > _STRAY_SHARE * len(utterances) and all(
        "".join(utterance.words).isascii() for utterance in utterances
    ):
        raise UserError(f"{lost[0].place}: {' '.join(lost[0].words)[:40]!r} {LOST_IN_SAVING}")


def _lowered(word: str) -> str:
    """Return the word in lower case. In a Turkish word, I is the capital of the dotless i."""
    if re.search("[\u0130\u0131\u011e\u011f]", word):
        word = word.replace("I", "\u0131").replace("\u0130", "i")
    return word.lower()


def spelt(words: tuple[str, ...]) -> tuple[str, ...]:
    """Return the words' characters as labels. A tag, such as <unk> or [noise], is one label."""
    return tuple(
        re.findall(f"{TAG.pattern}|.", WORD_GAP.join(_lowered(plain(word)) for word in words))
    )


def as_looked_up(lexicon: Lexicon) -> Lexicon:
    """Return the lexicon with case-folded keys added, and any ARPAbet in our own spelling.

    That spelling is lower case, without stress. The whole lexicon decides whether it is ARPAbet, so
    that all corpora that use it share their phones. The phones of tags, and stray words among the
    phones, are ignored in that decision.
    """
    ordinary = [
        phones
        for word, phones in lexicon.items()
        if word[:1] not in "<[{!+" and not any(re.search("[A-Za-z]{4}", phone) for phone in phones)
    ]
    foreign = {phone for phone in set().union(*ordinary) if not ARPABET.fullmatch(phone)}
    if sum(not foreign.isdisjoint(phones) for phones in ordinary) < _STRAY_SHARE * len(ordinary):
        label = {phone: phone.lower().rstrip("012") for phone in set().union(*lexicon.values())}
        lexicon = {word: tuple(map(label.__getitem__, phones)) for word, phones in lexicon.items()}
    return {
        _lowered(word).casefold(): phones for word, phones in reversed(lexicon.items())
    } | lexicon


def spellings_of(word: str) -> list[str]:
    """Return the spellings to look up, likeliest first. The last has no punctuation around it."""
    word = plain(word)
    bare = word if re.fullmatch(r"[<\[].*[>\]]", word) else word.strip(_PUNCTUATION)
    return [
        cased
        for spelling in (word, bare)
        for cased in (
            spelling,
            _lowered(spelling).casefold(),
            spelling.replace("I", "\u0131").casefold(),
        )
    ]


def look_up(word: str, lexicon: Lexicon) -> tuple[str, ...] | None:
    """Return a word's phones: none for punctuation alone, and None for a missing word."""
    spellings = spellings_of(word)
    found = (lexicon[spelling] for spelling in spellings if spelling in lexicon)
    return next(found, None if spellings[-1] else ())


def pronounced(corpus: Corpus, lexicon: Lexicon, name: str) -> Corpus:
    """Replace the corpus's words by their phones. `name` names the lexicon in messages."""
    lexicon = as_looked_up(lexicon)
    counts = Counter(word for utterance in corpus.utterances for word in utterance.phones)
    found = {word: entry for word in counts if (entry := look_up(word, lexicon)) is not None}
    missing = Counter({word: count for word, count in counts.items() if word not in found})
    commonest = ", ".join(f"{word} ({count})" for word, count in missing.most_common(10))
    lack = f"{name} lacks {len(missing)} word(s), said {missing.total()} time(s): {commonest}"
    lack += " and more" if len(missing) > 10 else ""
    if missing and not any(found.values()):
        raise UserError(f"{lack}. Each of its lines should be a word and then its phones")
    if "<unk>" in lexicon:
        found |= dict.fromkeys(missing, lexicon["<unk>"])
    used = {phone for phones in found.values() for phone in phones}
    if "\N{REPLACEMENT CHARACTER}" in "".join(used):
        raise UserError(f"{name}: not Unicode text; save the file as UTF-8")
    kept = [
        replace(u, words=u.phones, phones=phones)
        for u in corpus.utterances
        if all(word in found for word in u.phones)
        and (phones := tuple(phone for word in u.phones for phone in found[word]))
    ]
    left_out = len(corpus.utterances) - len(kept)
    if lost := {u.split for u in corpus.utterances} - {u.split for u in kept}:
        raise UserError(f"{lack}. That leaves no utterance in the {' or '.join(sorted(lost))} set")
    if missing and "<unk>" in lexicon:
        log.warning("%s. They get the phones of <unk>", lack)
    elif left_out:
        reason = lack if missing else "some text has no words"
        count = f"{left_out} of {len(corpus.utterances)}"
        log.warning("%s. %s utterances are left out; evaluate's JSON names them", reason, count)
    lacking = {u.id: [word for word in u.phones if word not in found] for u in corpus.utterances}
    unpronounced = {utterance: words for utterance, words in lacking.items() if words}
    return replace(corpus, utterances=kept, unpronounced=unpronounced)
