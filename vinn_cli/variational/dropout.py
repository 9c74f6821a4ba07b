"""Dropout as a posterior (Gal, "Uncertainty in Deep Learning", 2016, chapter 3)."""

import math

import torch
from torch import Tensor

from vinn_cli.config.defaults import shipped
from vinn_cli.variational.base import Posterior
from vinn_cli.variational.groups import Shapes, group_of_each_weight
from vinn_cli.variational.noise import Noise
from vinn_cli.variational.priors import Prior, total
from vinn_cli.variational.pruning import BY_MAGNITUDE, PruningRule

_DEFAULT_P = shipped("posterior/dropout")["p"]


class DropoutPosterior(Posterior):
    """The weights that leave one unit are all zero with probability p, and otherwise equal `mean`.

    L^C is -E_Q[log P(w)]. That is not a true KL divergence, so there is no description length.
    """

    group: Tensor
    group_p: Tensor  # zero for a bias

    def __init__(
        self, weights: Tensor, prior: Prior, shapes: Shapes, p: float = _DEFAULT_P
    ) -> None:
        super().__init__(weights, prior)
        if not 0 <= p < 1:
            raise ValueError(f"p must be at least 0 and below 1, not {p}")
        group = group_of_each_weight(shapes, "rows")
        chances = torch.cat([torch.full([math.prod(s)], p * (len(s) > 1)) for s in shapes])
        group_p = chances.new_zeros(int(group.max()) + 1).index_put((group,), chances)
        self.register_buffer("group", group.to(weights.device), persistent=False)
        self.register_buffer("group_p", group_p.to(weights), persistent=False)

    def p(self) -> Tensor:
        return self.group_p.index_select(0, self.group)

    def gates(self, noise: Noise) -> Tensor:
        """Draw the dropout mask, which is true for each group that is kept."""
        return noise.uniform(self.group_p) >= self.group_p

    def draw(self, noise: Noise) -> Tensor:
        return self.mean * self.gates(noise).index_select(0, self.group)

    def expected_weights(self) -> Tensor:
        return (1 - self.p()) * self.mean

    def centre_on(self, weights: Tensor) -> None:
        self.mean.data.copy_(weights / (1 - self.p()))

    def sigma(self) -> Tensor:
        p = self.p()
        return (p * (1 - p)).sqrt() * self.mean.abs()

    def complexity(self, drawn: Tensor) -> Tensor:
        p, mean = self.surviving(self.p()), self.surviving(self.mean)
        kept, dropped = self.prior.log_prob(mean), self.prior.log_prob(torch.zeros_like(mean))
        return total(0 - (1 - p) * kept - p * dropped)

    def pruning_rule(self) -> PruningRule:
        return BY_MAGNITUDE  # every weight has the same abs(mu/sigma)
