"""A matrix of frames whose shape is known before its values are read."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from vinn_cli.utils.errors import UserError, described


class Matrix(NamedTuple):
    """A stored matrix.

    Attributes:
        stored: The numbers as they are stored, usually as a view of the file.
        is_lossless: Whether they are exactly the float32 values that were saved, or finer.
        decode: Turns some rows of `stored` into the values that they stand for.
    """

    stored: np.ndarray
    is_lossless: bool = True
    decode: Callable[[np.ndarray], np.ndarray] = np.asarray

    @classmethod
    def of(cls, array: np.ndarray) -> Self:
        if array.dtype.kind not in "fiub":
            raise UserError(f"its values are of type {array.dtype}, and must be real numbers")
        if array.ndim != 2:
            raise UserError(f"expected [frames, width], and not {described(np.asarray(array))}")
        return cls(array, is_lossless=array.dtype != np.float16)

    def values(self, rows: slice) -> np.ndarray:
        with np.errstate(all="ignore"):  # the caller checks that the values are finite
            return np.array(self.decode(self.stored[rows]), np.float32, order="C")
