"""Praat's TextGrid, in its long or its short text form."""

import re
from collections.abc import Iterator
from pathlib import Path

from praatio.utilities.textgrid_io import getTextgridAsStr

from vinn_cli.errors import UserError
from vinn_cli.speech.annotations.tiers import Annotation, Tier, labels_of
from vinn_cli.speech.corpora.disk import read_text

# Both forms are their quoted texts and their numbers, and all else is comment. praatio's reader
# is not used: it drops a time's minus sign, and takes a truncated file for a whole one.
_TOKEN = re.compile(r'"((?:[^"]|"")*+)"|!.*|\[\s*\d*\s*\]|(?<![^\s=])([-+]?\.?\d\S*)|(")')


def read(path: Path) -> Annotation:
    with path.open("rb") as file:
        if file.read(12) == b"ooBinaryFile":
            raise UserError(f"{path} is a binary TextGrid: in Praat, choose Save as text file")
    tokens = _Tokens(read_text(path))
    try:
        if not tokens.text().startswith("ooTextFile") or tokens.text() != "TextGrid":
            raise ValueError("it does not begin as one")
        _start, _end, count = tokens.number(), tokens.number(), tokens.number()
        tiers = [_tier(tokens) for _ in range(int(count))]
        tokens.check_end()
    except (ValueError, OverflowError) as error:
        raise UserError(f"{path}, line {tokens.line}: not a whole TextGrid: {error}") from None
    return Annotation(tiers)


class _Tokens:
    def __init__(self, content: str) -> None:
        self._content, self._place = content, 0
        self._matches: Iterator[re.Match[str]] = (
            m for m in _TOKEN.finditer(content) if m.lastindex
        )

    @property
    def line(self) -> int:
        return self._content.count("\n", 0, self._place) + 1

    def text(self) -> str:
        return self._next(1, "a text in quotes").replace('""', '"')

    def number(self) -> float:
        return float(self._next(2, "a number"))

    def check_end(self) -> None:
        if match := next(self._matches, None):
            self._place = match.start()
            raise ValueError("it holds more than its sizes say")

    def _next(self, group: int, kind: str) -> str:
        match = next(self._matches, None)
        self._place = match.start() if match else len(self._content)
        if match is None or match[group] is None:
            raise ValueError(f"expected {kind}")
        return match[group]


def _tier(tokens: _Tokens) -> Tier:
    kind, name = tokens.text(), tokens.text()
    _start, _end, count = tokens.number(), tokens.number(), tokens.number()
    intervals = []
    for _ in range(int(count)):
        start = tokens.number()
        end = tokens.number() if kind == "IntervalTier" else start
        intervals.append((start, end, tokens.text()))
    return Tier(name, labels_of(intervals))


def content(tiers: list[Tier], seconds: float) -> bytes:
    span = {"xmin": 0, "xmax": seconds}
    plain = [
        {"class": "IntervalTier", "name": tier.name, **span, "entries": list(tier.labels)}
        for tier in tiers
    ]
    return getTextgridAsStr(span | {"tiers": plain}, "long_textgrid", True).encode()
