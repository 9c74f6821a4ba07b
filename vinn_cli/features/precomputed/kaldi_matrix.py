"""Reading one of Kaldi's matrices: binary, compressed or text.

The layouts are those of Kaldi's kaldi-matrix.cc and compressed-matrix.cc. The libraries that read
them all also run a file name as a command, and take whatever memory a header asks for.
"""

import math
import re
from mmap import mmap

import numpy as np

from vinn_cli.features.precomputed.matrix import Matrix
from vinn_cli.utils.errors import UserError, first_line

_BINARY = re.compile(rb"\0B(?P<kind>FM|DM|CM|CM2|CM3) ")
_TEXT = re.compile(rb"\s*\[(?P<lines>[^\]]*+)\]")
# Each integer of an uncompressed matrix follows a byte that gives its size.
_PLAIN_HEADER = np.dtype(
    {"names": ["rows", "columns"], "formats": ["<i4", "<i4"], "offsets": [1, 6]}
)
_COMPRESSED_HEADER = np.dtype(
    [("least", "<f4"), ("range", "<f4"), ("rows", "<i4"), ("columns", "<i4")]
)
# In the format CM, these bytes stand for a column's 0th, 25th, 75th and 100th percentiles.
_PERCENTILE_CODES = np.array([0, 64, 192, 255])


class _Cursor:
    def __init__(self, content: mmap, position: int) -> None:
        self._content, self._position = content, position

    def take(self, kind: np.dtype | str, *shape: int) -> np.ndarray:
        """Return a view of the next array, once it is certain that the file holds all of it."""
        count, start = math.prod(shape), self._position
        self._position += count * np.dtype(kind).itemsize
        if min(shape, default=0) < 0 or self._position > len(self._content):
            raise UserError("the matrix is damaged or cut short")
        return np.frombuffer(self._content, kind, count, start).reshape(shape)


def kaldi_matrix(content: mmap, offset: int) -> Matrix:
    """Return the matrix that starts at this byte of a file."""
    if offset >= len(content):
        raise UserError(f"the file ends after {len(content):,} bytes")
    if binary := _BINARY.match(content, offset):
        cursor, kind = _Cursor(content, binary.end()), binary["kind"].decode()
        return _compressed(cursor, kind) if kind.startswith("CM") else _plain(cursor, kind)
    if text := _TEXT.match(content, offset):
        return _from_text(text["lines"])
    raise UserError("no Kaldi matrix starts there")


def _plain(cursor: _Cursor, kind: str) -> Matrix:
    rows, columns = cursor.take(_PLAIN_HEADER).item()
    return Matrix(cursor.take("<f4" if kind == "FM" else "<f8", rows, columns))


def _compressed(cursor: _Cursor, kind: str) -> Matrix:
    least, extent, rows, columns = cursor.take(_COMPRESSED_HEADER).item()

    def scaled(codes: np.ndarray) -> np.ndarray:
        return least + extent / np.iinfo(codes.dtype).max * codes

    if kind != "CM":
        codes = cursor.take("<u2" if kind == "CM2" else "u1", rows, columns)
        return Matrix(codes, is_lossless=False, decode=scaled)
    percentiles = cursor.take("<u2", columns, 4)

    def between_percentiles(codes: np.ndarray) -> np.ndarray:
        by_column = zip(codes.T, scaled(percentiles), strict=True)
        return np.transpose([np.interp(one, _PERCENTILE_CODES, own) for one, own in by_column])

    codes = cursor.take("u1", columns, rows).T
    return Matrix(codes, is_lossless=False, decode=between_percentiles)


def _from_text(lines: bytes) -> Matrix:
    if not lines.strip():
        return Matrix(np.zeros((0, 0)))
    try:
        values = np.loadtxt(lines.splitlines(), ndmin=2, comments=None)
    except ValueError as error:
        reason = first_line(error).partition(";")[0]
        raise UserError(f"not a matrix of numbers: {reason}") from None
    return Matrix(values, is_lossless=False)
