"""`Variational`, which turns any `nn.Module` into a Bayesian neural network."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from vinn_cli.networks.flat_module import FlatModule, check_supported
from vinn_cli.variational.base import Posterior
from vinn_cli.variational.density import Density
from vinn_cli.variational.noise import Noise
from vinn_cli.variational.pairing import PRIORS, build_posterior
from vinn_cli.variational.post_hoc.base import PostHocPosterior
from vinn_cli.variational.priors import GaussPrior, Prior
from vinn_cli.variational.spike_slab import SpikeSlabPrior


class Variational(nn.Module):
    """A copy of a module, with a variational posterior over its trainable parameters.

    A call uses one draw of the weights in training mode, and the posterior mean after `eval()`. The
    negative ELBO is the summed negative log likelihood plus `complexity()`.

    Args:
        module: The network. It is copied, so the original does not change.
        posterior: "delta", "gauss", "dropout", "spike_slab", or a subclass of `Posterior`.
        prior: A `Prior`, or any object with `log_prob`. The default is `GaussPrior()`, or
            `SpikeSlabPrior()` for "spike_slab".
        **options: The posterior's options. "gauss" takes `sigma`, `init_sigma` and `estimator`.
            "dropout" takes `p`. "spike_slab" takes `groups` and `init_sigma`. Any posterior takes
            `blocks`, a pattern of parameter names such as "output.*", or a list of them. The noise
            and its cost are then limited to those parameters.
    """

    def __init__(
        self,
        module: nn.Module,
        posterior: str | type[Posterior] = "gauss",
        prior: Any = None,
        **options: Any,
    ) -> None:
        super().__init__()
        if isinstance(posterior, type) and issubclass(posterior, PostHocPosterior):
            raise ValueError("a post-hoc posterior is fitted to a finished run: use `vinn train`")
        if prior is None:
            prior = SpikeSlabPrior() if posterior == "spike_slab" else GaussPrior()
        # The built-in pairings have a closed-form L^C, so it uses up no random numbers.
        self._cost_needs_draw = type(prior) not in PRIORS.values() or isinstance(posterior, type)
        prior = copy.deepcopy(prior if isinstance(prior, Prior) else Density(prior))
        check_supported(module)
        self._module = copy.deepcopy(module)
        _fold_second_biases(self._module)
        self._flat = flat = FlatModule(self._module)
        self._posterior = build_posterior(
            posterior, flat.initial_weights(), flat.layout, prior, **options
        )
        means = flat.layout.split(self._posterior.mean.detach())
        self._blocks = nn.ParameterDict([(_key(name), means[name].clone()) for name in means])
        # The blocks are now the parameters, and `mean` is only their concatenation.
        del self._posterior.mean
        self._posterior.register_buffer("mean", flat.initial_weights(), persistent=False)
        self.training = module.training
        self._posterior.train(module.training)
        _hold_padding(self)
        self.register_state_dict_post_hook(_leave_out_stand_ins)
        self.register_load_state_dict_pre_hook(_complete_state)
        self.register_load_state_dict_post_hook(_hold_padding)

    def named_parameters(
        self, *arguments: Any, **options: Any
    ) -> Iterator[tuple[str, nn.Parameter]]:
        """Yield each block's mean, in the block's shape, and the posterior's other parameters."""
        frozen = {id(parameter) for parameter in self._module.parameters()}
        named = super().named_parameters(*arguments, **options)
        return ((name, parameter) for name, parameter in named if id(parameter) not in frozen)

    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        return self._call(self.training, arguments, keywords)

    def sample(self, *arguments: Any, **keywords: Any) -> Any:
        """Call the module with a fresh draw of its weights, in either mode."""
        return self._call(True, arguments, keywords)

    def complexity(self) -> Tensor:
        """Refit the prior, and return L^C = KL(Q || P) in nats, summed over all weights.

        For a batch of B out of N examples, scale it by B / N. To temper the KL term, also scale it
        by a complexity weight below 1.
        """
        with self._joined() as posterior:
            posterior.constrain()
            posterior.refit_prior()
            mean = posterior.mean
            drawn = posterior.drawn_weights(Noise()) if self._cost_needs_draw else mean
            wide_enough = torch.promote_types(mean.dtype, torch.float32)
            # The empty sum keeps a constant cost differentiable.
            return posterior.complexity(drawn).to(wide_enough) + mean[:0].sum()

    def prune(self, threshold: float) -> int:
        """Fix the pruned weights at zero permanently, and return how many weights are left.

        Args:
            threshold: A Gaussian posterior prunes the weights whose abs(mu / sigma) is below it.
                Delta and dropout compare abs(w) instead. Spike and slab prunes the groups whose
                spike probability is above it.
        """
        if not threshold >= 0:
            raise ValueError(f"threshold must be zero or more, not {threshold}")
        with self._joined() as posterior:
            posterior.prune(posterior.survivors_at(threshold))
        return int(posterior.kept.sum())

    @torch.no_grad()
    def mean_module(self) -> nn.Module:
        """Return an ordinary copy of the module, whose weights are the posterior mean."""
        module = copy.deepcopy(self._module)
        with self._joined() as posterior:
            for name, values in self._flat.layout.split(posterior.mean_weights()).items():
                parameter = module.get_parameter(name)
                parameter.__class__ = nn.Parameter
                parameter.copy_(values).requires_grad_()
        return module

    def _call(self, drawn: bool, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        with self._joined() as posterior:
            posterior.constrain()
            weights = posterior.drawn_weights(Noise()) if drawn else posterior.mean_weights()
        return self._flat(weights, *arguments, **keywords)

    @contextmanager
    def _joined(self) -> Iterator[Posterior]:
        """Yield the posterior with the blocks joined as its `mean`, and copy any changes back."""
        blocks, buffers = list(self._blocks.values()), self._posterior._buffers
        buffers["mean"] = mean = torch.cat([block.flatten() for block in blocks])
        try:
            yield self._posterior
        finally:
            buffers["mean"] = mean = mean.detach()
            for block, values in zip(blocks, self._flat.layout.split(mean).values(), strict=True):
                block.data.copy_(values)

    def _replicate_for_data_parallel(self) -> NoReturn:
        raise ValueError("nn.DataParallel cannot replicate a Variational: train it on one device")


def _key(name: str) -> str:
    """Return a block's key in the ParameterDict, which does not allow dots."""
    return "mean/" + name.replace(".", "/")


def _hold_padding(model: Variational, *_: Any) -> None:
    if (padding := model._flat.padding()).any():
        with model._joined() as posterior:
            posterior.prune(~padding)


def _leave_out_stand_ins(model: Variational, state: dict[str, Any], prefix: str, *_: Any) -> None:
    for name in model._flat.replaced:
        state.pop(f"{prefix}_module.{name}", None)


def _complete_state(model: Variational, state: dict[str, Any], prefix: str, *_: Any) -> None:
    for name in model._flat.replaced:
        state[f"{prefix}_module.{name}"] = model._module.get_parameter(name)
    # Format 1 held the means as one vector.
    key = f"{prefix}_posterior.mean"
    if key in state and state[key].shape == (model._flat.layout.size,):
        for name, block in model._flat.layout.split(state.pop(key)).items():
            state[f"{prefix}_blocks.{_key(name)}"] = block


@torch.no_grad()
def _fold_second_biases(module: nn.Module) -> None:
    """Merge the two biases of each LSTM or RNN gate, which would double its noise and its L^C."""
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
