"""What every back end offers, and what passes between it and the training loop."""

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from vinn_cli.config.base import Precision
from vinn_cli.networks.network import Network
from vinn_cli.variational.noise import Noise

if TYPE_CHECKING:
    from vinn_cli.backends.reference.optimizers import Optimizer
    from vinn_cli.backends.reference.update import Objective, Update


class Batch(NamedTuple):
    features: Sequence[np.ndarray]  # float32, [frames, inputs]
    labels: Sequence[np.ndarray]  # classes from 1; class 0 is the blank

    def one_by_one(self) -> list["Batch"]:
        return [Batch([features], [labels]) for features, labels in zip(*self, strict=True)]


class TrainingSet(NamedTuple):
    """What a back end may know of the training utterances before it asks for a batch."""

    frames: Sequence[int]  # of each utterance, before any augmentation
    most_labels: int
    # Equal for runs whose networks get the same inputs and labels. None under augmentation.
    content: Hashable | None


class Batches(NamedTuple):
    """One epoch's batches. Each is built only when it is asked for."""

    title: str  # for the progress bar
    members: Sequence[Sequence[int]]  # each batch's places in the training set
    build: Callable[[Sequence[int]], Batch]
    training_set: TrainingSet


class Pass(NamedTuple):
    """A forward and a backward pass. All of it stays on the weights' device."""

    loss: Tensor  # summed over the batch
    gradient: Tensor
    paths: Sequence[Tensor | np.ndarray]  # each frame's likeliest class


class Differentiator(Protocol):
    def loss_and_gradient(self, weights: Tensor, batch: Batch) -> Pass: ...


class Engine(Differentiator, Protocol):
    """Runs a network and its CTC loss."""

    values_per_pass: int  # how many values of features `logits` should be given at once

    def logits(self, weights: Tensor, features: Sequence[np.ndarray]) -> list[np.ndarray]: ...

    def losses(self, logits: Sequence[np.ndarray], labels: Sequence[np.ndarray]) -> list[float]:
        """Return each utterance's CTC loss, which is infinite where its labels do not fit."""


class Backend(Protocol):
    """A run chooses one, once. Whatever it gives has been checked against the plain code."""

    device: torch.device
    threads: int

    def engine(self, network: Network, width: int, precision: Precision = "float32") -> Engine:
        """Return an engine for frames of `width` features."""

    def update(self, objective: "Objective", optimizer: "Optimizer") -> "Update": ...

    def noise(self, generator: torch.Generator) -> Noise: ...

    def training_precision(self, network: Network, width: int) -> Precision:
        """Return the precision that a training step's products should have here."""
