"""A pronouncing lexicon. Each line is a headword, none, one or four probabilities, and phones."""

import csv
import re
from itertools import takewhile
from pathlib import Path

from vinn_cli.errors import UserError
from vinn_cli.speech.corpora.disk import read_lines
from vinn_cli.speech.corpora.spelling import check_question_marks, visible

TAG = re.compile(r"<[^\s<>]+>|\[[^\s\[\]]+\]")
ARPABET = re.compile(
    r"(a[aehowy]|e[hry]|i[hy]|o[wy]|u[hw])[012]?|[bdfgklmnprstvwyz]|[cdhjstz]h|ng|sil|spn|nsn", re.I
)
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.I)
_ENCLOSED = re.compile(r"""[\[(/].*|.*[\])/"]|<.+>|\{.+\}|'.+'""")
_SAVED_AS_CSV = re.compile(r'"?[^\s,;"]+"?([,;])')

Lexicon = dict[str, tuple[str, ...]]


def plain(text: str) -> str:
    return visible(text).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


def read_lexicon(path: Path) -> Lexicon:
    """Each word's likeliest pronunciation, or else its first."""
    # CMUdict 0.7b has one word in Latin-1, which then matches none.
    lines = [
        re.sub(r"^(;;;|#(\s|#|$)).*|\s#.*", "", plain(line).strip())
        for line in read_lines(path, "replace")
    ]
    commas = [match[1] for match in map(_SAVED_AS_CSV.match, lines) if match]
    comma = commas[0] if 2 * len(commas) > sum(map(bool, lines)) else None
    best: dict[str, tuple[float, tuple[str, ...]]] = {}
    questioned = []
    for number, line in enumerate(lines, start=1):
        try:
            word, odds, phones = _entry(line, comma)
        except (UserError, csv.Error) as error:
            raise UserError(f"{path}, line {number}: {error}") from None
        if "?" in line:
            questioned.append((f"{path}, line {number}", phones))
        if phones and (word not in best or odds > best[word][0]):
            best[word] = odds, phones
    if all("".join(phones).isascii() for _, phones in best.values()):
        check_question_marks(questioned)
    if not best:
        raise UserError(f"data.lexicon: {path} has no line with a word and then its phones")
    return {word: phones for word, (_, phones) in best.items()}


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
