"""Parsing a manifest's rows, from a table as spreadsheets save it or from JSON lines."""

import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from vinn_cli.utils.errors import UserError
from vinn_cli.utils.text_files import read_lines, read_text

PATH_COLUMNS = ("path", "audio_filepath", "file_name", "wav", "audio_file")
PHONE_COLUMNS, TEXT_COLUMNS = ("phones", "phn", "ipa"), ("text", "sentence", "transcription", "wrd")
JSON_SUFFIXES = (".json", ".jsonl")
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# This matches a cell that is properly quoted, or one that only starts with a quotation mark.
_QUOTED_OR_STRAY = re.compile(
    r'(?:^|(?<=\t)) *(?:"(?:[^"\n]|"")*+"(?=\t|$)|"(?:[^"\t]|"")*+"(?=\t|$)|(?P<stray>"[^\t\n]*))',
    re.MULTILINE,
)


class Row(NamedTuple):
    line: int
    cells: dict[str, str]
    problem: str | None = None


def read_rows(path: Path) -> list[Row]:
    return list(_json_rows(path) if path.suffix.lower() in JSON_SUFFIXES else _table_rows(path))


def _column(title: str) -> str:
    return re.sub(r"[\s-]+", "_", title.strip().lower())


def _json_rows(path: Path) -> Iterator[Row]:
    """Yield a row for each JSON object, with or without the brackets and commas of an array."""
    decoder = json.JSONDecoder(parse_constant=lambda _: None)  # pandas writes NaN for no value
    text, gap = read_text(path), re.compile(r"[\s,\[\]\ufeff]*")
    line, counted, place = 1, 0, 0
    while (place := gap.match(text, place).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, place), place
        try:
            value, place = decoder.raw_decode(text, place)
        except (ValueError, RecursionError) as error:
            raise UserError(
                f"{path}, line {line}: not JSON ({getattr(error, 'msg', error)})"
            ) from None
        if not isinstance(value, dict):
            raise UserError(
                f"{path}, line {line}: expected an object, with audio_filepath and text"
            )
        yield Row(line, {_column(key): _as_cell(item) for key, item in value.items()})


def _as_cell(value: Any) -> str:
    if value is None:
        return ""
    items = value if isinstance(value, list) else [value]
    return " ".join(map(str, items)).strip()


def _table_rows(path: Path) -> Iterator[Row]:
    with path.open("rb") as file:
        if file.read(4) in _WORKBOOKS:
            raise UserError(f"{path} is a spreadsheet's workbook: save the sheet as CSV UTF-8")
    lines = read_lines(path)
    for number, line in enumerate(lines, start=1):
        if len(line) > (limit := csv.field_size_limit()):
            raise UserError(f"{path}, line {number}: too long; the limit is {limit:,} characters")
    header_line, delimiter, header = _find_header(path, lines)
    body = "".join(lines[header_line:])
    if delimiter == "\t":  # a quotation mark that pairs with none is text, as in X-SAMPA
        body = _QUOTED_OR_STRAY.sub(_quoted, body)
    reader = csv.reader(
        re.findall(r".*\n?", body), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    number = header_line + 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            named = dict(zip(header, cells + [""] * len(header), strict=False))
            if any("\n" in named.get(column, "") for column in PATH_COLUMNS + PHONE_COLUMNS):
                raise csv.Error
            # A cell's second line that has a row's separators is a row that a quote has swallowed.
            if any(cell.partition("\n")[2].count(delimiter) >= len(header) - 1 for cell in cells):
                raise csv.Error
            if any(cells[len(header) :]):
                problem = (
                    f"{len(cells)} cells under {len(header)} headers; put spaces between phones"
                )
                yield Row(number, named, problem)
            elif any(cells) and list(map(_column, cells)) != header:
                yield Row(number, named)
            number = header_line + reader.line_num + 1
    except csv.Error:
        raise UserError(f"{path}, line {number}: a quotation mark is not closed") from None


def _quoted(match: re.Match[str]) -> str:
    return '"' + match["stray"].replace('"', '""') + '"' if match["stray"] else match[0]


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines, start=1):
        for delimiter in "\t,;|":
            titles = {_column(cell.strip().strip('"')) for cell in line.split(delimiter)}
            if titles.intersection(PATH_COLUMNS) and titles.intersection(
                PHONE_COLUMNS + TEXT_COLUMNS
            ):
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                header = list(map(_column, cells))
                for name in ("path", "phones", "speaker", "split", "start", "end", "channel"):
                    if header.count(name) > 1:
                        raise UserError(f"{path}, line {number}: two columns are named {name}")
                return number, delimiter, header
    first = next((line.strip()[:80] for line in lines if line.strip()), "")
    hint = ". Name JSON lines .jsonl" if first.startswith("{") else ""
    raise UserError(
        f"{path} needs a header with the columns path and phones (or text), separated by tabs, "
        f"commas or semicolons; it begins with {first!r}{hint}"
    )
