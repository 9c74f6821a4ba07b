"""Gal's spike-and-slab pair ("Uncertainty in Deep Learning", 2016, appendix C).

For a group w of K weights, p(w) = f delta_0 + (1 - f) N(0, I / l^2), and q(w) is proportional to
N(w; m, sigma^2 I) p(w). With c = 1 + l^2 sigma^2, q is a spike at zero with probability
pi = alpha / (1 + alpha), and otherwise the slab N(m / c, (sigma^2 / c) I).
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, softplus

from vinn_cli.jit import compiled, runs_compiled
from vinn_cli.variational.noise import standard_normal
from vinn_cli.variational.posteriors import LEAST_SIGMA, Draw, Posterior
from vinn_cli.variational.priors import Prior, require

# A group starts with sigma small enough that its gate would stay open on this share of its
# mean square. A fixed first sigma shuts the gates of wide groups for good.
_OPENING_SHARE = 0.4


class SpikeSlabPrior(Prior):
    """f is the spike's probability, and l the inverse of the slab's standard deviation."""

    f: Tensor
    l: Tensor  # noqa: E741

    def __init__(self, f: float = 0.2, l: float = 3.0) -> None:  # noqa: E741
        super().__init__()
        require("f", f, above=0, below=1)
        require("l", l, above=0)
        self.register_buffer("f", torch.tensor(float(f), dtype=torch.float64))
        self.register_buffer("l", torch.tensor(float(l), dtype=torch.float64))

    def log_alpha(self, size: Tensor, norm: Tensor, log_sigma: Tensor) -> Tensor:
        """logit f + (K/2) log(c / (l^2 sigma^2)) - |m|^2 / (2 sigma^2 c); `norm` is |m|^2."""
        variance = torch.exp(2 * log_sigma)
        narrowing = softplus(-2 * (log_sigma + self.l.log()), threshold=40)
        return self.f.logit() + size / 2 * narrowing - norm / (2 * variance * self.c(log_sigma))

    def c(self, log_sigma: Tensor) -> Tensor:
        return 1 + self.l.square() * torch.exp(2 * log_sigma)

    def kl(self, size: Tensor, norm: Tensor, log_sigma: Tensor) -> Tensor:
        """KL(Bernoulli pi || Bernoulli f) + (1 - pi) KL(slab || prior's slab), for each group."""
        log_alpha, c = self.log_alpha(size, norm, log_sigma), self.c(log_sigma)
        log_spike, log_slab = logsigmoid(log_alpha), logsigmoid(-log_alpha)
        narrowing = softplus(-2 * (log_sigma + self.l.log()), threshold=40)
        slabs = size / 2 * (narrowing - 1 / c) + self.l.square() * norm / (2 * c * c)
        in_spike = log_spike.exp() * (log_spike - self.f.log())
        return in_spike + log_slab.exp() * (log_slab - torch.log1p(-self.f) + slabs)


def group_of_each_weight(shapes: Sequence[tuple[int, ...]], groups: str) -> Tensor:
    """`rows` groups the weights that leave one unit, `weight[:, j]`; biases stand alone."""
    if groups not in ("rows", "weights"):
        raise ValueError(f"groups must be 'rows' or 'weights', not {groups!r}")
    numbers, count = [], 0
    for shape in shapes:
        if groups == "rows" and len(shape) > 1:
            own = torch.arange(shape[1]).repeat_interleave(math.prod(shape[2:])).repeat(shape[0])
        else:
            own = torch.arange(math.prod(shape))
        numbers.append(count + own)
        count += len(own.unique())
    return torch.cat(numbers)


class SpikeSlabPosterior(Posterior):
    """`mean` holds m, which is not the posterior's mean: that is (1 - pi) m / c."""

    prior: SpikeSlabPrior
    group: Tensor
    size: Tensor
    has_description_length = True

    def __init__(
        self,
        weights: Tensor,
        prior: SpikeSlabPrior,
        shapes: Sequence[tuple[int, ...]],
        groups: str = "rows",
        init_sigma: float | None = None,
    ) -> None:
        super().__init__(weights, prior)
        require("init_sigma", init_sigma, above=0)
        group = group_of_each_weight(shapes, groups).to(weights.device)
        self.register_buffer("group", group, persistent=False)
        self.register_buffer("size", group.bincount().to(weights), persistent=False)
        self.log_sigma = nn.Parameter(
            self._opening_log_sigma()
            if init_sigma is None
            else torch.full_like(self.size, math.log(init_sigma))
        )

    def _by_group(self, values: Tensor) -> Tensor:
        return torch.zeros_like(self.size).index_add(0, self.group, values)

    def _dot_by_group(self, left: Tensor, right: Tensor) -> Tensor:
        if not runs_compiled(left):
            return self._by_group(left * right)
        sums = torch.zeros_like(self.size)
        _add_products(left.numpy(), right.numpy(), self.group.numpy(), sums.numpy())
        return sums

    def _by_weight(self, values: Tensor) -> Tensor:
        return values.index_select(0, self.group)

    def _norm(self) -> Tensor:
        return self._by_group(self._masked(self.mean).square())

    @torch.no_grad()
    def _opening_log_sigma(self) -> Tensor:
        """Solve sigma^2 c log(c / (l^2 sigma^2)) = share * mean of m^2, by bisection."""
        # A lone weight near zero says nothing of the scale, so small groups borrow the model's.
        mean_square = (self._norm() / self.size).maximum(self.mean.square().mean() / self.size**2)
        low = torch.full_like(self.size, math.log(LEAST_SIGMA))
        high = -self.prior.l.log().expand_as(low)
        for _ in range(30):
            middle = (low + high) / 2
            log_odds = self.prior.log_alpha(
                torch.ones_like(low), _OPENING_SHARE * mean_square, middle
            )
            is_open = log_odds < self.prior.f.logit()
            low, high = middle.where(is_open, low), high.where(is_open, middle)
        return low

    def spike_probability(self) -> Tensor:
        return self.prior.log_alpha(self.size, self._norm(), self.log_sigma).sigmoid()

    def expected_weights(self) -> Tensor:
        scale = (1 - self.spike_probability()) / self.prior.c(self.log_sigma)
        return self._masked(self.mean) * self._by_weight(scale)

    def sigma(self) -> Tensor:
        return self._by_weight(self.log_sigma.exp())

    @torch.enable_grad()
    def draw(self, generator: torch.Generator | None) -> Draw:
        """w = scale * m + spread * eps. Autograd sees the groups alone, which are far fewer."""
        mean = self._masked(self.mean.detach())
        norm = self._dot_by_group(mean, mean).requires_grad_()
        log_sigma = self.log_sigma.detach().requires_grad_()
        c = self.prior.c(log_sigma)
        slab = torch.sigmoid(-self.prior.log_alpha(self.size, norm, log_sigma))
        uniform = torch.rand(len(slab), generator=generator, device=slab.device)
        # Straight through: the gate is 0 or 1, and has its probability's gradient.
        gate = (uniform < slab) + (slab - slab.detach())
        scale, spread = gate / c, gate * log_sigma.exp() * c.rsqrt()
        noise, scales = self._masked(standard_normal(mean, generator)), self._by_weight(scale.data)

        @torch.enable_grad()
        def backward(gradient: Tensor, _: Tensor, share: float) -> list[Tensor]:
            total = (
                scale.dot(self._dot_by_group(gradient, mean))
                + spread.dot(self._dot_by_group(gradient, noise))
                + share * self.prior.kl(self.size, norm, log_sigma).sum()
            )
            d_norm, d_log_sigma = torch.autograd.grad(total, [norm, log_sigma], retain_graph=True)
            d_mean = torch.addcmul(gradient * scales, mean, self._by_weight(2 * d_norm))
            return [self._masked(d_mean), d_log_sigma]

        return Draw(torch.addcmul(mean * scales, noise, self._by_weight(spread.data)), backward)

    def complexity(self) -> Tensor:
        return self.prior.kl(self.size, self._norm(), self.log_sigma).double().sum()

    def refit_prior(self) -> None:
        """f and l are fixed."""

    def constrain(self) -> None:
        self.log_sigma.data.clamp_(math.log(LEAST_SIGMA), -math.log(LEAST_SIGMA))

    def survivors_at(self, threshold: float) -> Tensor:
        return self.kept & self._by_weight(self.spike_probability() <= threshold)

    @torch.no_grad()
    def summary(self) -> dict[str, float]:
        off = (self.spike_probability() > 0.5) | (self.size == 0)
        return super().summary() | {"groups_off": off.double().mean().item()}

    def _index_survivors(self) -> None:
        super()._index_survivors()
        self.size = self._by_group(self.kept.to(self.size))


@compiled
def _add_products(left: np.ndarray, right: np.ndarray, group: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(left)):
        sums[np.uintp(group[i])] += left[i] * right[i]
