"""The description of a table, independent of the format in which it is printed."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from vinn_cli.utils.console import printable

if TYPE_CHECKING:
    import pandas as pd


class Column(NamedTuple):
    key: str
    title: str
    number_format: str | None = None  # None means text, which is aligned left
    least: str | None = None  # the key whose least value is the best
    math: bool = False  # whether its text holds equations
    is_detail: bool = False  # whether it may move to a second table, to save width

    def cell(self, value: Any) -> str:
        is_text = value is None or isinstance(value, str)
        return one_line(value or "") if is_text else format(value, self.number_format or "")


class Table(NamedTuple):
    caption: str
    columns: Sequence[Column]
    records: Sequence[dict[str, Any]]
    note: str = ""
    footer: str = ""  # a sentence on its own, directly below the rows
    max_width: int | None = None  # in characters, for the text format alone

    def cells(self) -> "pd.DataFrame":
        """Return the formatted cells, with the columns' keys as the frame's columns."""
        values = as_frame(self.records, [column.key for column in self.columns])
        return values.assign(**{c.key: values[c.key].map(c.cell) for c in self.columns})


def as_frame(records: Sequence[dict[str, Any]], keys: list[str] | None = None) -> "pd.DataFrame":
    """Return a frame in which each value keeps its type, and a missing value is None."""
    import pandas as pd  # imported late, to keep `--help` fast

    frame = pd.DataFrame(list(records), columns=keys, dtype=object)
    return frame.where(frame.notna(), None)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))
