"""SGD with momentum, Adam and IVON, over a posterior's few tensors.

They are not `torch.optim`'s, because the fused update shares their moments and their `Pace`.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from vinn_cli import config
from vinn_cli.variational.posteriors import GaussPosterior, Posterior

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8


class Pace(NamedTuple):
    """The numbers of one step."""

    max_norm: float
    rate: float
    sigma_rate: float
    momentum: float
    square_decay: float = 0
    epsilon: float = 0
    per_example: float = 0
    unbias: float = 0


class Optimizer:
    """The first parameter moves at `lr`, and any other, such as a sigma, at `sigma_lr`."""

    kind: Literal["sgd", "adam", "ivon"]

    def __init__(self, parameters: Sequence[Tensor], max_gradient_norm: float | None) -> None:
        self._parameters = [parameter.detach() for parameter in parameters]
        self.max_norm = max_gradient_norm
        count = 2 if self.kind == "adam" else 1
        self.moments = [p.new_zeros(count, *p.shape) for p in self._parameters]
        self._steps = 0

    def next_pace(self, rate_share: float, examples: int) -> Pace:
        """The norm is limited for each example, so the limit means the same at any batch size."""
        self._steps += 1
        return self._pace((self.max_norm or math.inf) * examples, rate_share, examples)

    def step(self, gradients: Sequence[Tensor], rate_share: float, examples: int) -> None:
        pace = self.next_pace(rate_share, examples)
        if self.max_norm:
            norm = torch.stack([gradient.square().sum() for gradient in gradients]).sum().sqrt()
            gradients = [gradient * (pace.max_norm / norm).clamp(max=1) for gradient in gradients]
        self._move(gradients, pace)

    def _pace(self, max_norm: float, rate_share: float, examples: int) -> Pace:
        raise NotImplementedError

    def _move(self, gradients: Sequence[Tensor], pace: Pace) -> None:
        raise NotImplementedError

    def _each(
        self, gradients: Sequence[Tensor], pace: Pace
    ) -> "zip[tuple[Tensor, Tensor, Tensor, float]]":
        rates = [pace.rate] + [pace.sigma_rate] * (len(gradients) - 1)
        return zip(self._parameters, gradients, self.moments, rates, strict=True)

    def state_dict(self) -> dict[str, Tensor]:
        moments = {f"moments{index}": moments for index, moments in enumerate(self.moments)}
        return moments | {"steps": torch.tensor(self._steps)}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._steps = int(state["steps"])
        for index, moments in enumerate(self.moments):
            moments.copy_(state[f"moments{index}"])


class Sgd(Optimizer):
    kind = "sgd"

    def __init__(
        self, parameters: Sequence[Tensor], settings: config.Sgd, max_gradient_norm: float | None
    ) -> None:
        super().__init__(parameters, max_gradient_norm)
        self._settings = settings

    def _pace(self, max_norm: float, rate_share: float, examples: int) -> Pace:
        own = self._settings
        return Pace(max_norm, rate_share * own.lr, rate_share * own.sigma_lr, own.momentum)

    def _move(self, gradients: Sequence[Tensor], pace: Pace) -> None:
        for values, g, (velocity,), rate in self._each(gradients, pace):
            values.sub_(velocity.mul_(pace.momentum).add_(g), alpha=rate)


class Adam(Optimizer):
    kind = "adam"

    def __init__(
        self, parameters: Sequence[Tensor], settings: config.Adam, max_gradient_norm: float | None
    ) -> None:
        super().__init__(parameters, max_gradient_norm)
        self._settings = settings

    def _pace(self, max_norm: float, rate_share: float, examples: int) -> Pace:
        correction = math.sqrt(1 - _BETA2**self._steps)
        share = rate_share * correction / (1 - _BETA1**self._steps)
        rates = share * self._settings.lr, share * self._settings.sigma_lr
        return Pace(max_norm, *rates, _BETA1, _BETA2, _EPSILON * correction)

    def _move(self, gradients: Sequence[Tensor], pace: Pace) -> None:
        for values, g, (first, second), rate in self._each(gradients, pace):
            first.lerp_(g, 1 - pace.momentum)
            second.mul_(pace.square_decay).addcmul_(g, g, value=1 - pace.square_decay)
            values.addcdiv_(first, second.sqrt().add_(pace.epsilon), value=-rate)


class Ivon(Optimizer):
    """Shen et al., "Variational Learning is Effective for Large Deep Networks" (2024).

    Their curvature h is kept as sigma^2 = 1 / (lambda (h + delta)). In those terms a batch of B has
    the gradient B (g + delta m) by the mean, and (B / lambda) (h' - h) / (h + delta) by log sigma,
    where h' is the draw's own estimate of h. The rate is scaled by the first h + delta.
    """

    kind = "ivon"

    def __init__(
        self,
        posterior: GaussPosterior,
        settings: config.Ivon,
        max_gradient_norm: float | None,
        init_sigma: float,
        effective_size: float,
    ) -> None:
        super().__init__(list(posterior.parameters()), max_gradient_norm)
        self._posterior, self._settings = posterior, settings
        self._first_variance, self.effective_size = init_sigma**2, effective_size

    def _pace(self, max_norm: float, rate_share: float, examples: int) -> Pace:
        own = self._settings
        return Pace(
            max_norm,
            rate=rate_share * own.lr / self._first_variance,
            sigma_rate=own.curvature_rate * self.effective_size / examples,
            momentum=own.momentum,
            per_example=1 / examples,
            unbias=1 / (1 - own.momentum**self._steps),
        )

    def _move(self, gradients: Sequence[Tensor], pace: Pace) -> None:
        (mean, log_sigma), (by_mean, by_log_sigma) = self._parameters, gradients
        with torch.enable_grad():
            cost = self._posterior.complexity(mean)
            decay = (
                torch.autograd.grad(cost, self._posterior.mean)[0] / self.effective_size
            )  # delta m
        g = self.moments[0][0].lerp_(by_mean * pace.per_example - decay, 1 - pace.momentum)
        change = pace.sigma_rate * by_log_sigma
        log_sigma.sub_(torch.log1p(change + change.square() / 2) / 2)
        mean.sub_((pace.unbias * g + decay) * torch.exp(2 * log_sigma), alpha=pace.rate)


def build_optimizer(
    settings: config.Settings, posterior: Posterior, effective_size: float
) -> Optimizer:
    """`effective_size` is the number of utterances over the complexity weight."""
    own, limit = settings.optimizer, settings.trainer.max_gradient_norm
    if isinstance(own, config.Ivon):
        assert isinstance(posterior, GaussPosterior)
        return Ivon(
            posterior, own, limit, settings.posterior.options()["init_sigma"], effective_size
        )
    if isinstance(settings.posterior, config.SpikeSlabPosterior):
        own = own.model_copy(update={"sigma_lr": settings.posterior.sigma_lr_share * own.sigma_lr})
    parameters = [parameter for parameter in posterior.parameters() if parameter.requires_grad]
    return (
        Sgd(parameters, own, limit) if isinstance(own, config.Sgd) else Adam(parameters, own, limit)
    )
