"""A table, apart from any format."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from vinn_cli.console import printable


class Column(NamedTuple):
    key: str
    title: str
    number_format: str | None = None  # None for text, which is set flush left
    least: str | None = None  # the key whose least value is the best
    math: bool = False  # whether its text holds equations


class Table(NamedTuple):
    caption: str
    columns: Sequence[Column]
    records: Sequence[dict[str, Any]]
    note: str = ""

    def cells(self, escape: Callable[[str], str] = str) -> list[list[str]]:
        """The titles, then the records."""
        rows = [[column.title for column in self.columns]]
        rows += [[_cell(record, column) for column in self.columns] for record in self.records]
        return [[escape(one_line(cell)) for cell in row] for row in rows]


def _cell(record: dict[str, Any], column: Column) -> str:
    value = record.get(column.key)
    if value is None or isinstance(value, str):
        return value or ""
    return format(value, column.number_format or "")


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))
