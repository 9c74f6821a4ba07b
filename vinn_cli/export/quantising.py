"""Quantising each weight as coarsely as its posterior standard deviation allows."""

from typing import NamedTuple

import numpy as np
import torch

from vinn_cli.model.learner import Learner
from vinn_cli.runs import weight_code
from vinn_cli.runs.vinn_file import on_grids
from vinn_cli.runs.weight_code import Grid
from vinn_cli.variational.pruning import BY_MAGNITUDE

# This is the rate-distortion trade-off: what one bit is worth, in squared steps of error.
_BIT_PRICE = 0.07
# Without a sigma, this share of a block's root mean square stands in for it.
_EVEN_SHARE = 0.1
_LEAST_FOR_A_LEVEL = 16  # weights in a row or a column: fewer would not repay its cost
_MOST_LEVELS = 24


class Quantised(NamedTuple):
    grids: list[Grid]
    code: np.ndarray
    weights: torch.Tensor


@torch.no_grad()
def quantise(learner: Learner, coarseness: float) -> Quantised:
    """Quantise and encode the weights, with a step of `coarseness` sigmas."""
    posterior, layout = learner.posterior, learner.network.layout
    sigma = None if posterior.pruning_rule() is BY_MAGNITUDE else posterior.sigma()
    sigmas = {} if sigma is None else layout.split(sigma)
    grids, targets, stiffnesses = [], [], []
    for name, block in layout.split(learner.model().weights).items():
        shape = weight_code.matrix_shape(block.shape)
        means = block.cpu().double().numpy().reshape(shape)
        size = float(np.sqrt(np.square(means).mean())) or 1.0
        spread: np.ndarray | float = _EVEN_SHARE * size
        if sigmas and sigmas[name].any():  # a block outside `posterior.blocks` has none
            spread = sigmas[name].cpu().double().numpy().reshape(shape)
        # A sigma far below the weights' own precision would ask for endless bits.
        precision = np.broadcast_to(np.maximum(spread, 1e-4 * size) ** -2.0, shape)
        grids.append(grid := _grid(precision, coarseness))
        targets.append(means / grid.steps())
        stiffnesses.append(precision * np.square(grid.steps() / coarseness))
    multiples, code = weight_code.encode(targets, stiffnesses, _BIT_PRICE)
    return Quantised(grids, code, torch.from_numpy(on_grids(multiples, grids)))


def _grid(precision: np.ndarray, coarseness: float) -> Grid:
    """Return a block's grid.

    Its steps follow the harmonic root mean square of sigma, which the most certain weights decide.
    """
    relative = precision / precision.mean()
    row_levels = _levels(relative)
    column_levels = _levels(relative.T * 2.0**row_levels)
    step = float(f"{coarseness / np.sqrt(precision.mean()):.3g}")
    return Grid(step, row_levels, column_levels)


def _levels(relative_precision: np.ndarray) -> np.ndarray:
    """Return, for each row, the number of half octaves by which its step differs."""
    levels = -np.log2(relative_precision.mean(axis=1)).round().clip(-_MOST_LEVELS, _MOST_LEVELS)
    return levels.astype(np.int8) * (relative_precision.shape[1] >= _LEAST_FOR_A_LEVEL)
