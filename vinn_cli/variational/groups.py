"""The groups of weights that dropout, or spike and slab, switches on and off together."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

Shapes = Sequence[tuple[int, ...]]


def group_of_each_weight(shapes: Shapes, groups: str) -> Tensor:
    """Return the index of each weight's group.

    With `groups="rows"`, a group is the weights that leave one unit, `weight[:, j]`, and each bias
    is a group of its own. With `groups="weights"`, every weight is a group of its own.
    """
    if groups not in ("rows", "weights"):
        raise ValueError(f"groups must be 'rows' or 'weights', not {groups!r}")
    numbers, count = [], 0
    for shape in shapes:
        if groups == "rows" and len(shape) > 1:
            in_block = (
                torch.arange(shape[1]).repeat_interleave(math.prod(shape[2:])).repeat(shape[0])
            )
        else:
            in_block = torch.arange(math.prod(shape))
        numbers.append(count + in_block)
        count += len(in_block.unique())
    return torch.cat(numbers)
