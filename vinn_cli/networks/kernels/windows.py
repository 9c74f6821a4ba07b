"""Joining the points of each window into one, for a batch of grids laid end to end."""

import numpy as np

from vinn_cli.jit import compiled
from vinn_cli.networks.kernels.buffers import Rows
from vinn_cli.networks.kernels.simd import advance, at, copy, whole_vectors


class Windows:
    def __init__(self, window: tuple[int, int], channels: int) -> None:
        self._window = window
        self._joined = Rows(whole_vectors(window[0] * window[1] * channels))
        self._d_points = Rows(channels)

    def join(
        self, points: np.ndarray, lengths: list[int], height: int
    ) -> tuple[np.ndarray, list[int], int]:
        """The new points, and the lengths and height of their grids."""
        self._grids, self._count = (np.array(lengths), height), len(points)
        lengths, height = [-(-n // self._window[0]) for n in lengths], -(-height // self._window[1])
        joined = self._joined.zeros(sum(lengths) * height)
        _move(points, joined, *self._grids, *self._window, True)
        return joined, lengths, height

    def split(self, d_joined: np.ndarray) -> np.ndarray:
        """The transpose of the last `join`."""
        d_points = self._d_points.take(self._count)
        _move(d_points, d_joined, *self._grids, *self._window, False)
        return d_points


@compiled
def _move(
    points: np.ndarray,
    joined: np.ndarray,
    lengths: np.ndarray,
    height: int,
    window_length: int,
    window_height: int,
    joining: bool,
) -> None:
    channels, joined_height = points.shape[1], -(-height // window_height)
    point = first_row = 0
    for length in lengths:
        for time in range(length):
            row = first_row + time // window_length * joined_height
            column = time % window_length * window_height * channels
            for level in range(joined_height):
                count = min(window_height, height - level * window_height)
                apart, together = at(points, point), advance(at(joined, row + level), column)
                if joining:
                    copy(apart, together, count * channels)
                else:
                    copy(together, apart, count * channels)
                point += count
        first_row += -(-length // window_length) * joined_height
