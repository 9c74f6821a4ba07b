"""What every network is: a function of one flat weight vector."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor

from vinn_cli.networks.layout import Layout

FLOATS_A_CELL = 12  # its gates, its state and its output, and their gradients


class Network:
    # A subclass must write these three.

    @classmethod
    def of(cls, section: Any, inputs: int, outputs: int) -> Self:
        """From its entry in the schema."""
        raise NotImplementedError

    @property
    def layout(self) -> Layout:
        raise NotImplementedError

    def logits(self, weights: Tensor, utterances: Sequence[Tensor]) -> list[Tensor]:
        """[frames, inputs] to [output frames, classes], for each utterance."""
        raise NotImplementedError

    # It may write these.

    def output_frames(self, frames: int) -> int:
        return frames

    def first_weights(self, section: Any, generator: torch.Generator) -> Tensor:
        return torch.randn(self.layout.size, generator=generator) * section.init_std

    def floats_a_frame(self, width: int) -> float:
        """What a backward pass keeps, for the estimate of memory."""
        return 0

    def held_at_zero(self) -> Tensor | None:
        """Which weights never train."""
        return None

    def state_dict(self) -> dict[str, Tensor]:
        """What the weight vector does not hold: buffers and frozen parameters."""
        return {}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        pass

    def to(self, device: torch.device) -> None:
        """Move that state."""
