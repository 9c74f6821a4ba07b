"""A posterior over the weights of any module."""

import copy
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from vinn_cli.flat_module import FlatModule, check_supported
from vinn_cli.variational.base import Posterior
from vinn_cli.variational.density import Density
from vinn_cli.variational.noise import Noise
from vinn_cli.variational.pairing import PRIORS, build_posterior
from vinn_cli.variational.priors import GaussPrior, Prior
from vinn_cli.variational.spike_slab import SpikeSlabPrior


class Variational(nn.Module):
    """Calls a copy of `module` with one draw of its weights in training mode, else their mean.

    `options` go to the posterior: `sigma`, `init_sigma` and `estimator` for "gauss"; `p` for
    "dropout"; `groups` and `init_sigma` for "spike_slab". A prior is anything with `log_prob`.
    """

    def __init__(
        self,
        module: nn.Module,
        posterior: str | type[Posterior] = "gauss",
        prior: Any = None,
        **options: Any,
    ) -> None:
        super().__init__()
        if prior is None:
            prior = SpikeSlabPrior() if posterior == "spike_slab" else GaussPrior()
        # Our own pairings need no draw for their cost, so they use up no random numbers for it.
        self._cost_needs_draw = type(prior) not in PRIORS.values() or isinstance(posterior, type)
        prior = copy.deepcopy(prior if isinstance(prior, Prior) else Density(prior))
        check_supported(module)
        self._module = copy.deepcopy(module)
        _fold_second_biases(self._module)
        self._flat = flat = FlatModule(self._module)
        shapes = list(flat.layout.shapes.values())
        self._posterior = build_posterior(posterior, flat.first_weights(), shapes, prior, **options)
        self.training = module.training
        _hold_padding(self)
        self.register_state_dict_post_hook(_leave_out_stand_ins)
        self.register_load_state_dict_pre_hook(_supply_stand_ins)
        self.register_load_state_dict_post_hook(_hold_padding)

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
        drawn = self._posterior.drawn_weights(Noise()) if self._cost_needs_draw else mean
        wide_enough = torch.promote_types(mean.dtype, torch.float32)
        # The empty sum keeps a constant cost differentiable.
        return self._posterior.complexity(drawn).to(wide_enough) + mean[:0].sum()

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
        for name, values in self._flat.layout.split(self._posterior.mean_weights()).items():
            parameter = module.get_parameter(name)
            parameter.__class__ = nn.Parameter
            parameter.copy_(values).requires_grad_()
        return module

    def _call(self, drawn: bool, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        self._posterior.constrain()
        posterior = self._posterior
        weights = posterior.drawn_weights(Noise()) if drawn else posterior.mean_weights()
        return self._flat(weights, *arguments, **keywords)

    def _replicate_for_data_parallel(self) -> NoReturn:
        raise ValueError("nn.DataParallel cannot replicate a Variational: train it on one device")


def _hold_padding(model: Variational, *_: Any) -> None:
    if (padding := model._flat.padding()).any():
        model._posterior.prune(~padding)


def _leave_out_stand_ins(model: Variational, state: dict[str, Any], prefix: str, *_: Any) -> None:
    for name in model._flat.replaced:
        state.pop(f"{prefix}_module.{name}", None)


def _supply_stand_ins(model: Variational, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """Format 1's state dicts hold them, though only with the weights from before training."""
    for name in model._flat.replaced:
        state[f"{prefix}_module.{name}"] = model._module.get_parameter(name)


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
