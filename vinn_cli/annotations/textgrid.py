"""Reading Praat's TextGrid in its long, short or chronological text form, and writing it."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from praatio.utilities.textgrid_io import getTextgridAsStr

from vinn_cli.annotations.tiers import (
    Annotation,
    Label,
    Tier,
    has_points,
    labels_of,
    without_overlaps,
)
from vinn_cli.utils.errors import UserError
from vinn_cli.utils.text_files import decoded, read_text

# Each form is its quoted texts and its numbers, and all else is comment. praatio's reader is not
# used: it drops a time's minus sign, and takes a truncated file for a whole one.
_TOKEN = re.compile(r'"((?:[^"]|"")*+)"|!.*|\[\s*\d*\s*\]|(?<![^\s=])([-+]?\.?\d\S*)|(")')
_CHRONOLOGICAL = "Praat chronological TextGrid text file"
_TIER_IN_A_COMMENT = re.compile(r"^! tier (vinn): (.*)", re.MULTILINE)
_PRAAT_KEYWORDS = re.compile(
    r"File type|Object class|xmin|xmax|tiers\?|<exists>|size|item|class|name|intervals|text"
    r"|points|number|time|mark|\[\s*\d*\s*\]|[=:\s]"
)


class _WholeTier(NamedTuple):
    """A tier with its empty intervals, and with its texts as they were typed."""

    kind: str
    name: str
    start: float
    end: float
    entries: list[tuple[float, float, str]]


class _Grid(NamedTuple):
    start: float
    end: float
    tiers: list[_WholeTier]


def read(path: Path) -> Annotation:
    with path.open("rb") as file:
        if file.read(12) == b"ooBinaryFile":
            raise UserError(f"{path} is a binary TextGrid: in Praat, choose Save as text file")
    tokens = _Tokens(text := _text_of(path))
    try:
        grid = _grid(tokens)
    except (ValueError, OverflowError) as error:
        raise UserError(f"{path}, line {tokens.line}: not a whole TextGrid: {error}") from None
    tiers = [Tier(tier.name, labels_of(tier.entries)) for tier in grid.tiers]
    for name, label in _TIER_IN_A_COMMENT.findall(text):
        tiers.append(Tier(name, [Label(grid.start, grid.end, label.strip().replace("'", '"'))]))
    return Annotation(tiers, start=grid.start, end=grid.end)


def _text_of(path: Path) -> str:
    try:
        return read_text(path)
    except UserError as error:
        raise UserError(
            f"{error}. In Praat, choose UTF-8 under Text writing settings (or preferences), and "
            "then open the file and save it again"
        ) from None


def outline(content: bytes) -> str:
    """Return a canonical text of a file that `read` accepts, for detecting edits.

    It includes any note that was typed between the values.
    """
    grid = _grid(_Tokens(text := decoded(content)))
    between = _TOKEN.sub(lambda token: "" if token.lastindex else token[0], text)
    # Praat heads each entry of this form with a comment of its own.
    notes = "" if text.startswith(f'"{_CHRONOLOGICAL}') else _PRAAT_KEYWORDS.sub("", between)
    return json.dumps([grid, notes])


class _Tokens:
    def __init__(self, content: str) -> None:
        self._content, self._place = content, 0
        self._matches: Iterator[re.Match[str]] = (
            m for m in _TOKEN.finditer(content) if m.lastindex
        )
        self._coming = next(self._matches, None)

    @property
    def line(self) -> int:
        return self._content.count("\n", 0, self._place) + 1

    @property
    def are_left(self) -> bool:
        return self._coming is not None

    def text(self) -> str:
        return self._next(1, "a text in quotes").replace('""', '"')

    def number(self) -> float:
        """Return the next number, rounded to a nanosecond, as programs differ in precision."""
        return round(float(self._next(2, "a number")), 9)

    def check_end(self) -> None:
        if self._coming:
            self._place = self._coming.start()
            raise ValueError("it holds more than its sizes say")

    def _next(self, group: int, kind: str) -> str:
        match, self._coming = self._coming, next(self._matches, None)
        self._place = match.start() if match else len(self._content)
        if match is None or match[group] is None:
            raise ValueError(f"expected {kind}")
        return match[group]


def _grid(tokens: _Tokens) -> _Grid:
    is_chronological = (form := tokens.text()) == _CHRONOLOGICAL
    if not (is_chronological or (form.startswith("ooTextFile") and tokens.text() == "TextGrid")):
        raise ValueError("it does not begin as one")
    grid = _Grid(tokens.number(), tokens.number(), [])
    for _ in range(int(tokens.number())):
        tier = _WholeTier(tokens.text(), tokens.text(), tokens.number(), tokens.number(), [])
        for _ in range(0 if is_chronological else int(tokens.number())):
            _read_entry(tokens, tier)
        grid.tiers.append(tier)
    if is_chronological:
        _read_in_order_of_time(tokens, grid.tiers)
    tokens.check_end()
    return grid


def _read_entry(tokens: _Tokens, tier: _WholeTier) -> None:
    start = tokens.number()
    end = tokens.number() if tier.kind == "IntervalTier" else start
    tier.entries.append((start, end, tokens.text()))


def _read_in_order_of_time(tokens: _Tokens, tiers: list[_WholeTier]) -> None:
    """Read the chronological form, in which each entry follows its tier's number.

    This form has no counts, so truncation shows only as intervals that do not fill their tier.
    """
    while tokens.are_left:
        if not 1 <= (number := int(tokens.number())) <= len(tiers):
            raise ValueError(f"it has no tier {number}")
        _read_entry(tokens, tiers[number - 1])
    for kind, name, _, end, entries in tiers:
        if kind == "IntervalTier" and not (entries and entries[-1][1] == end):
            raise ValueError(f"the tier {name} stops before its end")


def content(tiers: list[Tier], end: float, start: float = 0) -> bytes:
    """Return the bytes of a TextGrid. It is longer than its given times if a label needs that."""
    tiers = [tier if has_points(tier) else without_overlaps(tier) for tier in tiers]
    times = [start, end, *(time for tier in tiers for label in tier.labels for time in label[:2])]
    span = {"xmin": min(times), "xmax": max(times)}
    plain = [{"name": tier.name, **span, **_entries_of(tier)} for tier in tiers]
    return getTextgridAsStr(span | {"tiers": plain}, "long_textgrid", True).encode()


def _entries_of(tier: Tier) -> dict[str, object]:
    if has_points(tier):
        return {"class": "TextTier", "entries": [(time, text) for time, _, text in tier.labels]}
    return {"class": "IntervalTier", "entries": list(tier.labels)}


def as_comment(tier: Tier) -> bytes:
    """Return a tier of one label as a last line, which `read` reads and other programs pass over.

    It has no quotation mark, because some readers take the file's last one for a label's end.
    """
    text = tier.labels[0].text.replace('"', "'")
    return f"! tier {tier.name}: {text}\n".encode()
