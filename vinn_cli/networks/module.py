"""An adapter that makes a `Network` of a user-defined `nn.Module`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from vinn_cli.config import targets
from vinn_cli.config.base import CustomConfig
from vinn_cli.networks.flat_module import FlatModule, check_supported
from vinn_cli.networks.layout import Layout
from vinn_cli.networks.network import Network
from vinn_cli.utils.errors import UserError, blaming, described
from vinn_cli.utils.random_state import shared_generators_restored


class ModuleNetwork(Network):
    """The module is in training mode while gradients are enabled.

    Otherwise it is in evaluation mode, and is given one utterance at a time.
    """

    def __init__(self, module: nn.Module, name: str, inputs: int, outputs: int) -> None:
        self._name, self._inputs, self._outputs = name, inputs, outputs
        try:
            check_supported(module)
            self.flat = FlatModule(module.float())
        except ValueError as error:
            raise UserError(f"the network {name}: {error}") from None
        self._output_frames: dict[int, int] = {}
        self._may_train = True

    @classmethod
    def of(cls, section: CustomConfig, inputs: int, outputs: int) -> Self:
        module = targets.built(section, inputs=inputs, outputs=outputs)
        if not isinstance(module, nn.Module):
            raise UserError(f"{section.target} gave a {described(module)}; expected an nn.Module")
        return cls(module, section.target, inputs, outputs)

    @property
    def layout(self) -> Layout:
        return self.flat.layout

    def initial_weights(self, section: CustomConfig, generator: torch.Generator) -> Tensor:
        return self.flat.initial_weights()

    def held_at_zero(self) -> Tensor:
        return self.flat.padding()

    def to(self, device: torch.device) -> None:
        self.flat.module.to(device)

    @torch.no_grad()
    def output_frames(self, frames: int) -> int:
        if frames not in self._output_frames:
            weights = self.flat.initial_weights()
            with shared_generators_restored():  # else a resumed run would draw other numbers
                (logits,) = self.logits(weights, [weights.new_zeros(frames, self._inputs)])
            self._output_frames[frames] = len(logits)
        return self._output_frames[frames]

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        cudnn: Any = torch.backends.cudnn  # its RNNs give no gradient in evaluation mode
        before, cudnn.enabled, self._may_train = cudnn.enabled, False, False
        try:
            yield
        finally:
            cudnn.enabled, self._may_train = before, True

    def logits(self, weights: Tensor, utterances: Sequence[Tensor]) -> list[Tensor]:
        self.flat.module.train(self._may_train and torch.is_grad_enabled())
        batches = [utterances] if torch.is_grad_enabled() else [[one] for one in utterances]
        return [logits for batch in batches for logits in self._forward(weights, batch)]

    def _forward(self, weights: Tensor, utterances: Sequence[Tensor]) -> list[Tensor]:
        features = pad_sequence(list(utterances), batch_first=True)
        call = f"{self._name}.forward(features{list(features.shape)}, lengths)"
        with blaming(call):
            returned = self.flat(weights, features, torch.tensor([len(u) for u in utterances]))
        if not self._is_well_shaped(returned, len(features)):
            raise UserError(
                f"{call} returned {described(returned)}; expected (logits[{len(features)}, T, "
                f"{self._outputs}], lengths[{len(features)}]), with whole lengths from 1 to T"
            )
        return [logits[:length] for logits, length in zip(*returned, strict=True)]

    def _is_well_shaped(self, returned: Any, batch: int) -> bool:
        match returned:
            case (Tensor(ndim=3) as logits, Tensor(ndim=1) | list() as given):
                lengths = torch.as_tensor(given)
                return (
                    (len(logits), len(lengths), logits.shape[2]) == (batch, batch, self._outputs)
                    and not lengths.is_floating_point()
                    and bool(((lengths > 0) & (lengths <= logits.shape[1])).all())
                )
        return False

    def state_dict(self) -> dict[str, Tensor]:
        state = self.flat.module.state_dict()
        return {name: value for name, value in state.items() if name not in self.flat.replaced}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        module = self.flat.module
        module.load_state_dict(state | {n: module.get_parameter(n) for n in self.flat.replaced})
