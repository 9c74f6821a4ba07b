"""A posterior over the weights of any module."""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn

from vinn_cli.variational.noise import Noise
from vinn_cli.variational.pairing import build_posterior
from vinn_cli.variational.priors import GaussPrior, Prior
from vinn_cli.variational.spike_slab import SpikeSlabPrior


class Variational(nn.Module):
    """Calls a copy of `module` with one draw of its weights in training mode, else their mean.

    `options` go to the posterior: `sigma`, `init_sigma` and `estimator` for "gauss"; `groups` and
    `init_sigma` for "spike_slab". Tied parameters stay tied, and frozen ones stay as they are.
    """

    def __init__(
        self,
        module: nn.Module,
        posterior: str = "gauss",
        prior: Prior | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        if prior is None:
            prior = SpikeSlabPrior() if posterior == "spike_slab" else GaussPrior()
        self._module = copy.deepcopy(module)
        _fold_second_biases(self._module)
        trained = {name: p for name, p in self._module.named_parameters() if p.requires_grad}
        if not trained:
            raise ValueError("the module has no trainable parameters")
        if len({(p.dtype, p.device) for p in trained.values()}) > 1:
            raise ValueError("the module's trainable parameters must share one dtype and device")
        self._shapes = {name: tuple(parameter.shape) for name, parameter in trained.items()}
        weights = torch.cat([parameter.detach().flatten() for parameter in trained.values()])
        self._posterior = build_posterior(
            posterior, weights, list(self._shapes.values()), copy.deepcopy(prior), **options
        )
        self._module.requires_grad_(False)  # each call replaces the trained ones
        self.training = module.training

    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        return self._call(self.training, arguments, keywords)

    def sample(self, *arguments: Any, **keywords: Any) -> Any:
        """Call the module with a fresh draw of its weights, in either mode."""
        return self._call(True, arguments, keywords)

    def complexity(self) -> Tensor:
        """L^C in nats, summed over all weights, after refitting the prior."""
        self._posterior.constrain()
        self._posterior.refit_prior()
        mean = self._posterior.mean
        # The empty sum keeps a constant cost differentiable.
        return self._posterior.complexity(mean).to(mean.dtype) + mean[:0].sum()

    def prune(self, threshold: float) -> int:
        """Hold the weights that fail the threshold at zero for good; return how many are left."""
        if not threshold >= 0:
            raise ValueError(f"threshold must be zero or more, not {threshold}")
        self._posterior.prune(self._posterior.survivors_at(threshold))
        return int(self._posterior.kept.sum())

    @torch.no_grad()
    def mean_module(self) -> nn.Module:
        """An ordinary copy of the module that holds the posterior mean."""
        module = copy.deepcopy(self._module)
        for name, values in self._named(self._posterior.mean_weights()).items():
            module.get_parameter(name).copy_(values).requires_grad_()
        return module

    def _call(self, drawn: bool, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        self._posterior.constrain()
        posterior = self._posterior
        weights = posterior.drawn_weights(Noise()) if drawn else posterior.mean_weights()
        return torch.func.functional_call(self._module, self._named(weights), arguments, keywords)

    def _named(self, weights: Tensor) -> dict[str, Tensor]:
        pieces = weights.split([math.prod(shape) for shape in self._shapes.values()])
        return {
            name: piece.view(shape)
            for (name, shape), piece in zip(self._shapes.items(), pieces, strict=True)
        }


@torch.no_grad()
def _fold_second_biases(module: nn.Module) -> None:
    """PyTorch gives an LSTM or RNN gate two biases, which would double its noise and its cost."""
    uses = [id(parameter) for _, parameter in module.named_parameters(remove_duplicate=False)]
    for layer in module.modules():
        if not isinstance(layer, nn.LSTM | nn.RNN | nn.LSTMCell | nn.RNNCell):
            continue
        places = sum(other is layer for _, other in module.named_modules(remove_duplicate=False))
        for name, second in layer.named_parameters(recurse=False):
            if name.startswith("bias_hh"):
                first = getattr(layer, name.replace("_hh", "_ih"))
                if all(b.requires_grad and uses.count(id(b)) == places for b in (first, second)):
                    first += second
                    second.zero_().requires_grad_(False)
