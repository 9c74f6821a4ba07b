"""The order in which a recurrent layer visits the points of a batch.

A batch is the grids of its utterances, time by height, laid end to end; a sequence is a grid of
height one. Points with the same time + height do not depend on each other. They form a wavefront,
which is stored as adjacent rows and computed as one matrix product. No row is padding.
"""

from typing import NamedTuple

import numpy as np

from vinn_cli.jit import compiled


class Wavefronts(NamedTuple):
    starts: np.ndarray  # the first row of each wavefront, then the number of rows
    before: np.ndarray  # [row, axis]: the preceding row, or at an edge the one after the last
    points: np.ndarray  # [direction, row]: the grid point; bit a of direction reverses axis a
    widest: int  # no wavefront has more rows


def plan_wavefronts(lengths: list[int], height: int, axes: int) -> Wavefronts:
    """Unsigned, which spares the kernels Numba's check for a negative index."""
    rows = sum(lengths) * height
    plan = Wavefronts(
        starts=np.empty(max(lengths) + height, np.uint32),
        before=np.empty((rows, axes), np.uint32),
        points=np.empty((2**axes, rows), np.uint32),
        widest=len(lengths) * height,
    )
    _fill_plan(np.array(lengths), height, plan.starts, plan.before, plan.points)
    return plan


@compiled
def _fill_plan(
    lengths: np.ndarray, height: int, starts: np.ndarray, before: np.ndarray, points: np.ndarray
) -> None:
    rows, axes = before.shape
    row_of_point = np.empty(rows, np.uint32)
    row = 0
    for front in range(len(starts) - 1):
        starts[front] = row
        origin = 0
        for length in lengths:
            for level in range(max(0, front - length + 1), min(height, front + 1)):
                time = front - level
                point = origin + time * height + level
                mirrored = origin + (length - 1 - time) * height + level
                row_of_point[point] = row
                before[row, 0] = row_of_point[point - height] if time else rows
                points[0, row] = point
                points[1, row] = mirrored
                if axes == 2:
                    before[row, 1] = row_of_point[point - 1] if level else rows
                    points[2, row] = point + height - 1 - 2 * level
                    points[3, row] = mirrored + height - 1 - 2 * level
                row += 1
            origin += length * height
    starts[-1] = rows
