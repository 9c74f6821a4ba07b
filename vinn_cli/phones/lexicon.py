"""Reading a pronouncing lexicon.

Each line has a headword, then none, one or four probabilities, and then the phones.
"""

import csv
import re
from collections import Counter, defaultdict
from itertools import takewhile
from pathlib import Path

from vinn_cli.phones.ipa import has_ipa
from vinn_cli.phones.spelling import check_question_marks, visible
from vinn_cli.utils.errors import UserError
from vinn_cli.utils.text_files import read_lines

TAG = re.compile(r"<[^\s<>]+>|\[[^\s\[\]]+\]")
ARPABET = re.compile(
    r"(a[aehowy]|e[hry]|i[hy]|o[wy]|u[hw])[012]?|[bdfgklmnprstvwyz]|[cdhjstz]h|ng|sil|spn|nsn", re.I
)
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.I)
_ENCLOSED = re.compile(r"""[\[(/].*|.*[\])/"]|<.+>|\{.+\}|'.+'""")
_SAVED_AS_CSV = re.compile(r'"?[^\s,;"]+"?([,;])')
_SAMPLED_LINES, _LONGEST_TITLE = 200, 5

Lexicon = dict[str, tuple[str, ...]]
Pronunciations = dict[str, list[tuple[str, ...]]]


def plain(text: str) -> str:
    return visible(text).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


def read_lexicon(path: Path) -> Lexicon:
    """Return each word's likeliest pronunciation, or else its first."""
    return {word: options[0] for word, options in read_pronunciations(path).items()}


def read_pronunciations(path: Path) -> Pronunciations:
    """Return all of each word's pronunciations, by falling probability and then in file order."""
    # CMUdict 0.7b has one word in Latin-1. It is read with a replacement, and matches nothing.
    lines = [
        re.sub(r"^(;;;|#(\s|#|$)).*|\s#.*", "", plain(line).strip())
        for line in read_lines(path, "replace")
    ]
    commas = [match[1] for match in map(_SAVED_AS_CSV.match, lines) if match]
    comma = commas[0] if 2 * len(commas) > sum(map(bool, lines)) else None
    lines = _without_title(lines)
    _check_order_of_columns(path, lines)
    entries: dict[str, list[tuple[float, tuple[str, ...]]]] = defaultdict(list)
    questioned = []
    for number, line in enumerate(lines, start=1):
        try:
            word, odds, phones = _entry(line, comma)
        except (UserError, csv.Error) as error:
            raise UserError(f"{path}, line {number}: {error}") from None
        if "?" in line:
            questioned.append((f"{path}, line {number}", phones))
        if phones:
            entries[word].append((odds, phones))
    ranked = {
        word: [phones for _, phones in sorted(options, key=lambda option: -option[0])]
        for word, options in entries.items()
    }
    if all("".join(options[0]).isascii() for options in ranked.values()):
        check_question_marks(questioned)
    if not ranked:
        raise UserError(f"data.lexicon: {path} has no line with a word and then its phones")
    return ranked


def _items_of(line: str) -> list[str]:
    return re.findall(r'[^\s,;"]+', line)


def _is_like_a_phone(item: str) -> bool:
    has_signs = len(item) < 4 and not (item.isalpha() or item.isdigit())  # as in X-SAMPA
    return bool(ARPABET.fullmatch(item) or has_ipa(item) or has_signs)


def _is_like_a_word(item: str, letters: int) -> bool:
    """Return whether an item has so many letters in a row, and no sign of being a phone."""
    return not _is_like_a_phone(item) and re.search(rf"[^\W\d_]{{{letters}}}", item) is not None


def _without_title(lines: list[str]) -> list[str]:
    """Blank a title or a header: first lines that have words where the others have phones."""
    filled = [number for number, line in enumerate(lines) if line][:_SAMPLED_LINES]

    def has_words(number: int) -> bool:
        headword, *rest = _items_of(lines[number]) or [""]
        words = sum(_is_like_a_word(item, letters=4) for item in rest)
        phones = sum(map(_is_like_a_phone, rest))
        is_a_tag = headword[:1] in "<[{!+"
        return not is_a_tag and words > phones

    title = list(takewhile(lambda n: has_words(n) or len(_items_of(lines[n])) < 2, filled))
    entries = filled[len(title) :]
    if len(title) > _LONGEST_TITLE or 10 * sum(map(has_words, entries)) >= len(entries):
        return lines
    return ["" if number in title else line for number, line in enumerate(lines)]


def _check_order_of_columns(path: Path, lines: list[str]) -> None:
    rows = [items for items in map(_items_of, lines[:: len(lines) // _SAMPLED_LINES + 1]) if items]

    openings = Counter(items[0] for items in rows)

    def is_swapped(first: str, last: str) -> bool:
        is_a_phone = ARPABET.fullmatch(first) or has_ipa(first) or openings[first] > 2
        return bool(is_a_phone) and len(first) < 5 and _is_like_a_word(last, letters=3)

    swapped = [items for items in rows if len(items) > 1 and is_swapped(items[0], items[-1])]
    if 2 * len(swapped) > len(rows):
        raise UserError(
            f"{path} has its phones first and its words last, as in {' '.join(swapped[0])!r}: "
            "swap its two columns"
        )


def _entry(line: str, comma: str | None) -> tuple[str, float, tuple[str, ...]]:
    cells = line.split("\t") if "\t" in line else line.split(maxsplit=1)
    if comma and "\t" not in line:
        cells = next(csv.reader([line], delimiter=comma, skipinitialspace=True))
    word, *rest = [re.sub(r'^"([^"]*)"$', r"\1", cell.strip()) for cell in cells] or [""]
    word, items = re.sub(r"(?<=.)\(\d+\)$", "", word), " ".join(rest).split()
    odds = [float(item.replace(",", ".")) for item in takewhile(_NUMBER.fullmatch, items)]
    phones = tuple(items[len(odds) :])
    columns = [cell.split() for cell in rest if cell and (not _NUMBER.fullmatch(cell))]
    if odds and not (phones and len(odds) in (1, 4)):
        raise UserError("expected a word, then none, one or four probabilities, and then phones")
    if 1 < len(columns) < sum(map(len, columns)):
        raise UserError(f"{' '.join(columns[-1])!r} is in a column apart from the other phones")
    for phone in phones:
        is_word = (
            phone == word and len(phones) > 1 and len(word) > 1 and not ARPABET.fullmatch(word)
        )
        if (
            is_word
            or _NUMBER.fullmatch(phone)
            or (_ENCLOSED.fullmatch(phone) and not TAG.fullmatch(word))
        ):
            kinds = "a number, the word again, or in brackets, quotes or slashes"
            raise UserError(f"{phone} cannot be a phone: it is {kinds}")
    return word, odds[0] if odds else 1, phones
