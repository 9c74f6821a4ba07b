"""The interface of a network, which is a function of one flat weight vector."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import torch
from torch import Tensor

from vinn_cli.networks.layout import Layout

FLOATS_PER_CELL = 12  # an LSTM cell's gates, state and output, and their gradients


class Network:
    """An architecture. Each call is given its weights, so that a posterior can draw them."""

    # A subclass must define these three members.

    @classmethod
    def of(cls, section: Any, inputs: int, outputs: int) -> Self:
        """Build the network from its settings.

        Args:
            section: The `model` section of the settings.
            inputs: The width of an input frame.
            outputs: The number of classes, including the CTC blank.
        """
        raise NotImplementedError

    @property
    def layout(self) -> Layout:
        """The name and shape of each block of the weight vector."""
        raise NotImplementedError

    def logits(self, weights: Tensor, utterances: Sequence[Tensor]) -> list[Tensor]:
        """Return each utterance's logits, of shape [output frames, classes].

        Args:
            weights: The flat weight vector, in the order of `layout`.
            utterances: Each utterance's features, of shape [frames, inputs].
        """
        raise NotImplementedError

    # A subclass may override these methods.

    def output_frames(self, frames: int) -> int:
        """Return the number of output frames for an input of this many frames."""
        return frames

    def initial_weights(self, section: Any, generator: torch.Generator) -> Tensor:
        """Return the initial weight vector.

        Args:
            section: The `model` section of the settings.
            generator: The source of random numbers.
        """
        return torch.randn(self.layout.size, generator=generator) * section.init_std

    def floats_per_frame(self, width: int) -> float:
        """Return how many floats backpropagation keeps for each frame, to estimate memory.

        Args:
            width: The width of an input frame.
        """
        return 0

    def held_at_zero(self) -> Tensor | None:
        """Return a mask of the weights that always stay zero, if there are any."""
        return None

    def evaluating(self) -> AbstractContextManager[None]:
        """Take gradients in this block as the network predicts: no dropout, and fixed buffers."""
        return nullcontext()

    def state_dict(self) -> dict[str, Tensor]:
        """Return the state outside the weight vector: buffers and frozen parameters."""
        return {}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        pass

    def to(self, device: torch.device) -> None:
        """Move the buffers and frozen parameters to this device."""
