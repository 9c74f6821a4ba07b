"""A table, apart from any format."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from vinn_cli.utils.console import printable

if TYPE_CHECKING:
    import pandas as pd


class Column(NamedTuple):
    key: str
    title: str
    number_format: str | None = None  # None for text, which is set flush left
    least: str | None = None  # the key whose least value is the best
    math: bool = False  # whether its text holds equations

    def cell(self, value: Any) -> str:
        is_text = value is None or isinstance(value, str)
        return one_line(value or "") if is_text else format(value, self.number_format or "")


class Table(NamedTuple):
    caption: str
    columns: Sequence[Column]
    records: Sequence[dict[str, Any]]
    note: str = ""

    def cells(self) -> "pd.DataFrame":
        """As text, under the columns' keys."""
        values = as_frame(self.records, [column.key for column in self.columns])
        return values.assign(**{c.key: values[c.key].map(c.cell) for c in self.columns})


def as_frame(records: Sequence[dict[str, Any]], keys: list[str] | None = None) -> "pd.DataFrame":
    """Each value keeps its type, and one that is missing is None."""
    import pandas as pd  # `--help` does without it

    frame = pd.DataFrame(list(records), columns=keys, dtype=object)
    return frame.where(frame.notna(), None)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))
