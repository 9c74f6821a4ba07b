"""Where each named array of weights lies in the flat vector."""

import math
from dataclasses import dataclass

import numpy as np
from torch import Tensor


@dataclass(frozen=True)
class Layout:
    """Matrices are [outputs, inputs], as in PyTorch. Stored runs depend on the order."""

    shapes: dict[str, tuple[int, ...]]

    @property
    def size(self) -> int:
        return sum(math.prod(shape) for shape in self.shapes.values())

    def split(self, weights: Tensor) -> dict[str, Tensor]:
        pieces = weights.split([math.prod(shape) for shape in self.shapes.values()])
        return {
            name: piece.view(shape)
            for (name, shape), piece in zip(self.shapes.items(), pieces, strict=True)
        }

    def positions(self) -> dict[str, np.ndarray]:
        """For each array, the index of each of its weights in the flat vector."""
        positions, start = {}, 0
        for name, shape in self.shapes.items():
            positions[name] = start + np.arange(math.prod(shape)).reshape(shape)
            start += math.prod(shape)
        return positions
