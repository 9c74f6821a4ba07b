"""The interface of a back end, and the types that pass between it and the training loop."""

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
    # It is equal for runs whose networks get the same inputs and labels, and None under
    # augmentation.
    content: Hashable | None


class Batches(NamedTuple):
    """One epoch's batches. Each is built only when it is asked for."""

    title: str  # for the progress bar
    members: Sequence[Sequence[int]]  # each batch's indices into the training set
    build: Callable[[Sequence[int]], Batch]
    training_set: TrainingSet


class Pass(NamedTuple):
    """The result of a forward and a backward pass. All of it stays on the weights' device."""

    loss: Tensor  # summed over the batch
    gradient: Tensor
    paths: Sequence[Tensor | np.ndarray]  # each frame's likeliest class


class Differentiator(Protocol):
    def loss_and_gradient(self, weights: Tensor, batch: Batch) -> Pass:
        """Return the batch's summed CTC loss, and its gradient with respect to the weights.

        Args:
            weights: All the network's weights, as one flat vector.
            batch: The utterances' features and labels.
        """


class Engine(Differentiator, Protocol):
    """An engine runs a network and its CTC loss."""

    values_per_pass: int  # how many values of features `logits` should be given at once

    def logits(self, weights: Tensor, features: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return each utterance's logits, as [output frames, classes].

        Args:
            weights: All the network's weights, as one flat vector.
            features: Each utterance's features, as [frames, inputs].
        """

    def losses(self, logits: Sequence[np.ndarray], labels: Sequence[np.ndarray]) -> list[float]:
        """Return each utterance's CTC loss, which is infinite where its labels do not fit.

        Args:
            logits: Each utterance's logits, as `logits` returns them.
            labels: Each utterance's classes, counted from 1.
        """


class Backend(Protocol):
    """A back end supplies a run's engine, update and noise. A run chooses one, once.

    Whatever it supplies has been checked against the reference implementation.
    """

    device: torch.device
    threads: int

    def engine(self, network: Network, width: int, precision: Precision = "float32") -> Engine:
        """Return an engine that runs the network.

        Args:
            network: The network to run.
            width: The number of features in a frame.
            precision: The precision of the matrix products. A back end may use float32 anyway.
        """

    def update(self, objective: "Objective", optimizer: "Optimizer") -> "Update":
        """Return the update that trains the objective's posterior.

        Args:
            objective: The engine, the posterior and the weight of the complexity cost.
            optimizer: The optimiser of the posterior's parameters.
        """

    def noise(self, generator: torch.Generator) -> Noise:
        """Return the source of the noise with which weights are sampled.

        Args:
            generator: The seeded generator that decides the noise.
        """

    def training_precision(self, network: Network, width: int) -> Precision:
        """Return the precision that a training step's matrix products should have here.

        Args:
            network: The network to train.
            width: The number of features in a frame.
        """
