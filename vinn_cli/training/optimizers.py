"""Adam and SGD with momentum over a few flat tensors: one compiled pass, or plain torch."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from vinn_cli import config
from vinn_cli.jit import compiled, runs_compiled

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8


class Optimizer:
    """The first parameter moves at `lr`, and any other, which is a sigma, at `sigma_lr`."""

    def __init__(
        self,
        parameters: Sequence[Tensor],
        settings: config.Adam | config.Sgd,
        max_gradient_norm: float | None,
    ) -> None:
        self._parameters = [parameter.detach() for parameter in parameters]
        self._settings = settings
        self._max_norm = max_gradient_norm
        moments = 2 if isinstance(settings, config.Adam) else 1
        self._moments = [p.new_zeros(moments, len(p)) for p in self._parameters]
        self._steps = 0

    def step(self, gradients: Sequence[Tensor], rate_share: float, examples: int) -> None:
        """The norm is limited for each example, so the limit means the same at any batch size."""
        self._steps += 1
        if self._max_norm is not None:
            norm = torch.stack([gradient.dot(gradient) for gradient in gradients]).sum().sqrt()
            shrink = (self._max_norm * examples / norm).clamp(max=1)
            if not shrink.is_cpu or shrink < 1:  # elsewhere, asking would wait for the device
                gradients = [gradient * shrink for gradient in gradients]
        for index, tensors in enumerate(
            zip(self._parameters, gradients, self._moments, strict=True)
        ):
            rate = rate_share * (self._settings.sigma_lr if index else self._settings.lr)
            if isinstance(self._settings, config.Adam):
                _adam(*tensors, rate, self._steps)
            else:
                _sgd(*tensors, rate, self._settings.momentum)

    def state_dict(self) -> dict[str, Tensor]:
        moments = {f"moments{index}": moments for index, moments in enumerate(self._moments)}
        return moments | {"steps": torch.tensor(self._steps)}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._steps = int(state["steps"])
        for index, moments in enumerate(self._moments):
            moments.copy_(state[f"moments{index}"])


def _adam(values: Tensor, gradient: Tensor, moments: Tensor, rate: float, steps: int) -> None:
    correction = math.sqrt(1 - _BETA2**steps)
    rate, epsilon = rate * correction / (1 - _BETA1**steps), _EPSILON * correction
    if runs_compiled(values):
        means, squares = moments.numpy()
        _adam_kernel(values.numpy(), gradient.numpy(), means, squares, rate, epsilon)
        return
    first, second = moments
    first.lerp_(gradient, 1 - _BETA1)
    second.mul_(_BETA2).addcmul_(gradient, gradient, value=1 - _BETA2)
    values.addcdiv_(first, second.sqrt().add_(epsilon), value=-rate)


def _sgd(values: Tensor, gradient: Tensor, moments: Tensor, rate: float, momentum: float) -> None:
    if runs_compiled(values):
        _sgd_kernel(values.numpy(), gradient.numpy(), moments.numpy()[0], rate, momentum)
        return
    values.sub_(moments[0].mul_(momentum).add_(gradient), alpha=rate)


@compiled
def _adam_kernel(
    values: np.ndarray,
    gradient: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    rate: float,
    epsilon: float,
) -> None:
    for i in range(len(values)):
        g = gradient[i]
        first[i] = mean = np.float32(_BETA1) * first[i] + np.float32(1 - _BETA1) * g
        second[i] = square = np.float32(_BETA2) * second[i] + np.float32(1 - _BETA2) * g * g
        values[i] -= np.float32(rate) * mean / (np.sqrt(square) + np.float32(epsilon))


@compiled
def _sgd_kernel(
    values: np.ndarray, gradient: np.ndarray, velocity: np.ndarray, rate: float, momentum: float
) -> None:
    for i in range(len(values)):
        velocity[i] = speed = np.float32(momentum) * velocity[i] + gradient[i]
        values[i] -= np.float32(rate) * speed
