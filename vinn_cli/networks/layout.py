"""The position of each named block of weights in the flat vector."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import torch
from torch import Tensor

from vinn_cli.utils.errors import UserError

Patterns = str | Sequence[str] | None  # of blocks' names, as in a shell; None matches them all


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

    def matching(self, patterns: Patterns) -> "Layout":
        """Return the layout of the blocks whose names match any of the patterns."""
        if patterns is None:
            return self
        names: set[str] = set()
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            if not (found := {name for name in self.shapes if fnmatchcase(name, pattern)}):
                raise UserError(
                    f"no block of weights matches {pattern}; the blocks: {', '.join(self.shapes)}"
                )
            names |= found
        return Layout({name: shape for name, shape in self.shapes.items() if name in names})

    def mask(self, patterns: Patterns) -> Tensor:
        """Return whether each weight is in a block whose name matches any of the patterns."""
        mask = torch.zeros(self.size, dtype=torch.bool)
        blocks = self.split(mask)
        for name in self.matching(patterns).shapes:
            blocks[name].fill_(True)
        return mask
