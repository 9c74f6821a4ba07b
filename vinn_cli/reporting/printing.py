"""Printing of tables as text, Markdown, CSV, LaTeX or JSON.

Text in a cell is escaped, so that no format takes it for markup or a formula.
"""

import json
import math
import re
import textwrap
from collections.abc import Sequence
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from vinn_cli.reporting.latex import latex_text
from vinn_cli.reporting.table import Table, as_frame, one_line
from vinn_cli.utils.spreadsheet import guarded

FORMATS = ("table", "markdown", "csv", "latex", "json")
_GAP = 2  # characters between two columns
_NARROWEST_TEXT = 12  # a column of text is never wrapped to fewer characters


def print_records(tables: Sequence[Table], format_name: str) -> None:
    """Print the tables. CSV and JSON hold every key of the records, unrounded, and no captions."""
    records = [record for table in tables for record in table.records]
    if format_name == "json":
        print(json.dumps(records, indent=1, allow_nan=False))
    elif format_name == "csv":
        text = as_frame(records).map(_csv_cell).to_csv(index=False, lineterminator="\n")
        print(text if records else "", end="")
    elif format_name == "latex":
        print(latex_text(tables), end="")
    else:
        printer = {"table": _print_text, "markdown": _print_markdown}
        for index, table in enumerate(tables):
            if index:
                print()
            printer[format_name](table)


def _csv_cell(value: Any) -> str:
    if isinstance(value, list):
        value = " ".join(map(str, value))
    if isinstance(value, str):
        value = guarded(one_line(value))
    return "" if value is None else str(value)


def _print_text(table: Table) -> None:
    """Print a table as text. If it is too wide, its detail columns follow in a second table."""
    console = Console(highlight=False)
    room = table.max_width or math.inf
    if table.max_width and console.is_terminal:
        room = min(room, console.width)
    details = [column for column in table.columns if column.is_detail]
    if not details or _total_width(_column_widths(table)) <= room:
        _print_grid(table)
        return
    _print_grid(table._replace(columns=[c for c in table.columns if not c.is_detail]))
    print()
    columns = [table.columns[0], *details]  # the first column names the line
    caption = "More about each line of the table above."
    _print_grid(Table(caption, columns, table.records, max_width=table.max_width))


def _column_widths(table: Table) -> list[int]:
    """Return the width that each column needs if its title wraps and its cells do not."""
    cells = table.cells()
    return [
        max(map(cell_len, [*cells[column.key], *column.title.split(), " "]))
        for column in table.columns
    ]


def _total_width(widths: list[int]) -> int:
    return sum(widths) + _GAP * len(widths)


def _print_grid(table: Table) -> None:
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    widths, least_widths = _column_widths(table), []
    for column, width in zip(table.columns, widths, strict=True):
        # Titles wrap, and so does text if there is too little room. A number is never cut.
        is_text = column.number_format is None
        least_widths.append(min(width, _NARROWEST_TEXT) if is_text else width)
        grid.add_column(
            Text("\n".join(textwrap.wrap(column.title, width))),
            justify="left" if is_text else "right",
            no_wrap=not is_text,
            overflow="fold",
        )
    for row in table.cells().itertuples(index=False):
        grid.add_row(*map(Text, row))
    console = Console(highlight=False)
    room = console.width if console.is_terminal else max(console.width, _total_width(widths))
    if table.max_width:
        # A file or a pipe gets the same text, whatever the width of the window.
        room = min(room, table.max_width) if console.is_terminal else table.max_width
    console.width = max(room, _total_width(least_widths))
    console.print(Text(one_line(table.caption), style="bold"))
    console.print(grid)
    for paragraph in filter(None, [table.footer, table.note]):
        console.print(Text(one_line(paragraph)))


def _markdown(text: str) -> str:
    # An underscore inside a word, as in a setting's name, starts no emphasis.
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def _print_markdown(table: Table) -> None:
    titles = [_markdown(column.title) for column in table.columns]
    rule = ["---" if column.number_format is None else "---:" for column in table.columns]
    print(f"**{_markdown(one_line(table.caption))}**\n")
    for row in (titles, rule, *table.cells().map(_markdown).to_numpy()):
        print(f"| {' | '.join(row)} |")
    for paragraph in filter(None, [table.footer, table.note]):
        print(f"\n{_markdown(one_line(paragraph))}")
