"""Records as a terminal table, Markdown, CSV, LaTeX or JSON. Any text in them stays text."""

import json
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


def print_records(tables: Sequence[Table], format_name: str) -> None:
    """CSV and JSON hold every key of the records, unrounded, and no captions."""
    records = [record for table in tables for record in table.records]
    if format_name == "json":
        print(json.dumps(records, indent=1, allow_nan=False))
    elif format_name == "csv":
        text = as_frame(records).map(_csv_cell).to_csv(index=False, lineterminator="\n")
        print(text if records else "", end="")
    elif format_name == "latex":
        print(latex_text(tables), end="")
    else:
        printer = {"table": _print_rich, "markdown": _print_markdown}
        for index, table in enumerate(tables):
            print("\n" * bool(index), end="")
            printer[format_name](table)


def _csv_cell(value: Any) -> str:
    if isinstance(value, list):
        value = " ".join(map(str, value))
    return (
        "" if value is None else str(guarded(one_line(value)) if isinstance(value, str) else value)
    )


def _print_rich(table: Table) -> None:
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    console, cells, widths = Console(highlight=False), table.cells(), []
    for column in table.columns:
        # Titles wrap, and so does text on a narrow terminal; a number is never cut.
        widths.append(max(map(cell_len, [*cells[column.key], *column.title.split(), " "])))
        is_text = column.number_format is None
        grid.add_column(
            Text("\n".join(textwrap.wrap(column.title, widths[-1]))),
            justify="left" if is_text else "right",
            no_wrap=not is_text,
            overflow="fold",
        )
    for row in cells.itertuples(index=False):
        grid.add_row(*map(Text, row))
    whole = sum(widths) + 2 * len(widths)
    slack = sum(
        max(0, w - 12)
        for w, c in zip(widths, table.columns, strict=True)
        if c.number_format is None
    )
    console.width = max(console.width, whole - slack if console.is_terminal else whole)
    console.print(Text(one_line(table.caption), style="bold"))
    console.print(grid)
    if table.note:
        console.print(Text(one_line(table.note)))


def _markdown(text: str) -> str:
    # An underscore inside a word, as in a setting's name, starts no emphasis.
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def _print_markdown(table: Table) -> None:
    titles = [_markdown(column.title) for column in table.columns]
    rule = ["---" if column.number_format is None else "---:" for column in table.columns]
    print(f"**{_markdown(one_line(table.caption))}**\n")
    for row in (titles, rule, *table.cells().map(_markdown).to_numpy()):
        print(f"| {' | '.join(row)} |")
    if table.note:
        print(f"\n{_markdown(one_line(table.note))}")
