"""Writing CSV and TSV whose text a spreadsheet will not run as a formula."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

from vinn_cli.utils.console import printable

# Apostrophes count too, so that `as_typed` can undo the guard.
_FORMULA = re.compile(r"'*[=+\-@]")


def table_text(rows: Sequence[Mapping[str, Any]], delimiter: str) -> str:
    text = io.StringIO()
    columns = list(dict.fromkeys(column for row in rows for column in row))
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    writer.writerow(map(guarded, columns))
    writer.writerows([guarded(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()


def line_text(fields: Sequence[str]) -> str:
    """Return one line of TSV, for a terminal or a file."""
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerow(
        guarded(printable(field)) for field in fields
    )
    return text.getvalue().removesuffix("\n")


def guarded(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def as_typed(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
