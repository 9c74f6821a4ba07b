"""Adam and SGD with momentum, over a posterior's few tensors."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from vinn_cli import config

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8


class Pace(NamedTuple):
    """The numbers of one step. Adam's bias corrections are folded in."""

    rate: float
    sigma_rate: float
    momentum: float
    square_decay: float
    epsilon: float
    max_norm: float


class Optimizer:
    """The first parameter moves at `lr`, and any other, such as a sigma, at `sigma_lr`."""

    def __init__(
        self,
        parameters: Sequence[Tensor],
        settings: config.Adam | config.Sgd,
        max_gradient_norm: float | None,
    ) -> None:
        self._parameters = [parameter.detach() for parameter in parameters]
        self._settings = settings
        self.max_norm = max_gradient_norm
        moments = 2 if isinstance(settings, config.Adam) else 1
        self.moments = [p.new_zeros(moments, *p.shape) for p in self._parameters]
        self._steps = 0

    def next_pace(self, rate_share: float, examples: int) -> Pace:
        """The norm is limited for each example, so the limit means the same at any batch size."""
        self._steps += 1
        own, max_norm = self._settings, (self.max_norm or math.inf) * examples
        if isinstance(own, config.Sgd):
            return Pace(
                rate_share * own.lr, rate_share * own.sigma_lr, own.momentum, 0, 0, max_norm
            )
        correction = math.sqrt(1 - _BETA2**self._steps)
        share = rate_share * correction / (1 - _BETA1**self._steps)
        rates = share * own.lr, share * own.sigma_lr
        return Pace(*rates, _BETA1, _BETA2, _EPSILON * correction, max_norm)

    def step(self, gradients: Sequence[Tensor], rate_share: float, examples: int) -> None:
        pace = self.next_pace(rate_share, examples)
        if self.max_norm:
            norm = torch.stack([gradient.square().sum() for gradient in gradients]).sum().sqrt()
            gradients = [gradient * (pace.max_norm / norm).clamp(max=1) for gradient in gradients]
        for index, (values, g, moments) in enumerate(
            zip(self._parameters, gradients, self.moments, strict=True)
        ):
            rate = pace.sigma_rate if index else pace.rate
            if isinstance(self._settings, config.Sgd):
                values.sub_(moments[0].mul_(pace.momentum).add_(g), alpha=rate)
                continue
            first, second = moments
            first.lerp_(g, 1 - pace.momentum)
            second.mul_(pace.square_decay).addcmul_(g, g, value=1 - pace.square_decay)
            values.addcdiv_(first, second.sqrt().add_(pace.epsilon), value=-rate)

    def state_dict(self) -> dict[str, Tensor]:
        moments = {f"moments{index}": moments for index, moments in enumerate(self.moments)}
        return moments | {"steps": torch.tensor(self._steps)}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._steps = int(state["steps"])
        for index, moments in enumerate(self.moments):
            moments.copy_(state[f"moments{index}"])
