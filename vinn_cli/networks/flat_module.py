"""Calls any module as a function of one flat vector, which replaces its trainable parameters."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.module_tracker import ModuleTracker

from vinn_cli.networks.layout import Layout
from vinn_cli.utils.errors import UserError


class StandIn(nn.Parameter):
    """A placeholder for a parameter between calls.

    A backward pass that reads one must be recomputing activations, which is an error.
    """

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if ModuleTracker().is_bw:
            raise UserError(
                "activation checkpointing inside the module would run it again without its drawn "
                "weights: remove torch.utils.checkpoint from it"
            )
        return super().__torch_function__(func, types, args, kwargs or {})


def check_supported(module: nn.Module) -> None:
    for name, layer in module.named_modules():
        place = name or "the module"
        if isinstance(layer, nn.DataParallel | nn.parallel.DistributedDataParallel):
            raise UserError(
                f"{place} is a {type(layer).__name__}, whose replicas would miss the drawn "
                "weights: give its .module instead"
            )
        if any(map(nn.parameter.is_lazy, layer.parameters(recurse=False))):
            raise UserError(
                f"{place} is a {type(layer).__name__}, which has no weights yet: give its size"
            )
        if any(isinstance(value, Tensor) and value.grad_fn for value in vars(layer).values()):
            raise UserError(
                f"{place} keeps a computed tensor, as nn.utils.weight_norm does, and cannot be "
                "copied: use nn.utils.parametrizations.weight_norm"
            )


class FlatModule:
    """Takes ownership of a module. Tied parameters stay tied, and frozen ones are left alone."""

    def __init__(self, module: nn.Module) -> None:
        trained = {name: p for name, p in module.named_parameters() if p.requires_grad}
        if not trained:
            raise UserError("the module has no trainable parameters")
        if len({(p.dtype, p.device) for p in trained.values()}) > 1:
            raise UserError("the module's trainable parameters must share one dtype and device")
        self.module = module
        self.layout = Layout({name: tuple(parameter.shape) for name, parameter in trained.items()})
        names = {id(parameter): name for name, parameter in trained.items()}
        # A layer that is used twice is one place, and a tied parameter is two.
        self._places = {
            place: names[id(parameter)]
            for prefix, layer in module.named_modules()
            for place, parameter in layer.named_parameters(prefix, False, remove_duplicate=False)
            if id(parameter) in names
        }
        every_name = module.named_parameters(remove_duplicate=False)
        self.replaced = {name for name, parameter in every_name if id(parameter) in names}
        for parameter in trained.values():
            parameter.requires_grad_(False).__class__ = StandIn

    def initial_weights(self) -> Tensor:
        return torch.cat([self.module.get_parameter(name).flatten() for name in self.layout.shapes])

    def padding(self) -> Tensor:
        """Return a mask of the weights in an embedding's padding row, which is never trained."""
        mask = torch.zeros_like(self.initial_weights(), dtype=torch.bool)
        for prefix, layer in self.module.named_modules():
            name = self._places.get(f"{prefix}.weight".lstrip("."))
            is_embedding = isinstance(layer, nn.Embedding | nn.EmbeddingBag)
            if name and is_embedding and (row := getattr(layer, "padding_idx", None)) is not None:
                if self.module.get_parameter(name)[row].any():
                    raise UserError(f"{name}: the row at padding_idx must be zero")
                self.layout.split(mask)[name][row] = True
        return mask

    def __call__(self, weights: Tensor, /, *arguments: Any, **keywords: Any) -> Any:
        named = self.layout.split(weights)
        placed = {place: named[name] for place, name in self._places.items()}
        return torch.func.functional_call(
            self.module, placed, arguments, keywords, tie_weights=False
        )
