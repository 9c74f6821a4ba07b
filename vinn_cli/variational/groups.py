"""Weights that a posterior switches on and off together."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

Shapes = Sequence[tuple[int, ...]]


def group_of_each_weight(shapes: Shapes, groups: str) -> Tensor:
    """`rows` groups the weights that leave one unit, `weight[:, j]`; biases stand alone."""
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
