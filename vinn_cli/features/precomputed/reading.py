"""Reading and checking stored frames. Nothing is unpickled, and sizes are checked first."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from mmap import ACCESS_READ, mmap
from pathlib import Path
from tokenize import TokenError
from typing import NamedTuple

import numpy as np
from numpy.lib.format import MAGIC_PREFIX, open_memmap

from vinn_cli.audio.reading import OVERSHOOT_SECONDS
from vinn_cli.audio.source import Source
from vinn_cli.config.features import MOST_VALUES_IN_A_FRAME, PrecomputedConfig
from vinn_cli.features.precomputed.kaldi_matrix import kaldi_matrix
from vinn_cli.features.precomputed.matrix import Matrix
from vinn_cli.utils.errors import UserError, first_line

MOST_FRAMES = 20_000  # in one utterance
_OVERSHOOT_ROWS = 3  # as in Kaldi, for the frames that the edges of a recording lack
_VALUES_AT_ONCE = 2**22
# NumPy parses the header as a Python literal, and a damaged one may raise any of these.
_HEADER_ERRORS = (ValueError, TypeError, OverflowError, SyntaxError, TokenError, MemoryError)


class BadFrames(UserError):
    """Frames that cannot be used. The message starts with their name."""


class Frames(NamedTuple):
    values: np.ndarray  # [frames, width], in float32
    first_row: int  # in its matrix
    digest: str  # of the values, so the same in any lossless format
    matrix_digest: str  # the same for all the rows of its matrix
    is_lossless: bool


class FrameReader:
    """Reads utterances' frames. Parts of one matrix that come in turn share its opening."""

    def __init__(self, config: PrecomputedConfig) -> None:
        self._config = config
        self._place: tuple[Path, int | None] | None = None
        self._matrix, self._matrix_digest = Matrix(np.zeros((0, 0))), ""

    def width_of(self, source: Source) -> int:
        with _naming(source):
            self._open(source)
            return len(_columns_of(source, self._matrix))

    def __call__(self, source: Source) -> Frames:
        with _naming(source):
            matrix = self._open(source)
            rows = _rows_of(source, matrix, self._config.frame_seconds)
            columns = _columns_of(source, matrix)
            values = _checked_values(matrix, rows, columns, self._config)
        digest = _digest_of(Matrix(values))
        if not self._matrix_digest:
            is_whole = values.shape == matrix.stored.shape
            self._matrix_digest = digest if is_whole else _digest_of(matrix)
        return Frames(values, rows.start, digest, self._matrix_digest, matrix.is_lossless)

    def _open(self, source: Source) -> Matrix:
        offset = source.entry.offset if source.entry else None
        if self._place != (source.path, offset):
            self._matrix = _usable(_matrix_in(source.path, offset))
            self._place, self._matrix_digest = (source.path, offset), ""
        return self._matrix


def frames_from_array(array: np.ndarray, config: PrecomputedConfig) -> np.ndarray:
    """Check an array of frames as a file's would be, and return it in float32."""
    with _naming("the array"):
        matrix = _usable(Matrix.of(array))
        return _checked_values(matrix, range(len(array)), range(array.shape[1]), config)


@contextmanager
def _naming(name: Source | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadFrames(f"{name}: {error.strerror or error}") from None
    except UserError as error:
        raise BadFrames(f"{name}: {error}") from None


def _matrix_in(path: Path, offset: int | None) -> Matrix:
    """Open a matrix, whose format is recognised from its content."""
    if not path.stat().st_size:
        raise UserError("the file is empty")
    with path.open("rb") as file:
        start = file.read(len(MAGIC_PREFIX))
        if offset is not None or start.lstrip().startswith((b"\0B", b"[")):
            return kaldi_matrix(mmap(file.fileno(), 0, access=ACCESS_READ), offset or 0)
    if start != MAGIC_PREFIX:
        raise UserError("not a .npy file, which features=precomputed reads and numpy.save writes")
    try:
        array = open_memmap(path, mode="r")
    except _HEADER_ERRORS as error:
        raise UserError(f"not a whole .npy file of numbers ({first_line(error)[:80]})") from None
    return Matrix.of(array)


def _usable(matrix: Matrix) -> Matrix:
    rows, width = matrix.stored.shape
    if not (rows and width):
        raise UserError(f"no frames: its shape is [{rows}, {width}]")
    if width > MOST_VALUES_IN_A_FRAME:
        limit = f"the limit is {MOST_VALUES_IN_A_FRAME:,}"
        raise UserError(f"its {rows:,} frames have a width of {width:,}, and {limit}")
    return matrix


def _rows_of(source: Source, matrix: Matrix, frame_seconds: float) -> range:
    count = len(matrix.stored)
    if source.entry and (rows := source.entry.rows):
        if rows.start >= count or rows.stop > count + _OVERSHOOT_ROWS:
            raise UserError(f"the matrix has only {count} rows")
        return range(count)[rows.start : rows.stop]
    start, end = source.span or (0, None)
    seconds = count * frame_seconds
    if start >= seconds or (end or 0) > seconds + OVERSHOOT_SECONDS:
        raise UserError(
            f"its {count} frames end at {seconds:g} s, with features.frame_seconds={frame_seconds}"
        )
    last = None if end is None else round(end / frame_seconds)
    return range(count)[round(start / frame_seconds) : last]


def _columns_of(source: Source, matrix: Matrix) -> range:
    width = matrix.stored.shape[1]
    columns = (source.entry and source.entry.columns) or range(width)
    if columns.stop > width:
        raise UserError(f"the matrix has only {width} columns")
    return columns


def _checked_values(
    matrix: Matrix, rows: range, columns: range, config: PrecomputedConfig
) -> np.ndarray:
    if len(columns) != config.width:
        is_transposed = len(rows) == config.width
        raise UserError(
            f"its {len(rows)} frames have a width of {len(columns)}, and features.width is "
            f"{config.width}" + ("; a frame must be a row" if is_transposed else "")
        )
    if not rows:
        raise UserError("the span holds no frame")
    if len(rows) > MOST_FRAMES:
        limit = f"the limit is {MOST_FRAMES:,}; cut it into utterances"
        raise UserError(f"too long: {len(rows):,} frames, and {limit}")
    values = matrix.values(slice(rows.start, rows.stop))[:, columns.start : columns.stop]
    if not (is_finite := np.isfinite(values).all(axis=1)).all():
        first = rows[int(is_finite.argmin())]
        raise UserError(f"some values are not finite in float32, first in row {first} (from 0)")
    return values


def _digest_of(matrix: Matrix) -> str:
    rows, width = matrix.stored.shape
    digest, step = hashlib.sha256(f"{width} wide".encode()), _VALUES_AT_ONCE // width
    for first in range(0, rows, step):
        digest.update(matrix.values(slice(first, first + step)).data)
    return digest.hexdigest()
