"""From a corpus's words to its labels: a lexicon's phones, or characters."""

import logging
import re
import string
import unicodedata
from collections import Counter
from dataclasses import replace
from pathlib import Path

from vinn_cli.config import Worded
from vinn_cli.errors import UserError
from vinn_cli.speech.corpora.disk import read_lines
from vinn_cli.speech.corpus import Corpus

log = logging.getLogger(__name__)

WORD_GAP = "|"
_MOST_PHONES = 500
_ARPABET = re.compile(
    r"(a[aehowy]|e[hry]|i[hy]|o[wy]|u[hw])[012]?|[bdfgklmnprstvwyz]|[cdhjstz]h|ng|sil|spn|nsn", re.I
)
_NUMBER = re.compile(r"\d+(\.\d*)?(e-\d+)?|\.\d+")
_SAVED_AS_CSV = re.compile(r'"?([^\s,;"]+)"?[,;]')
_PUNCTUATION = string.punctuation + "“”«»…—–¿¡"  # noqa: RUF001

Lexicon = dict[str, tuple[str, ...]]


def gives_labels(data: Worded) -> bool:
    return bool(data.lexicon) or data.units == "characters"


def labelled(corpus: Corpus, data: Worded) -> Corpus:
    """The corpus comes with the words of its text in place of phones."""
    if data.lexicon:
        return _pronounced(corpus, data.lexicon)
    if data.units == "characters":
        spelt = [
            replace(u, phones=tuple(_plain(WORD_GAP.join(u.phones)).lower()))
            for u in corpus.utterances
        ]
        return replace(corpus, utterances=spelt)
    distinct = len({word for utterance in corpus.utterances for word in utterance.phones})
    way_on = "If they are words, add data.lexicon=FILE or data.units=characters"
    if distinct > _MOST_PHONES:
        raise UserError(
            f"the text has {distinct:,} distinct items, too many to be phones. {way_on}"
        )
    log.info("Taking the %d distinct items of the text as phones. %s", distinct, way_on)
    return corpus


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


def read_lexicon(path: Path) -> Lexicon:
    """Each word's likeliest pronunciation, or else its first; under its folded case too."""
    # CMUdict 0.7b has one word in Latin-1, which then matches none.
    lines = [_plain(line).strip() for line in read_lines(path, errors="replace")]
    lines = [line for line in lines if line and not re.match(r";;;|#(\s|#|$)", line)]
    if 2 * sum(bool(_SAVED_AS_CSV.match(line)) for line in lines) > len(lines):
        lines = [re.sub(r'[,;"]', " ", line) for line in lines]
    entries = [fields for line in lines if len(fields := re.split(r"\s#", line)[0].split()) > 1]
    if not entries:
        raise UserError(f"data.lexicon: {path} has no line with a word and then its phones")
    has_odds = 2 * sum(bool(_NUMBER.fullmatch(fields[1])) for fields in entries) > len(entries)
    best: dict[str, tuple[float, tuple[str, ...]]] = {}
    for word, *phones in entries:
        odds = float(phones.pop(0)) if has_odds and _NUMBER.fullmatch(phones[0]) else 1
        while has_odds and phones and "." in phones[0] and _NUMBER.fullmatch(phones[0]):
            phones.pop(0)  # the odds of a silence
        word = re.sub(r"(?<=.)\(\d+\)$", "", word)
        if phones and (word not in best or odds > best[word][0]):
            best[word] = odds, tuple(phones)
    exact = {word: phones for word, (_, phones) in best.items()}
    return {word.casefold(): phones for word, phones in reversed(exact.items())} | exact


def _look_up(word: str, lexicon: Lexicon) -> tuple[str, ...] | None:
    word = _plain(word)
    bare = word if re.fullmatch(r"[<\[].*[>\]]", word) else word.strip(_PUNCTUATION)
    for spelling in (word, word.casefold(), bare, bare.casefold()):
        if spelling in lexicon:
            return lexicon[spelling]
    return None if bare else ()


def _pronounced(corpus: Corpus, path: Path) -> Corpus:
    lexicon = read_lexicon(path)
    counts = Counter(word for utterance in corpus.utterances for word in utterance.phones)
    found = {word: entry for word in counts if (entry := _look_up(word, lexicon)) is not None}
    missing = Counter({word: count for word, count in counts.items() if word not in found})
    commonest = ", ".join(f"{word} ({count})" for word, count in missing.most_common(10))
    lack = f"{path} lacks {len(missing)} word(s), said {missing.total()} time(s): {commonest}"
    lack += ", ..." * (len(missing) > 10)
    if missing and not any(found.values()):
        raise UserError(f"{lack}. Each of its lines should be a word and then its phones")
    if "<unk>" in lexicon:
        found |= dict.fromkeys(missing, lexicon["<unk>"])
    used = {phone for phones in found.values() for phone in phones}
    if "\N{REPLACEMENT CHARACTER}" in "".join(used):
        raise UserError(f"{path}: not Unicode text; save the file as UTF-8")
    # ARPAbet is written as in our own corpora, so that a run of one can be scored on another.
    is_arpabet = all(map(_ARPABET.fullmatch, used))
    label = {phone: phone.lower().rstrip("012") if is_arpabet else phone for phone in used}
    kept = [
        replace(u, phones=phones)
        for u in corpus.utterances
        if all(word in found for word in u.phones)
        and (phones := tuple(label[phone] for word in u.phones for phone in found[word]))
    ]
    left_out = len(corpus.utterances) - len(kept)
    if lost := {u.split for u in corpus.utterances} - {u.split for u in kept}:
        raise UserError(f"{lack}. That leaves no utterance in the {' or '.join(sorted(lost))} set")
    if missing and "<unk>" in lexicon:
        log.warning("%s. They get the phones of <unk>", lack)
    elif left_out:
        reason = lack if missing else "some text has no words"
        log.warning(
            "%s. %d of %d utterances are left out", reason, left_out, len(corpus.utterances)
        )
    return replace(corpus, utterances=kept)
