"""Priors over independent weights.

A prior sees the posterior as each weight's mean and sigma; a delta posterior has no sigma. A
parameter given as None is adapted: `refit` sets it to the value that makes the cost least.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from vinn_cli.jit import compiled, fused, runs_compiled

# An adapted prior narrows without limit around a delta posterior.
LEAST_VARIANCE = 1e-8
LEAST_B = 1e-4


def require(name: str, value: float | None, above: float, below: float = math.inf) -> None:
    if value is not None and not above < value < below:
        raise ValueError(f"{name} must lie between {above} and {below}, not {value}")


class Slopes(NamedTuple):
    """Derivatives by each mean, and by each sigma as `by_sigma * scale`."""

    by_mean: Tensor
    by_sigma: Tensor | None
    scale: Tensor | float


class Prior(nn.Module):
    """Its parameters are buffers: saved with a model, and never seen by an optimiser."""

    proper = True  # whether it is a distribution, and so gives a code length

    def cross_entropy(self, mean: Tensor, sigma: Tensor | None) -> Tensor:
        """-E_Q log P(w), in nats, summed over the weights."""
        raise NotImplementedError

    def gradients(self, mean: Tensor, sigma: Tensor | None, share: float, plus: Tensor) -> Slopes:
        """Of share * cross-entropy, with `plus` added to the means' in the same pass."""
        raise NotImplementedError

    def refit(self, mean: Tensor, sigma: Tensor | None) -> None:
        """Nothing is adapted unless a subclass says so."""


class UniformPrior(Prior):
    """Every value costs the same; that constant is taken as zero."""

    proper = False

    def cross_entropy(self, mean: Tensor, sigma: Tensor | None) -> Tensor:
        return mean.new_zeros(())

    def gradients(self, mean: Tensor, sigma: Tensor | None, share: float, plus: Tensor) -> Slopes:
        return Slopes(plus, sigma, 0.0)


class GaussPrior(Prior):
    """Cross-entropy: sum of ((mu_i - mean)^2 + sigma_i^2) / (2 var) + log sqrt(2 pi var)."""

    mean: Tensor
    var: Tensor

    def __init__(self, mean: float | None = None, var: float | None = None) -> None:
        super().__init__()
        require("mean", mean, above=-math.inf)
        require("var", var, above=0)
        self._adapts_mean, self._adapts_var = mean is None, var is None
        self.register_buffer("mean", torch.tensor(float(mean or 0)))
        self.register_buffer("var", torch.tensor(float(var or 1)))

    def _squared_distance(self, mean: Tensor, sigma: Tensor | None) -> Tensor:
        offset = mean - self.mean
        return offset.dot(offset) if sigma is None else offset.dot(offset) + sigma.dot(sigma)

    def cross_entropy(self, mean: Tensor, sigma: Tensor | None) -> Tensor:
        var = self.var.to(mean.dtype, copy=True)  # a later refit must not reach into this graph
        normaliser = len(mean) / 2 * torch.log(2 * math.pi * var)
        return self._squared_distance(mean, sigma) / (2 * var) + normaliser

    def gradients(self, mean: Tensor, sigma: Tensor | None, share: float, plus: Tensor) -> Slopes:
        precision = share / self.var
        return Slopes(_plus_scaled_offset(plus, mean, self.mean, precision), sigma, precision)

    def refit(self, mean: Tensor, sigma: Tensor | None) -> None:
        if runs_compiled(mean):
            if self._adapts_mean or self._adapts_var:
                sigmas = mean.detach()[:0] if sigma is None else sigma.detach()
                fitted = (self.mean.numpy(), self.var.numpy(), self._adapts_mean, self._adapts_var)
                _refit_gauss(mean.detach().numpy(), sigmas.numpy(), *fitted)
            return
        if self._adapts_mean:
            self.mean.data = mean.mean()
        if self._adapts_var:
            spread = self._squared_distance(mean, sigma) / len(mean)
            self.var.data = spread.clamp_(min=LEAST_VARIANCE)


class LaplacePrior(Prior):
    """Cross-entropy: sum of E|w_i - mean| / b + log 2b."""

    mean: Tensor
    b: Tensor

    def __init__(self, mean: float | None = None, b: float | None = None) -> None:
        super().__init__()
        require("mean", mean, above=-math.inf)
        require("b", b, above=0)
        self._adapts_mean, self._adapts_b = mean is None, b is None
        self.register_buffer("mean", torch.tensor(float(mean or 0)))
        self.register_buffer("b", torch.tensor(float(b or 1)))

    def _distance(self, mean: Tensor, sigma: Tensor | None) -> Tensor:
        offset = mean - self.mean
        if sigma is None:
            return offset.abs().sum()
        by_offset, by_sigma = _distance_slopes(offset, sigma)
        return offset.dot(by_offset) + sigma.dot(by_sigma)

    def cross_entropy(self, mean: Tensor, sigma: Tensor | None) -> Tensor:
        b = self.b.to(mean.dtype)
        return self._distance(mean, sigma) / b + len(mean) * torch.log(2 * b)

    def gradients(self, mean: Tensor, sigma: Tensor | None, share: float, plus: Tensor) -> Slopes:
        offset, rate = mean - self.mean, share / self.b
        by_offset, by_sigma = (
            (offset.sign(), None) if sigma is None else _distance_slopes(offset, sigma)
        )
        return Slopes(torch.addcmul(plus, by_offset, rate), by_sigma, rate)

    def refit(self, mean: Tensor, sigma: Tensor | None) -> None:
        if self._adapts_mean:
            self.mean.data = (
                _median(mean) if sigma is None else _mixture_median(mean, sigma, self.mean)
            )
        if self._adapts_b:
            self.b.data = (self._distance(mean, sigma) / len(mean)).clamp_(min=LEAST_B)


@compiled
def _refit_gauss(
    mean: np.ndarray,
    sigma: np.ndarray,
    centre: np.ndarray,
    var: np.ndarray,
    adapts_mean: bool,
    adapts_var: bool,
) -> None:
    """`GaussPrior.refit` in one pass, with sums in float64."""
    first = second = 0.0
    for i in range(len(mean)):
        value = np.float64(mean[i])
        first += value
        second += value * value
    for i in range(len(sigma)):
        second += sigma[i] * sigma[i]
    average = first / len(mean)
    if adapts_mean:
        centre[()] = average
    if adapts_var:
        spread = second / len(mean) - average**2 + (average - centre[()]) ** 2
        var[()] = max(spread, LEAST_VARIANCE)


@fused
def _plus_scaled_offset(plus: Any, values: Any, centre: Any, scale: Any) -> Any:
    return plus + (values - centre) * scale


def _distance_slopes(offset: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
    """The two derivatives of E|N(offset, sigma^2)|, which is offset * first + sigma * second."""
    z = offset / (sigma * math.sqrt(2))
    return z.erf(), math.sqrt(2 / math.pi) * torch.exp(-z.square().clamp(max=80))


def _median(values: Tensor) -> Tensor:
    if values.device.type != "cpu" or values.dtype == torch.bfloat16:
        return values.median()
    middle = (len(values) - 1) // 2
    # NumPy's selection is vectorised, and torch's is not.
    return torch.tensor(np.partition(values.numpy(), middle)[middle])


def _mixture_median(mean: Tensor, sigma: Tensor, start: Tensor) -> Tensor:
    """Where half of the posterior's mass lies on each side: Newton's method, kept in a bracket."""
    low, high = mean.aminmax()
    tolerance = 1e-4 * sigma.mean()
    centre = start.clamp(low, high)
    for _ in range(60):
        side, density = _distance_slopes(mean - centre, sigma)
        pull = side.sum()
        step = pull / (density / sigma).sum()
        if not step.abs() > tolerance:
            return centre + step
        low, high = low.where(pull < 0, centre), high.where(pull > 0, centre)
        inside = (low < centre + step) & (centre + step < high)
        centre = (centre + step).where(inside, (low + high) / 2)
    return centre
