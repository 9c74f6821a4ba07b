"""The position of each named block of weights in the flat vector."""

import itertools
import math
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Layout:
    """Matrices are [outputs, inputs], as in PyTorch. Stored runs depend on the order."""

    shapes: dict[str, tuple[int, ...]]

    @property
    def size(self) -> int:
        return sum(math.prod(shape) for shape in self.shapes.values())

    @property
    def offsets(self) -> dict[str, int]:
        sizes = map(math.prod, self.shapes.values())
        return dict(zip(self.shapes, itertools.accumulate(sizes, initial=0), strict=False))

    def split(self, weights: Tensor) -> dict[str, Tensor]:
        pieces = weights.split([math.prod(shape) for shape in self.shapes.values()])
        return {
            name: piece.view(shape)
            for (name, shape), piece in zip(self.shapes.items(), pieces, strict=True)
        }
