"""Reading FAVE's transcripts: tables with a speaker, a start, an end and a text in each row.

FAVE's own have five columns, as a speaker has both a code and a name.
"""

import csv
import re
from collections import defaultdict
from pathlib import Path

from vinn_cli.annotations.tiers import Annotation, Tier, labels_of
from vinn_cli.phones.spelling import visible
from vinn_cli.utils.errors import UserError

_SECONDS = re.compile(r"(\d+:){0,2}\d*[.,]?\d+([eE][-+]?\d\d?)?")
_Row = tuple[int, list[str]]  # a line's number, and its cells


def table_in(text: str, path: Path) -> Annotation | None:
    """Return a tier for each speaker, or None if the text, which `path` holds, is no such table."""
    lines = re.split(r"\r\n?|\n", visible(text))
    for delimiter in "\t;,":
        rows = _rows(lines, delimiter)
        timed = {column: [row for row in rows if _has_times(row[1], column)] for column in (1, 2)}
        column = 2 if len(timed[2]) >= len(timed[1]) else 1
        # Prose has commas too, so one line of it with two numbers is not enough.
        fewest = 1 if delimiter == "\t" else 2
        if len(timed[column]) >= max(fewest, len(rows) / 2):
            first_line = timed[column][0][0]
            body = [row for row in rows if row[0] >= first_line or _has_a_time(row[1], column)]
            if len(body) < len(rows) and any(rows[-len(body) - 1][1][column + 3 :]):
                body = [(line, cells[: column + 3]) for line, cells in body]  # its header has more
            return Annotation(_tiers(body, column, delimiter, path))
    return None


def _rows(lines: list[str], delimiter: str) -> list[_Row]:
    """Return the rows that are not empty. A quotation mark that is never closed stays text."""
    rows = []
    for number, line in enumerate(lines, start=1):
        try:
            cells = next(csv.reader([line], delimiter=delimiter, strict=True))
        except csv.Error:
            cells = line.split(delimiter)
        if any(cell.strip() for cell in cells):
            rows.append((number, cells))
    return rows


def _has_times(cells: list[str], column: int) -> bool:
    times = cells[column : column + 2]
    return len(cells) > column + 2 and all(_SECONDS.fullmatch(time.strip()) for time in times)


def _has_a_time(cells: list[str], column: int) -> bool:
    return any(_SECONDS.fullmatch(cell.strip()) for cell in cells[column : column + 2])


def _seconds_in(time: str) -> float:
    """Read seconds, which may follow minutes and hours, as in 1:02:03.5."""
    parts = reversed(time.replace(",", ".").split(":"))
    return sum(float(part) * 60**place for place, part in enumerate(parts))


def _tiers(rows: list[_Row], column: int, delimiter: str, path: Path) -> list[Tier]:
    """Return the speakers' tiers. `column` is that of the start, and the text follows the end."""
    said = defaultdict(list)
    for number, cells in rows:
        if not _has_times([*cells, ""], column):
            raise UserError(
                f"{path}, line {number}: expected a speaker, a start and an end in seconds, and "
                "then the text"
            )
        start, end = map(_seconds_in, cells[column : column + 2])
        speaker = cells[column - 1].strip() or cells[0].strip()
        text = delimiter.join(cells[column + 2 :]).strip(f"{delimiter} ")
        if text and end <= start:
            raise UserError(f"{path}, line {number}: it ends at {end:g} s, and starts at {start:g}")
        said[speaker].append((start, end, text))
    return [Tier(name or "text", labels_of(labels), name) for name, labels in said.items()]
