"""The tables that the recipes of alignment print, with a line for each figure."""

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from vinn_cli.utils.spreadsheet import table_text

Figures = Iterator[tuple[str, float]]


def percent(outcomes: ArrayLike) -> float:
    return 100 * float(np.mean(np.asarray(outcomes)))


def print_figures(*groups: Figures) -> None:
    figures = itertools.chain(*groups)
    rows = [{"case": case, "figure": round(float(figure), 3)} for case, figure in figures]
    print(table_text(rows, ","), end="")
