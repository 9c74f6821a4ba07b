"""Gal's spike-and-slab pair ("Uncertainty in Deep Learning", 2016, appendix C).

For a group w of K weights, p(w) = f delta_0 + (1 - f) N(0, I / l^2), and q(w) is proportional to
N(w; m, sigma^2 I) p(w). With c = 1 + l^2 sigma^2, q is a spike at zero with probability
pi = alpha / (1 + alpha), and otherwise the slab N(m / c, (sigma^2 / c) I).
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, softplus

from vinn_cli.config.defaults import shipped
from vinn_cli.variational.base import Posterior
from vinn_cli.variational.groups import Shapes, group_of_each_weight
from vinn_cli.variational.noise import Noise
from vinn_cli.variational.posteriors import LEAST_SIGMA
from vinn_cli.variational.priors import Prior, require, total
from vinn_cli.variational.pruning import BY_SPIKE_PROBABILITY, PruningRule

# A group's initial sigma is small enough that its gate would stay open with only this share of its
# mean square. A fixed initial sigma would switch wide groups off permanently.
_OPENING_SHARE = 0.4
_DEFAULTS = shipped("prior/spike_slab")


class SpikeSlabPrior(Prior):
    """A mixture of a spike at zero and a Gaussian slab, for the "spike_slab" posterior only.

    Args:
        f: The probability of the spike.
        l: The inverse of the slab's standard deviation.
    """

    f: Tensor
    l: Tensor  # noqa: E741

    def __init__(self, f: float = _DEFAULTS["f"], l: float = _DEFAULTS["l"]) -> None:  # noqa: E741
        super().__init__()
        require("f", f, above=0, below=1)
        require("l", l, above=0)
        self.register_buffer("f", torch.tensor(float(f), dtype=torch.float64))
        self.register_buffer("l", torch.tensor(float(l), dtype=torch.float64))

    def log_alpha(self, size: Tensor, norm: Tensor, log_sigma: Tensor) -> Tensor:
        """Return the log odds of each group's spike. `size` is K, and `norm` is |m|^2.

        They are logit f + (K/2) log(c / (l^2 sigma^2)) - |m|^2 / (2 sigma^2 c).
        """
        variance = torch.exp(2 * log_sigma)
        narrowing = softplus(-2 * (log_sigma + self.l.log()), threshold=40)
        return self.f.logit() + size / 2 * narrowing - norm / (2 * variance * self.c(log_sigma))

    def c(self, log_sigma: Tensor) -> Tensor:
        return 1 + self.l.square() * torch.exp(2 * log_sigma)

    def kl(self, size: Tensor, norm: Tensor, log_sigma: Tensor) -> Tensor:
        """Return each group's KL divergence from the posterior to the prior.

        It is KL(Bernoulli(pi) || Bernoulli(f)) + (1 - pi) KL(its slab || the prior's slab).
        """
        log_alpha, c = self.log_alpha(size, norm, log_sigma), self.c(log_sigma)
        log_spike, log_slab = logsigmoid(log_alpha), logsigmoid(-log_alpha)
        narrowing = softplus(-2 * (log_sigma + self.l.log()), threshold=40)
        slabs = size / 2 * (narrowing - 1 / c) + self.l.square() * norm / (2 * c * c)
        in_spike = log_spike.exp() * (log_spike - self.f.log())
        return in_spike + log_slab.exp() * (log_slab - torch.log1p(-self.f) + slabs)


class SpikeSlabPosterior(Posterior):
    """The parameter `mean` holds m. The posterior's own mean is (1 - pi) m / c."""

    prior: SpikeSlabPrior
    group: Tensor
    size: Tensor
    has_description_length = True

    def __init__(
        self,
        weights: Tensor,
        prior: SpikeSlabPrior,
        shapes: Shapes,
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

    def _by_weight(self, values: Tensor) -> Tensor:
        return values.index_select(0, self.group)

    def squared_norms(self) -> Tensor:
        return self._by_group(self.masked(self.mean).square())

    @torch.no_grad()
    def _opening_log_sigma(self) -> Tensor:
        """Solve sigma^2 c log(c / (l^2 sigma^2)) = share * mean of m^2, by bisection."""
        # A lone weight near zero says nothing of the scale, so small groups borrow the model's.
        mean_square = (self.squared_norms() / self.size).maximum(
            self.mean.square().mean() / self.size**2
        )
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
        return self.prior.log_alpha(self.size, self.squared_norms(), self.log_sigma).sigmoid()

    def expected_weights(self) -> Tensor:
        scale = (1 - self.spike_probability()) / self.prior.c(self.log_sigma)
        return self.mean * self._by_weight(scale)

    def sigma(self) -> Tensor:
        return self._by_weight(self.log_sigma.exp())

    def standard_deviation(self) -> Tensor:
        spike = self._by_weight(self.spike_probability())
        c = self._by_weight(self.prior.c(self.log_sigma))
        return ((1 - spike) * (self.sigma().square() / c + spike * (self.mean / c).square())).sqrt()

    def draw(self, noise: Noise) -> Tensor:
        c = self.prior.c(self.log_sigma)
        slab = torch.sigmoid(-self.prior.log_alpha(self.size, self.squared_norms(), self.log_sigma))
        # The straight-through estimator gives the 0 or 1 gate the gradient of its probability.
        gate = (noise.uniform(slab) < slab) + (slab - slab.detach())
        scale, spread = gate / c, gate * self.log_sigma.exp() * c.rsqrt()
        scaled = self._by_weight(scale) * self.mean
        return torch.addcmul(scaled, self._by_weight(spread), noise.normal(self.mean))

    def complexity(self, drawn: Tensor) -> Tensor:
        return total(self.prior.kl(self.size, self.squared_norms(), self.log_sigma))

    def refit_prior(self) -> None:
        """Do nothing, because f and l are fixed."""

    def spread_range(self) -> tuple[float, float]:
        return math.log(LEAST_SIGMA), -math.log(LEAST_SIGMA)

    def constrain(self) -> None:
        self.log_sigma.data.clamp_(*self.spread_range())

    @contextmanager
    def limiting_sigma_decrease(self, share: float) -> Iterator[None]:
        floor = self.log_sigma.data + math.log(1 - share)
        yield
        self.log_sigma.data.clamp_(min=floor)

    def weight_costs(self) -> Tensor:
        """Share each group's KL divergence equally among its weights."""
        costs = self.prior.kl(self.size, self.squared_norms(), self.log_sigma)
        return self.surviving(self._by_weight(costs / self.size))

    def pruning_rule(self) -> PruningRule:
        return BY_SPIKE_PROBABILITY

    def survivors_at(self, threshold: float) -> Tensor:
        return self.kept & self._by_weight(self.spike_probability() <= threshold)

    @torch.no_grad()
    def summary(self) -> dict[str, float]:
        off = (self.spike_probability() > 0.5) | (self.size == 0)
        return super().summary() | {"groups_off": off.cpu().double().mean().item()}

    def _index_survivors(self) -> None:
        super()._index_survivors()
        self.size = self._by_group(self.kept.to(self.size))
