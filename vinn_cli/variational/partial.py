"""A posterior over some blocks of the weights only, as `posterior.blocks` asks for."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from vinn_cli.networks.layout import Layout, Patterns
from vinn_cli.variational.base import Posterior
from vinn_cli.variational.fitting import FitData, Utterances
from vinn_cli.variational.noise import Noise
from vinn_cli.variational.priors import UniformPrior
from vinn_cli.variational.pruning import BY_MAGNITUDE, PruningRule


class PartialPosterior(Posterior):
    """Another posterior over the chosen blocks. The other weights are points, and cost nothing.

    The inner posterior sees a smaller network, made of the chosen blocks. L^C leaves out the other
    weights, so there is no description length.

    Args:
        weights: The initial weights of the whole network.
        blocks: The patterns that choose the blocks.
        build_inner: Returns a posterior, given the chosen blocks' weights and their layout.
    """

    places: Tensor  # of the chosen weights in the whole vector

    def __init__(
        self, weights: Tensor, blocks: Patterns, build_inner: Callable[[Tensor, Layout], Posterior]
    ) -> None:
        super().__init__(weights, UniformPrior())
        places = self.layout.mask(blocks).nonzero()[:, 0].to(weights.device)
        self.register_buffer("places", places, persistent=False)
        self.inner = build_inner(weights[places], self.layout.matching(blocks))
        # The optimiser moves one vector of means, which is ours. The inner one is a copy of a part.
        del self.inner.mean
        self.inner.register_buffer("mean", weights[places], persistent=False)
        self.is_random = self.inner.is_random
        self.needs_per_example_gradients = self.inner.needs_per_example_gradients

    @contextmanager
    def _inner(self) -> Iterator[Posterior]:
        """Yield the inner posterior with the current means, through which gradients reach ours."""
        resting = self.inner.mean
        self.inner._buffers["mean"] = self._part(self.mean)
        try:
            yield self.inner
        finally:
            self.inner._buffers["mean"] = resting

    @contextmanager
    def _changing_inner(self) -> Iterator[Posterior]:
        """Yield the inner posterior, and keep whatever it does to its means."""
        with torch.no_grad(), self._inner() as inner:
            yield inner
            self.mean.data.index_copy_(0, self.places, inner.mean)

    def _part(self, values: Tensor) -> Tensor:
        return values.index_select(0, self.places)

    def _whole(self, part: Tensor) -> Tensor:
        """Return all the weights, given those of the chosen blocks."""
        return self.mean.index_copy(0, self.places, part)

    def _padded(self, part: Tensor | None) -> Tensor | None:
        """Return a spread for all the weights, which is zero outside the chosen blocks."""
        return (
            None if part is None else torch.zeros_like(self.mean).index_copy(0, self.places, part)
        )

    def draw(self, noise: Noise) -> Tensor:
        with self._inner() as inner:
            return self._whole(inner.draw(noise))

    def complexity(self, drawn: Tensor) -> Tensor:
        with self._inner() as inner:
            return inner.complexity(self._part(drawn))

    def expected_weights(self) -> Tensor:
        with self._inner() as inner:
            return self._whole(inner.expected_weights())

    def sigma(self) -> Tensor | None:
        with self._inner() as inner:
            return self._padded(inner.sigma())

    def standard_deviation(self) -> Tensor | None:
        with self._inner() as inner:
            return self._padded(inner.standard_deviation())

    def centre_on(self, weights: Tensor) -> None:
        with self._changing_inner() as inner:
            inner.centre_on(self._part(weights))

    def constrain(self) -> None:
        with self._changing_inner() as inner:
            inner.constrain()

    def limiting_sigma_decrease(self, share: float) -> AbstractContextManager[None]:
        return self.inner.limiting_sigma_decrease(share)

    def after_epoch(self) -> None:
        with self._changing_inner() as inner:
            inner.after_epoch()

    def fit(self, data: FitData) -> dict[str, float] | None:
        train, valid = _InBlocks(data.train, self), _InBlocks(data.valid, self)
        with self._changing_inner() as inner:
            return inner.fit(FitData(train, valid, data.noise))

    def logits(self, logits: Tensor) -> Tensor:
        with self._inner() as inner:
            return inner.logits(logits)

    def overrides(self, method: str) -> bool:
        return self.inner.overrides(method)

    def refit_prior(self) -> None:
        with torch.no_grad(), self._inner() as inner:
            inner.refit_prior()

    def prune(self, keep: Tensor) -> None:
        super().prune(keep)
        with self._changing_inner() as inner:
            inner.prune(self._part(keep))

    def pruning_rule(self) -> PruningRule:
        with self._inner() as inner:
            return inner.pruning_rule()

    def survivors_at(self, threshold: float) -> Tensor:
        """Return the weights that pruning keeps. Only their magnitude can condemn points."""
        if self.pruning_rule() is BY_MAGNITUDE:
            return super().survivors_at(threshold)
        with self._inner() as inner:
            return self.kept.index_copy(0, self.places, inner.survivors_at(threshold))

    def summary(self) -> dict[str, float]:
        with self._inner() as inner:
            return inner.summary()


@dataclass(frozen=True)
class _InBlocks:
    """Utterances whose losses and gradients are functions of the chosen blocks alone."""

    utterances: Utterances
    posterior: PartialPosterior

    def __len__(self) -> int:
        return len(self.utterances)

    def __getitem__(self, part: slice) -> Utterances:
        return replace(self, utterances=self.utterances[part])

    def losses(self, weights: Tensor) -> Tensor:
        return self.utterances.losses(self.posterior._whole(weights))

    def gradients(self, weights: Tensor) -> Iterator[Tensor]:
        return map(self.posterior._part, self.utterances.gradients(self.posterior._whole(weights)))
