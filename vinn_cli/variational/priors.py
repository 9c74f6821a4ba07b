"""Priors that factorise over the weights.

A prior sees the posterior as each weight's mean and sigma. A delta posterior has no sigma. A
parameter that is given as None is adaptive: `refit` sets it to the value that minimises L^C, which
is a form of empirical Bayes.
"""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

# Without these floors, an adaptive prior would collapse around a delta posterior.
LEAST_VARIANCE = 1e-8
LEAST_B = 1e-4
# The prior of a small block collapses far sooner, and could then never recover.
LEAST_BLOCK_VARIANCE = 1e-4
LEAST_BLOCK_B = 1e-2


def require(name: str, value: float | None, above: float, below: float = math.inf) -> None:
    if value is not None and not above < value < below:
        raise ValueError(f"{name} must lie between {above} and {below}, not {value}")


class Prior(nn.Module):
    """The prior P(w). A subclass needs only `log_prob`, and its buffers are saved with a model."""

    proper = True  # whether it is normalised, which a description length needs
    scope = "global"  # or "layer", for a copy that adapts to each block of weights

    def log_prob(self, weights: Tensor) -> Tensor:
        """Return log P(w) for each weight.

        Args:
            weights: A flat vector of the unpruned weights.
        """
        raise NotImplementedError

    def cross_entropy(self, mean: Tensor, sigma: Tensor) -> Tensor | None:
        """Return -E_Q[log P(w)] for each weight, or None if it has no closed form.

        Args:
            mean: The mean of each weight's Gaussian posterior.
            sigma: The standard deviation of each weight's Gaussian posterior.
        """
        return None

    def refit(self, mean: Tensor, sigma: Tensor | None) -> None:
        """Adapt the prior to the posterior, before each update. By default, nothing adapts.

        Args:
            mean: The posterior mean of each unpruned weight.
            sigma: The spread of each, or None under a delta posterior.
        """

    def restrict(self, kept: Tensor) -> None:
        """Take note of the pruning mask. Later calls receive only the weights that it keeps."""

    def summary(self) -> dict[str, float]:
        return {name: value.item() for name, value in self.named_buffers() if not value.ndim}


class UniformPrior(Prior):
    """An improper flat prior, whose constant log density is taken to be zero."""

    proper = False

    def log_prob(self, weights: Tensor) -> Tensor:
        return torch.zeros_like(weights)

    def cross_entropy(self, mean: Tensor, sigma: Tensor) -> Tensor:
        return torch.zeros_like(mean)


class GaussPrior(Prior):
    """A Gaussian prior. With a delta posterior, it is an L2 penalty.

    Args:
        mean: The mean, or None to fit it to the posterior.
        var: The variance, or None to fit it to the posterior.
        scope: "global" fits one prior to all weights, and "layer" fits one to each block.
    """

    mean: Tensor
    var: Tensor

    def __init__(
        self, mean: float | None = None, var: float | None = None, scope: str = "global"
    ) -> None:
        super().__init__()
        require("mean", mean, above=-math.inf)
        require("var", var, above=0)
        self.adapts_mean, self.adapts_width = mean is None, var is None
        self.scope = _checked(scope)
        self.least_width = LEAST_VARIANCE if scope == "global" else LEAST_BLOCK_VARIANCE
        self.register_buffer("mean", torch.tensor(float(mean or 0)))
        self.register_buffer("var", torch.tensor(float(var or 1)))

    def log_prob(self, weights: Tensor) -> Tensor:
        var = widened(self.var)
        return (weights - self.mean).square() * (-0.5 / var) - torch.log(2 * math.pi * var) / 2

    def cross_entropy(self, mean: Tensor, sigma: Tensor) -> Tensor:
        return sigma.square() / (2 * widened(self.var)) - self.log_prob(mean)

    def refit(self, mean: Tensor, sigma: Tensor | None) -> None:
        # These are new tensors, because the autograd graph of an earlier L^C may hold the old.
        if self.adapts_mean:
            self.mean = mean.mean().to(self.mean)
        if self.adapts_width:
            spread = 0 if sigma is None else sigma.square().mean()
            var = (mean - self.mean).square().mean() + spread
            least = max(self.least_width, torch.finfo(var.dtype).tiny)
            self.var = var.clamp(min=least).to(self.var)


class LaplacePrior(Prior):
    """A Laplace prior. With a delta posterior, it is an L1 penalty.

    Args:
        mean: The mean, or None to fit it to the posterior.
        b: The scale, or None to fit it to the posterior.
        scope: "global" fits one prior to all weights, and "layer" fits one to each block.
    """

    mean: Tensor
    b: Tensor

    def __init__(
        self, mean: float | None = None, b: float | None = None, scope: str = "global"
    ) -> None:
        super().__init__()
        require("mean", mean, above=-math.inf)
        require("b", b, above=0)
        self.adapts_mean, self.adapts_width = mean is None, b is None
        self.scope = _checked(scope)
        self.least_width = LEAST_B if scope == "global" else LEAST_BLOCK_B
        self.register_buffer("mean", torch.tensor(float(mean or 0)))
        self.register_buffer("b", torch.tensor(float(b or 1)))

    def _expected_distance(self, mean: Tensor, sigma: Tensor | None) -> Tensor:
        offset = mean - self.mean
        if sigma is None:
            return offset.abs()
        side, density = _side_and_density(offset, sigma)
        return offset * side + sigma * density

    def _log_density(self, distance: Tensor) -> Tensor:
        return -distance / self.b - torch.log(2 * widened(self.b))

    def log_prob(self, weights: Tensor) -> Tensor:
        return self._log_density(self._expected_distance(weights, None))

    def cross_entropy(self, mean: Tensor, sigma: Tensor) -> Tensor:
        return -self._log_density(self._expected_distance(mean, sigma))

    def refit(self, mean: Tensor, sigma: Tensor | None) -> None:
        if self.adapts_mean:
            centre = _median(mean) if sigma is None else _mixture_median(mean, sigma, self.mean)
            self.mean = centre.to(self.mean)
        if self.adapts_width:
            distance = self._expected_distance(mean, sigma).mean()
            self.b = distance.clamp(min=self.least_width).to(self.b)


class PerBlock(Prior):
    """Keeps a separate copy of a prior for each block of weights, for `scope="layer"`."""

    def __init__(self, prior: Prior, sizes: Sequence[int]) -> None:
        super().__init__()
        self.copies = [copy.deepcopy(prior) for _ in sizes]
        self.blocks = nn.ModuleList(self.copies)
        self.sizes = self._unpruned_sizes = list(sizes)

    def _each(self, *vectors: Tensor | None) -> list[tuple[Prior, Any]]:
        pieces = [
            [None] * len(self.sizes) if v is None else v.split(self._unpruned_sizes)
            for v in vectors
        ]
        return list(zip(self.copies, zip(*pieces, strict=True), strict=True))

    def log_prob(self, weights: Tensor) -> Tensor:
        return torch.cat([prior.log_prob(*block) for prior, block in self._each(weights)])

    def cross_entropy(self, mean: Tensor, sigma: Tensor) -> Tensor | None:
        costs = [prior.cross_entropy(*block) for prior, block in self._each(mean, sigma)]
        known = [cost for cost in costs if cost is not None]
        return torch.cat(known) if known else None

    def refit(self, mean: Tensor, sigma: Tensor | None) -> None:
        for prior, block in self._each(mean, sigma):
            if len(block[0]):
                prior.refit(*block)

    def restrict(self, kept: Tensor) -> None:
        self._unpruned_sizes = [int(block.sum()) for block in kept.split(self.sizes)]

    def summary(self) -> dict[str, float]:
        each = [prior.summary() for prior in self.copies]
        return {
            f"{name}_{end.__name__}": end(summary[name] for summary in each)
            for name in each[0]
            for end in (min, max)
        }


def _checked(scope: str) -> str:
    if scope not in ("global", "layer"):
        raise ValueError(f"scope must be 'global' or 'layer', not {scope!r}")
    return scope


def widest_on(device: torch.device) -> torch.dtype:
    """Return the device's most precise float type. Apple's GPU has no float64.

    L^C needs the precision, because it is a small difference between large sums.
    """
    return torch.float32 if device.type == "mps" else torch.float64


def widened(values: Tensor) -> Tensor:
    return values.to(widest_on(values.device))


def total(values: Tensor) -> Tensor:
    return values.sum(dtype=widest_on(values.device))


def _side_and_density(offset: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
    """For x ~ N(offset, sigma^2), return E sign(x), and 2 sigma times the density at zero."""
    z = offset / (sigma * math.sqrt(2))
    return z.erf(), math.sqrt(2 / math.pi) * torch.exp(-z.square().clamp(max=80))


def _median(values: Tensor) -> Tensor:
    if values.device.type != "cpu" or values.dtype == torch.bfloat16:
        return values.median()
    middle = (len(values) - 1) // 2
    # NumPy's selection is vectorised, and torch's is not.
    return torch.tensor(np.partition(values.detach().numpy(), middle)[middle])


def _mixture_median(mean: Tensor, sigma: Tensor, start: Tensor) -> Tensor:
    """Return the median of the mixture of the weights' Gaussians, by bracketed Newton steps."""
    low, high = mean.aminmax()
    tolerance = 1e-4 * sigma.mean()
    centre = start.clamp(low, high)
    for _ in range(60):
        side, density = _side_and_density(mean - centre, sigma)
        pull = side.sum()
        step = pull / (density / sigma).sum()
        if not step.abs() > tolerance:
            return centre + step
        low, high = low.where(pull < 0, centre), high.where(pull > 0, centre)
        inside = (low < centre + step) & (centre + step < high)
        centre = (centre + step).where(inside, (low + high) / 2)
    return centre
