"""The data that `Posterior.fit` receives after training."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from torch import Tensor

from vinn_cli.variational.noise import Noise


class Utterances(Protocol):
    """The utterances of one split, without augmentation.

    Their order is a seeded shuffle, so a slice is a random sample of them.
    """

    def __len__(self) -> int: ...

    def __getitem__(self, part: slice) -> "Utterances": ...

    def losses(self, weights: Tensor) -> Tensor:
        """Return each utterance's CTC loss in nats, after the posterior's `logits`.

        Args:
            weights: Any weights for the network, as one flat vector.
        """

    def gradients(self, weights: Tensor) -> Iterator[Tensor]:
        """Yield the gradient of each utterance's CTC loss, without the posterior's `logits`.

        The network is in evaluation mode, so its buffers do not change.

        Args:
            weights: Any weights for the network, as one flat vector.
        """


class FitData(NamedTuple):
    """The training and validation utterances. The test set is never among them.

    Attributes:
        train: The training utterances.
        valid: The validation utterances.
        noise: Returns a seeded source of noise, which gives the same numbers each time.
    """

    train: Utterances
    valid: Utterances
    noise: Callable[[], Noise]
