"""The style of the figures, and the saving of them."""

import io
import logging
import math
import re
import textwrap
import warnings
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vinn_cli.utils.console import printable
from vinn_cli.utils.errors import UserError, listed
from vinn_cli.utils.replacing import FORCED, Found, on_record, reason_to_keep, write_on_record

log = logging.getLogger(__name__)

WIDTH = 3.4  # inches
# These are Okabe and Ito's colours. Lightness and line style tell them apart in grey too.
COLOURS = ("#000000", "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
FIRST: dict[str, Any] = {"color": "#0072b2"}
SECOND: dict[str, Any] = {"color": "#e69f00", "linestyle": "--"}
GUIDE: dict[str, Any] = {"color": "black", "linestyle": ":", "linewidth": 0.8}
MARKED: list[dict[str, Any]] = [
    FIRST | {"marker": "o"},
    SECOND | {"marker": "s"},
    GUIDE | {"marker": "^"},
]
GREY = "#bbbbbb"

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a dollar sign in a name must not start mathematics
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 7,
    "figure.labelsize": 7,
    "figure.titlesize": 8,
    "font.size": 7,
    "legend.frameon": False,
    "lines.linewidth": 1,
    "lines.markersize": 3,
    "image.cmap": "cividis",
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "vinn",
}
_PIECE = re.compile(r".+?(?:[_=,/]|\.(?!\d)|$)")  # a number stays whole
_DASHES, _MARKERS = ("-", "--", ":"), "os^Dv"
_MOST_LINES = 5
_UNDATED = {"png": {}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}


class Gallery(ExitStack):
    """A context in which figures are made and saved.

    A file that must not be replaced does not stop the other figures. It is reported on exit.
    """

    def __init__(self, folder: Path, format_name: str, source: str, force: bool) -> None:
        """`source` is a digest of the input that the figures show."""
        super().__init__()
        self._folder, self._format, self._source, self._force = folder, format_name, source, force
        self._kept: list[str] = []

    def __enter__(self) -> Self:
        self._folder.mkdir(parents=True, exist_ok=True)
        self.callback(self._report_kept)
        self.enter_context(matplotlib.rc_context(_STYLE))
        self.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "Glyph .* missing")
        return self

    def save(self, name: str, title: str, figure: Figure | None) -> None:
        if not figure:
            return
        figure.suptitle(wrapped(title, 46), fontweight="bold")
        path, drawn = self._folder / f"{name}.{self._format}", io.BytesIO()
        figure.savefig(drawn, format=self._format, dpi=220, metadata=_UNDATED[self._format])

        def examine(earlier: Path) -> Found:
            is_alike = earlier.read_bytes() == drawn.getvalue()
            return Found.SAME_INPUT if is_alike else on_record(earlier, self._source)

        if reason := reason_to_keep(path, examine, FORCED if self._force else ()):
            self._kept.append(f"{path} {reason.value}")
        else:
            write_on_record(path, drawn.getvalue(), self._source)
            log.info("Drew %s", path)

    def _report_kept(self) -> None:
        if self._kept:
            raise UserError(
                f"{len(self._kept)} figure(s) not drawn; choose another folder, or add --force:"
                f"{listed(self._kept, most=10)}"
            )


def wrapped(text: str, width: int) -> str:
    """Wrap a label. A setting that is too long for a line breaks after a `.`, `_` or `=`."""
    lines = [""]
    for word in printable(text).split():
        pieces = _PIECE.findall(word) if len(word) > width else [word]
        for number, piece in enumerate(pieces):
            joined = f"{lines[-1]} {piece}".lstrip() if number == 0 else lines[-1] + piece
            if len(joined) <= width:
                lines[-1] = joined
            else:
                lines += textwrap.wrap(piece, width)
    lines = [line for line in lines if line]
    ellipsis = " ..." if len(lines) > _MOST_LINES else ""
    return "\n".join(lines[:_MOST_LINES]) + ellipsis


def line_styles(methods: Sequence[Hashable]) -> list[dict[str, Any]]:
    """Return a style for each line, given its method. Neighbours differ in colour and marker.

    A method's lines, such as its runs and their ensemble, differ from each other in their dashes.
    """
    distinct, styles = list(dict.fromkeys(methods)), []
    has_ensembles = len(distinct) < len(methods)
    for place, method in enumerate(methods):
        number = distinct.index(method)
        dashes = methods[:place].count(method) if has_ensembles else number
        styles.append(
            {
                "color": COLOURS[number % len(COLOURS)],
                "linestyle": _DASHES[dashes % len(_DASHES)],
                "marker": _MARKERS[number % len(_MARKERS)],
            }
        )
    return styles


def add_legend(figure: Figure, lines: Sequence[Artist], names: list[str]) -> None:
    """Put a legend below the panels, and make the figure taller by its height."""
    labels = [wrapped(name, 26) for name in names]
    # Lines and labels are given, because by default a legend omits names that begin with _.
    figure.legend(lines, labels, loc="outside lower center", ncols=2, fontsize=6, handlelength=2.6)
    height = sum(0.1 * label.count("\n") + 0.14 for label in labels) / 2
    figure.set_figheight(figure.get_figheight() + height)


def single(height: float) -> tuple[Figure, Axes]:
    figure = Figure((WIDTH, height), layout="constrained")
    return figure, figure.subplots()


def panels(titles: list[str], **options: Any) -> tuple[Figure, list[Axes]]:
    columns = min(len(titles), 2)
    titles = [wrapped(title, 46 // columns) for title in titles]
    height = 1.75 / columns + 0.3 + 0.11 * max(title.count("\n") for title in titles)
    rows = math.ceil(len(titles) / columns)
    figure = Figure((WIDTH, height * rows + 0.8), layout="constrained")
    grid = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for axes, title in zip(grid, titles, strict=False):
        axes.set_title(title)
    for spare in grid[len(titles) :]:
        spare.set_axis_off()
    return figure, grid[: len(titles)]
