"""A table of recordings and their phones, as people and spreadsheets save it."""

import csv
import io
import logging
import unicodedata
from collections import Counter, defaultdict
from pathlib import Path

from vinn_cli.errors import UserError
from vinn_cli.speech.corpora.disk import read_text
from vinn_cli.speech.corpus import Corpus, Utterance

log = logging.getLogger(__name__)

_COLUMNS = ("path", "phones", "speaker", "split")
_SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "validation", "val", "dev"], "valid"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def read_manifest(path: Path, title: str | None) -> Corpus:
    lines = io.StringIO(read_text(path), newline=None).readlines()
    header_line, delimiter, header = _find_header(path, lines)
    utterances, problems = [], []
    for number, cells in _rows(path, lines, header_line, delimiter, header):
        if not any(cells) or [cell.lower() for cell in cells] == header:
            continue
        try:
            utterances.append(_utterance(path.parent, header, cells))
        except UserError as error:
            problems.append(f"{path}, line {number}: {error}")
    if not utterances and not problems:
        raise UserError(f"{path} has no rows under its header")
    name = title or (path.parent.name if path.stem.lower() == "manifest" else path.stem)
    _warn_of_overlap(utterances)
    return Corpus(name or path.stem, utterances, problems)


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines, start=1):
        for delimiter in "\t,;":
            header = [cell.strip().strip('"').strip().lower() for cell in line.split(delimiter)]
            if "path" in header and "phones" in header:
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                header = [cell.strip().lower() for cell in cells]
                if repeated := [name for name in _COLUMNS if header.count(name) > 1]:
                    raise UserError(f"{path}, line {number}: two columns are named {repeated[0]}")
                return number, delimiter, header
    first = next((line.strip()[:80] for line in lines if line.strip()), "")
    raise UserError(
        f"{path} needs a header with the columns path and phones, separated by tabs, commas or "
        f"semicolons; it begins with {first!r}"
    )


def _rows(
    path: Path, lines: list[str], header_line: int, delimiter: str, header: list[str]
) -> list[tuple[int, list[str]]]:
    """Each row with its line number. Quotes that do not pair up are text, as in X-SAMPA."""
    body, phones = lines[header_line:], header.index("phones")
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows = [(header_line + reader.line_num, cells) for cells in reader]
        swallowed = [n for n, cells in rows if "\n" in "".join(cells[phones : phones + 1]).strip()]
        trouble = swallowed[0] if swallowed else None
    except csv.Error:
        trouble = header_line + reader.line_num
    if trouble is not None:
        if delimiter != "\t":
            raise UserError(f"{path}, line {trouble}: a quotation mark here or above is not closed")
        rows = [(number, line.split("\t")) for number, line in enumerate(body, header_line + 1)]
    return [(number, [cell.strip() for cell in cells]) for number, cells in rows]


def _utterance(folder: Path, header: list[str], cells: list[str]) -> Utterance:
    if any(cells[len(header) :]):
        raise UserError(
            f"{len(cells)} cells under {len(header)} headers; put spaces between phones"
        )
    row = defaultdict(str, zip(header, cells, strict=False))
    for column in ("path", "phones"):
        if not row[column] or "\0" in row[column]:
            raise UserError(f"no {column}")
    split = _SPLIT_NAMES.get(row["split"].lower()) if "split" in header else "train"
    if split is None:
        raise UserError(f"the split is {row['split']!r}, and must be train, valid or test")
    name = row["path"].replace("\\", "/")
    phones = tuple(unicodedata.normalize("NFC", row["phones"]).split())
    return Utterance(name, folder / name, row["speaker"], phones, split)


def _warn_of_overlap(utterances: list[Utterance]) -> None:
    splits = Counter(speaker for speaker, _ in {(u.speaker, u.split) for u in utterances})
    if shared := sorted(speaker for speaker, count in splits.items() if speaker and count > 1):
        log.warning(
            "%d speaker(s) are in more than one split, which flatters the test error: %s",
            len(shared),
            ", ".join(shared[:10]),
        )
    listings = Counter(utterance.id for utterance in utterances)
    if repeated := [name for name, count in listings.items() if count > 1]:
        log.warning("%d recording(s) are listed twice or more: %s", len(repeated), repeated[0])
