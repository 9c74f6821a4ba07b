"""The update's kernels, bound to one posterior and its optimiser's moments."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vinn_cli.backends.base import Batch, Differentiator
from vinn_cli.backends.cpu.engine import CompiledEngine
from vinn_cli.backends.cpu.jit.compiler import addresses
from vinn_cli.backends.cpu.jit.matrices import zeros
from vinn_cli.backends.cpu.jit.programs import Program, run
from vinn_cli.backends.cpu.kernels import laplace, update
from vinn_cli.backends.reference.optimizers import Optimizer
from vinn_cli.variational.base import Posterior
from vinn_cli.variational.dropout import DropoutPosterior
from vinn_cli.variational.noise import Noise
from vinn_cli.variational.post_hoc.base import PostHocPosterior
from vinn_cli.variational.posteriors import DeltaPosterior, GaussPosterior
from vinn_cli.variational.priors import GaussPrior, LaplacePrior, PerBlock, Prior, UniformPrior

_PRIORS = {UniformPrior: "uniform", GaussPrior: "gauss", LaplacePrior: "laplace"}
# Exact types: a subclass may have changed the mathematics.
_PAIRINGS = {
    *itertools.product([DeltaPosterior, DropoutPosterior], _PRIORS),
    *itertools.product([GaussPosterior], [UniformPrior, GaussPrior]),
}
_IN_AN_UPDATE = ("drawn_weights", "complexity", "refit_prior", "constrain")  # a posterior's methods


def _kind_of(posterior: Posterior) -> type[Posterior]:
    """Return the posterior's class, or the delta's if it is post hoc and trains as one."""
    kind = type(posterior)
    if not issubclass(kind, PostHocPosterior) or len([*posterior.parameters()]) > 1:
        return kind
    is_as_a_delta = all(getattr(kind, m) is getattr(PostHocPosterior, m) for m in _IN_AN_UPDATE)
    return DeltaPosterior if is_as_a_delta else kind


def _priors_and_sizes(posterior: Posterior) -> tuple[list[Any], list[int]]:
    prior: Prior = posterior.prior
    if isinstance(prior, PerBlock):
        return prior.copies, prior.sizes
    return [prior], [len(posterior.mean)]


class CompiledStep:
    """A pass of the network, and then kernels that step the posterior and make the next draw."""

    _limits: dict[str, float]  # the `update.Numbers` that hold for every step

    def __init__(self, engine: Differentiator, posterior: Posterior) -> None:
        self._engine, self._posterior, size = engine, posterior, len(posterior.mean)
        # Beside a reference engine, busy-waiting helper threads would take the cores from torch's.
        self._weights, self._gradient, self._threads = zeros(size), zeros(size), 1
        if isinstance(engine, CompiledEngine):
            self._weights, self._gradient = engine.weights, engine.gradient
            self._threads = engine.threads
        self._numbers, self._key = zeros(len(update.Numbers._fields)), zeros(2, np.int64)

    def begin(self, noise: Noise) -> None:
        """Sample the weights for an epoch's first update."""
        raise NotImplementedError

    def _update(self) -> None:
        raise NotImplementedError

    def __call__(
        self, batch: Batch, **numbers: float
    ) -> tuple[float, Sequence[Tensor | np.ndarray]]:
        """Run a step with these `update.Numbers`, and return what `CompiledEngine.run` does."""
        paths: Sequence[Tensor | np.ndarray]
        if isinstance(self._engine, CompiledEngine):
            loss, paths = self._engine.run(batch)
        else:
            weights = torch.from_numpy(self._weights)
            total, gradient, paths = self._engine.loss_and_gradient(weights, batch)
            loss, self._gradient[:] = total.item(), gradient.numpy()
        self._numbers[:] = update.Numbers(**numbers, **self._limits)
        self._update()
        return loss, paths


class FusedStep(CompiledStep):
    @staticmethod
    def serves(posterior: Posterior) -> bool:
        return (_kind_of(posterior), type(_priors_and_sizes(posterior)[0][0])) in _PAIRINGS

    def __init__(
        self,
        engine: Differentiator,
        posterior: Posterior,
        optimizer: Optimizer,
        max_sigma_fall: float | None,
    ) -> None:
        assert optimizer.kind
        super().__init__(engine, posterior)
        self._priors, self._sizes = _priors_and_sizes(posterior)
        self._fitted = zeros(2 * len(self._priors)).reshape(-1, 2)
        self._limits = _limits(posterior, max_sigma_fall)
        self._rule = update.Rule(
            spread=_kind_of_spread(posterior),
            fisher=posterior.needs_per_example_gradients,
            prior=_PRIORS[type(self._priors[0])],
            optimizer=optimizer.kind,
            limits_norm=bool(optimizer.max_norm),
            pruned=not posterior.kept.all(),
        )
        arrays = self._arrays(optimizer.moments)
        self._dropping = []
        if isinstance(posterior, DropoutPosterior):
            self._gates = zeros(len(posterior.group_p))
            runs = runs_in_step(posterior.group.numpy())
            drop = update.drop(
                None, len(runs), runs, self._gates, arrays.dropout_mask, self._weights
            )
            self._dropping.append(drop)
        self._program = self._build(addresses(arrays), self._threads)

    def _arrays(self, moments: list[Tensor]) -> "update.Arrays[np.ndarray]":
        """Collect the kernel's arrays. It never touches one that its rule has no use for."""
        posterior, unused = self._posterior, zeros(0)
        keep = 1 - posterior.p().numpy() if isinstance(posterior, DropoutPosterior) else unused
        return update.Arrays(
            weights=self._weights,
            gradient=self._gradient,
            kept=posterior.kept.float().numpy() if self._rule.pruned else unused,
            mean=posterior.mean.detach().numpy(),
            mean_momentum=moments[0][0].numpy(),
            mean_square=moments[0][-1].numpy(),
            spread=getattr(posterior, "spread", posterior.mean).detach().numpy(),
            spread_momentum=moments[-1][0].numpy(),
            spread_square=moments[-1][-1].numpy(),
            keep_probability=keep,
            dropout_mask=zeros(len(keep)),
            priors=self._fitted,
        )

    def _build(self, arrays: np.ndarray, threads: int) -> Program:
        rule, stretches, prior = self._rule, _stretches(self._sizes), self._priors[0]
        count = len(stretches)
        norms, sums = zeros(count, np.float64), zeros(4 * count, np.float64)
        measuring, stepping, refitting = [], [], []
        for part in range(threads):
            first, end = count * part // threads, count * (part + 1) // threads
            shared: tuple[Any, ...] = rule, first, end, stretches, arrays, self._numbers, norms
            if rule.limits_norm:
                measuring.append(update.squared_norms(*shared))
            stepping.append(update.step(*shared, count, self._key, zeros(update.NOISE_ROOM), sums))
        if rule.prior == "gauss":
            blocks = self._posterior.kept.split(self._sizes)
            members = np.array([block.sum().item() for block in blocks], np.float64)
            adapts = prior.adapts_mean, prior.adapts_width, prior.least_width
            totals = zeros(self._fitted.size, np.float64)
            refitting.append(
                update.refit_gauss(
                    adapts, count, stretches, sums, len(members), members, totals, self._fitted
                )
            )
        return Program([measuring, stepping, refitting, self._dropping], threads)

    @torch.no_grad()
    def begin(self, noise: Noise) -> None:
        """Start an epoch. The reference implementation makes the first fit and the first draw."""
        self._noise, self._keys = noise, noise.keys()
        posterior = self._posterior
        posterior.refit_prior()
        self._fitted[:] = [[v.item() for v in prior.buffers()] or [0, 1] for prior in self._priors]
        if self._dropping:
            self._weights[:] = posterior.masked(posterior.mean).detach().numpy()
            self._next_random_numbers()
            run(*self._dropping)
        else:
            self._weights[:] = posterior.drawn_weights(noise).detach().numpy()

    def _update(self) -> None:
        self._next_random_numbers()
        self._program()
        if self._rule.prior == "laplace":  # a median takes several passes
            self._refit_laplace()

    def _refit_laplace(self) -> None:
        means, kept, end = self._posterior.mean.detach().numpy(), self._posterior.kept.numpy(), 0
        for prior, size, fit in zip(self._priors, self._sizes, self._fitted, strict=True):
            block, end = slice(end, end + size), end + size
            survivors = means[block][kept[block]] if self._rule.pruned else means[block]
            fit[:] = laplace.refitted(prior, survivors, *fit.tolist())

    def _next_random_numbers(self) -> None:
        if isinstance(self._posterior, DropoutPosterior):
            self._gates[:] = self._posterior.gates(self._noise).numpy()
        else:
            self._key[:] = next(self._keys)


def _kind_of_spread(posterior: Posterior) -> update.Spread:
    if not isinstance(posterior, GaussPosterior):
        return "gates" if isinstance(posterior, DropoutPosterior) else "none"
    if not posterior.learns_sigma:
        return "fixed"
    return "log" if posterior.log_space else "linear"


def _limits(posterior: Posterior, max_sigma_fall: float | None) -> dict[str, float]:
    if not isinstance(posterior, GaussPosterior):
        return spread_limits((0, 0), None)
    limits = spread_limits(posterior.spread_range(), max_sigma_fall, posterior.log_space)
    return limits | {"max_fisher_gradient": posterior.max_fisher_gradient}


def spread_limits(
    spread_range: tuple[float, float], max_sigma_fall: float | None, log_space: bool = True
) -> dict[str, float]:
    floor = -math.inf
    if max_sigma_fall:
        floor = math.log(1 - max_sigma_fall) if log_space else 1 - max_sigma_fall
    least, most = spread_range
    return {
        "max_fisher_gradient": 0,
        "sigma_floor": floor,
        "least_spread": least,
        "most_spread": most,
    }


def runs_in_step(group: np.ndarray) -> np.ndarray:
    """Return the runs of consecutive weights whose groups are consecutive too.

    Each row holds a run's first weight, its first group and its length.
    """
    first = np.flatnonzero(np.diff(group, prepend=-2) != 1)
    return np.stack([first, group[first], np.diff(first, append=len(group))], axis=1)


def _stretches(sizes: Sequence[int]) -> np.ndarray:
    """Return the stretches of `kernels/update.py`, for priors over blocks with these sizes."""
    ends = np.cumsum(sizes)
    half = (ends[-1] + 1) // 2
    cuts = np.unique(np.r_[0 : half : update.STRETCH, ends % half, half])
    first, count = cuts[:-1], np.diff(cuts)
    lower, upper = (ends.searchsorted(first + skip, "right") for skip in (0, half))
    beyond = upper == len(sizes)  # an odd size leaves the last counter one weight
    columns = [first, count, lower, first + half, count * ~beyond, upper - beyond]
    return np.stack(columns, axis=1).astype(np.int64)
