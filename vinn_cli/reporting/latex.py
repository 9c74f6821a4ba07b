"""LaTeX tables for a paper, with booktabs rules, aligned decimals and the best value in bold."""

import re
import textwrap
import unicodedata
from collections.abc import Sequence
from string import Template

from vinn_cli.reporting.table import Column, Table, one_line

_SIGMA = "\N{GREEK SMALL LETTER SIGMA}"
_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"},
    **{"`": r"\textasciigrave{}", '"': r"\texttt{\char34}", "†": r"$^\dagger$"},
    **{"μ": r"$\mu$", _SIGMA: r"$\sigma$", "²": "$^2$", "±": r"$\pm$"},
}
_SYMBOLS = {"μ": r"\mu", _SIGMA: r"\sigma", f"{_SIGMA}²": r"\sigma^2"}
_EQUATION = re.compile(rf"(?<!\w)(μ|{_SIGMA}²?|[a-z])=(-?[\d./]+)(?:e\+?(-?)0*(\d+))?(?![\w.])")
_NUMBER = re.compile(r"([-+]?\d[\d,]*(?:\.\d+)?)(.*)")
_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_LETTERS = "ßæøœłÆØŒŁ–—‘’“”"  # noqa: RUF001
_WIDEST_TEXT = 40  # in characters; a wider column is wrapped
_EMS_PER_CHARACTER = 0.52

# \@nodocument becomes \relax at \begin{document}.
_OPENING = r"""% Needs \usepackage{booktabs}. Paste a table, \input this file, or compile it alone.
\expandafter\ifx\csname @nodocument\endcsname\relax\def\vinnend{}\else
\documentclass{article}\usepackage{booktabs,graphicx}\usepackage[margin=15mm]{geometry}
\def\vinnend{\end{document}}\begin{document}\fi"""
_TABLE = Template(r"""\begin{table}[htbp]
\centering\scriptsize\setlength{\tabcolsep}{3pt}
\caption{$caption}\smallskip
\sbox0{\begin{tabular}{$columns}
\toprule
$titles
\midrule
$rows
\bottomrule
\end{tabular}}
% Too wide, it shrinks if graphicx is loaded, and else spreads into both margins.
\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi
\makebox[\linewidth]{\usebox0}$footer
\end{table}""")


def latex_text(tables: Sequence[Table]) -> str:
    return "\n\n".join([_OPENING, *map(_table, tables), "\\vinnend\n"]) if tables else ""


def _escaped(text: str) -> str:
    return "".join(map(_character, unicodedata.normalize("NFC", text))).replace("--", "-{}-")


def _character(character: str) -> str:
    """Escape a character. One that pdfLaTeX's usual fonts lack is written as its code point."""
    parts = unicodedata.normalize("NFD", character)
    is_latin = parts[0].isascii() and ord(character) < 0x180 and set(parts[1:]) <= set(_ACCENTS)
    known = is_latin or character in _LETTERS
    return _ESCAPES.get(character, character if known else f"{{[}}U+{ord(character):04X}]")


def _prose(text: str) -> str:
    """Escape one of the report's own texts, such as a title, and set L^E and L^C as mathematics."""
    return re.sub(r"L\\textasciicircum\{\}([EC])", r"$L^\1$", _escaped(text))


def _with_equations(text: str) -> str:
    pieces, end = [], 0
    for match in _EQUATION.finditer(text):
        symbol, number, sign, power = match.groups()
        number += rf"\times10^{{{sign}{power}}}" if power else ""
        pieces += [
            _escaped(text[end : match.start()]),
            f"${_SYMBOLS.get(symbol, symbol)}={number}$",
        ]
        end = match.end()
    return "".join(pieces) + _escaped(text[end:])


def _number(text: str, is_best: bool) -> str:
    """Split a number over two cells, so that the numbers line up whatever follows them."""
    if not (match := _NUMBER.fullmatch(text)):
        return rf"\multicolumn{{2}}{{c}}{{{_escaped(text)}}}" if text else "&"
    head, tail = (re.sub(r"[-+](?=\d)", r"$\g<0>$", _escaped(part)) for part in match.groups())
    if is_best:
        head = rf"{{\fontseries{{b}}\selectfont {head}}}"  # as wide as plain digits
    return f"{head}&{tail.replace(' ', '~')}"


def _column(column: Column, table: Table, cells: list[str]) -> tuple[str, list[str]]:
    """Return a column's specification, and a list of its title and its cells."""
    if column.number_format is None:
        texts = [_prose(column.title), *map(_with_equations if column.math else _escaped, cells)]
        if max(map(len, cells), default=0) <= _WIDEST_TEXT:
            return "l", texts
        longest = max(_WIDEST_TEXT, *(len(word) for cell in cells for word in cell.split()))
        return f"p{{{longest * _EMS_PER_CHARACTER:.0f}em}}", [
            rf"\raggedright {text}" for text in texts
        ]
    values = [record.get(column.least or "") for record in table.records]
    known = [value for value in values if value is not None]
    best = [len(known) > 1 and value == min(known) for value in values]
    words = r"\\".join(map(_prose, _title_lines(column.title, max(map(len, cells), default=0))))
    title = rf"\multicolumn{{2}}{{c}}{{\shortstack{{{words}}}}}"
    return "r@{}l", [title, *map(_number, cells, best)]


def _title_lines(title: str, width: int) -> list[str]:
    return textwrap.wrap(title, max(width, 10, *map(len, title.split())))


def _table(table: Table) -> str:
    cells = table.cells()
    parts = [_column(column, table, list(cells[column.key])) for column in table.columns]
    titles, *body = (
        " & ".join(row) + r" \tabularnewline" for row in zip(*(c for _, c in parts), strict=True)
    )
    caption = f"{_escaped(one_line(table.caption))} {_prose(one_line(table.note))}".strip()
    columns, rows = "".join(specification for specification, _ in parts), "\n".join(body)
    footer = f"\n\\par\\smallskip {_escaped(one_line(table.footer))}" if table.footer else ""
    return _TABLE.substitute(
        caption=caption, columns=columns, titles=titles, rows=rows, footer=footer
    )
