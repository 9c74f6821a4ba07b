"""An adapter for a user-defined optimiser, such as one from `torch.optim`."""

import json
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from vinn_cli.backends.reference.optimizers import Number, Optimizer, StepSizes
from vinn_cli.config import targets
from vinn_cli.config.base import CustomConfig
from vinn_cli.networks.layout import Layout
from vinn_cli.utils.errors import UserError, blaming, described


class CustomOptimizer(Optimizer):
    """The optimiser steps copies of the parameters: the mean's shaped blocks, then the others."""

    moment_count = 0

    def __init__(
        self,
        parameters: Sequence[Tensor],
        section: CustomConfig,
        max_norm: float | None,
        layout: Layout,
        sigma_share: float,
    ) -> None:
        super().__init__(parameters, section, max_norm)
        self._name, self._layout = section.target, layout
        self._copies = [nn.Parameter(block.clone()) for block in self._blocks(self._parameters)]
        keys = targets.arguments_of(section)
        sigma_lr, _ = keys.pop("sigma_lr", None), keys.pop("sigma_space", None)
        count = len(layout.shapes)
        sigmas = self._copies[count:] if sigma_lr or sigma_share != 1 else []
        with blaming(f"{self._name}({', '.join(['parameters', *keys])})"):
            self._custom = targets.find(self._name)(
                self._copies[: count if sigmas else None], **keys
            )
            if not isinstance(self._custom, torch.optim.Optimizer):
                found = described(self._custom)
                raise UserError(f"{self._name} gave a {found}; expected a torch.optim.Optimizer")
            if sigmas:
                rate = sigma_share * (sigma_lr or self._custom.defaults["lr"])
                self._custom.add_param_group({"params": sigmas, "lr": rate})
        self._rates = [group.get("lr") for group in self._custom.param_groups]

    def _blocks(self, vectors: Sequence[Tensor]) -> list[Tensor]:
        return [*self._layout.split(vectors[0]).values(), *vectors[1:]]

    def _sizes(self, rate_share: float, examples: int) -> StepSizes:
        return StepSizes(rate_share, rate_share, momentum=0)

    def _move(self, gradients: Sequence[Tensor], sizes: StepSizes) -> None:
        self._scale_rates(sizes.rate)
        blocks = self._blocks(self._parameters)
        for copy, block, gradient in zip(
            self._copies, blocks, self._blocks(gradients), strict=True
        ):
            copy.detach().copy_(block)
            copy.grad = gradient
        with blaming(f"{self._name}.step()"):
            self._custom.step()
        for copy, block in zip(self._copies, blocks, strict=True):
            block.copy_(copy.detach())
        if isinstance(sizes.rate, Tensor):
            self._scale_rates(1)  # its state must keep no tensor of a CUDA graph

    def _scale_rates(self, share: Number) -> None:
        for group, rate in zip(self._custom.param_groups, self._rates, strict=True):
            if rate is not None:
                group["lr"] = share * rate

    def make_capturable(self) -> str | None:
        """torch's optimisers take a tensor as their rate once they are told to be `capturable`."""
        if not all("capturable" in group for group in self._custom.param_groups):
            return f"{self._name} has no option `capturable`"
        for group in self._custom.param_groups:
            group["capturable"] = True
        for copy, state in self._custom.state.items():
            if isinstance(state.get("step"), Tensor):  # a checkpoint's is on the host
                state["step"] = state["step"].to(copy.device)
        self._scale_rates(1)
        return None

    def state_dict(self) -> dict[str, Tensor]:
        """Return the state without pickling: tensors are stored apart, and the rest as JSON."""
        tensors = super().state_dict()
        with blaming(f"saving {self._name}.state_dict()"):
            state = self._custom.state_dict()
            for group in state.get("param_groups", []):
                if "capturable" in group:  # the run may resume without a CUDA graph
                    group["capturable"] = self._custom.defaults.get("capturable", False)
            text = json.dumps(_packed(state, tensors))
        return tensors | {"json": torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        super().load_state_dict(state)
        with blaming(f"{self._name}.load_state_dict()"):
            self._custom.load_state_dict(
                _unpacked(json.loads(state["json"].numpy().tobytes()), state)
            )


def _packed(value: Any, tensors: dict[str, Tensor]) -> Any:
    if isinstance(value, Tensor):
        name = f"tensor{len(tensors)}"
        # NumPy lacks bfloat16, which float32 holds exactly.
        tensors[name] = value.detach().float() if value.dtype == torch.bfloat16 else value.detach()
        return {"tensor": name}
    if isinstance(value, dict):  # its keys may be numbers
        return {"items": [[key, _packed(item, tensors)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return {type(value).__name__: [_packed(item, tensors) for item in value]}
    return value


def _unpacked(value: Any, tensors: dict[str, Tensor]) -> Any:
    match value:
        case {"tensor": name}:
            return tensors[name]
        case {"items": items}:
            return {key: _unpacked(item, tensors) for key, item in items}
        case {"list": items}:
            return [_unpacked(item, tensors) for item in items]
        case dict():
            return tuple(_unpacked(item, tensors) for items in value.values() for item in items)
    return value
