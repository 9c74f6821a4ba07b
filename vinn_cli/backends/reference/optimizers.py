"""SGD with momentum, Adam and IVON, over a posterior's few tensors.

They are not `torch.optim`'s, because the fused update shares their moments and their `StepSizes`.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from vinn_cli.config.base import Section
from vinn_cli.config.optimizer import IvonConfig
from vinn_cli.variational.base import Posterior

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8


# A CUDA graph would freeze a Python number, so in a graph a changing number is a GPU tensor.
Number = float | Tensor


class StepSizes(NamedTuple):
    rate: Number
    sigma_rate: Number
    momentum: float
    square_decay: float = 0
    epsilon: Number = 0
    per_example: Number = 0
    unbias: Number = 0
    effective_size: Number = math.inf


def _descend(values: Tensor, direction: Tensor, rate: Number) -> None:
    if isinstance(rate, Tensor):
        values.addcmul_(direction, rate, value=-1)
    else:
        values.sub_(direction, alpha=rate)


class Optimizer:
    """The first parameter moves at `lr`, and any other, such as a sigma, at `sigma_lr`."""

    kind: Literal["sgd", "adam", "ivon"] | None = None  # the kernel's name for it
    moment_count = 1
    effective_size = math.inf  # the training utterances over the complexity weight

    def __init__(
        self, parameters: Sequence[Tensor], settings: Section, max_norm: float | None
    ) -> None:
        """`max_norm` limits the gradient's norm per example, so it suits any batch size."""
        self._parameters = [parameter.detach() for parameter in parameters]
        self._options, self.max_norm = settings.options(), max_norm
        self.moments = [p.new_zeros(self.moment_count, *p.shape) for p in self._parameters]
        self._steps = 0

    def next_sizes(self, rate_share: float, examples: int) -> StepSizes:
        self._steps += 1
        return self._sizes(rate_share, examples)

    def step(self, gradients: Sequence[Tensor], sizes: StepSizes, examples: int) -> None:
        if self.max_norm:
            norm = torch.stack([gradient.square().sum() for gradient in gradients]).sum().sqrt()
            shrink = (self.max_norm * examples / norm).clamp(max=1)
            gradients = [gradient * shrink for gradient in gradients]
        self._move(gradients, sizes)

    def make_capturable(self) -> str | None:
        """Prepare for a CUDA graph, where step sizes are tensors, or return why that cannot be."""
        return None

    def _sizes(self, rate_share: float, examples: int) -> StepSizes:
        raise NotImplementedError

    def _move(self, gradients: Sequence[Tensor], sizes: StepSizes) -> None:
        raise NotImplementedError

    def _each(
        self, gradients: Sequence[Tensor], sizes: StepSizes
    ) -> "zip[tuple[Tensor, Tensor, Tensor, Number]]":
        rates = [sizes.rate] + [sizes.sigma_rate] * (len(gradients) - 1)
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

    def _sizes(self, rate_share: float, examples: int) -> StepSizes:
        lr, sigma_lr = self._options["lr"], self._options["sigma_lr"]
        return StepSizes(rate_share * lr, rate_share * sigma_lr, self._options["momentum"])

    def _move(self, gradients: Sequence[Tensor], sizes: StepSizes) -> None:
        for values, g, (velocity,), rate in self._each(gradients, sizes):
            _descend(values, velocity.mul_(sizes.momentum).add_(g), rate)


class Adam(Optimizer):
    kind, moment_count = "adam", 2

    def _sizes(self, rate_share: float, examples: int) -> StepSizes:
        correction = math.sqrt(1 - _BETA2**self._steps)
        share = rate_share * correction / (1 - _BETA1**self._steps)
        lr, sigma_lr = self._options["lr"], self._options["sigma_lr"]
        return StepSizes(share * lr, share * sigma_lr, _BETA1, _BETA2, _EPSILON * correction)

    def _move(self, gradients: Sequence[Tensor], sizes: StepSizes) -> None:
        for values, g, (first, second), rate in self._each(gradients, sizes):
            first.lerp_(g, 1 - sizes.momentum)
            second.mul_(sizes.square_decay).addcmul_(g, g, value=1 - sizes.square_decay)
            values.addcdiv_(rate * first, second.sqrt().add_(sizes.epsilon), value=-1)


class Ivon(Optimizer):
    """Shen et al., "Variational Learning is Effective for Large Deep Networks" (2024).

    Their curvature h is kept as sigma^2 = 1 / (lambda (h + delta)). In those terms a batch of B has
    the gradient B (g + delta m) for the mean, and (B / lambda) (h' - h) / (h + delta) for log
    sigma, where h' is one sample's estimate of h. The rate is scaled by the initial h + delta.
    """

    kind = "ivon"

    def __init__(
        self, posterior: Posterior, settings: IvonConfig, max_norm: float | None, init_sigma: float
    ) -> None:
        super().__init__(list(posterior.parameters()), settings, max_norm)
        self._posterior, self._first_variance = posterior, init_sigma**2

    def _sizes(self, rate_share: float, examples: int) -> StepSizes:
        return StepSizes(
            rate=rate_share * self._options["lr"] / self._first_variance,
            sigma_rate=self._options["curvature_rate"] * self.effective_size / examples,
            momentum=self._options["momentum"],
            per_example=1 / examples,
            unbias=1 / (1 - self._options["momentum"] ** self._steps),
            effective_size=self.effective_size,
        )

    def _move(self, gradients: Sequence[Tensor], sizes: StepSizes) -> None:
        (mean, log_sigma), (by_mean, by_log_sigma) = self._parameters, gradients
        with torch.enable_grad():
            (pull,) = torch.autograd.grad(self._posterior.complexity(mean), self._posterior.mean)
        decay = pull / sizes.effective_size  # delta m
        g = self.moments[0][0].lerp_(by_mean * sizes.per_example - decay, 1 - sizes.momentum)
        change = sizes.sigma_rate * by_log_sigma
        log_sigma.sub_(torch.log1p(change + change.square() / 2) / 2)
        _descend(mean, (sizes.unbias * g + decay) * torch.exp(2 * log_sigma), sizes.rate)
