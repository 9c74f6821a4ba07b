"""The update's kernels, bound to one posterior and its optimiser's moments."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from vinn_cli.kernels import laplace, update
from vinn_cli.kernels.compiler import addresses
from vinn_cli.kernels.engine import CompiledEngine
from vinn_cli.kernels.matrices import zeros
from vinn_cli.kernels.programs import Program, run
from vinn_cli.networks.engine import Batch, Engine
from vinn_cli.variational.dropout import DropoutPosterior
from vinn_cli.variational.noise import Noise
from vinn_cli.variational.posteriors import DeltaPosterior, GaussPosterior, Posterior
from vinn_cli.variational.priors import GaussPrior, LaplacePrior, PerBlock, Prior, UniformPrior

_PRIORS: dict[type[Prior], update.PriorKind] = {
    UniformPrior: "uniform",
    GaussPrior: "gauss",
    LaplacePrior: "laplace",
}
# Exact types: a subclass may have changed the mathematics.
_PAIRINGS = {
    *itertools.product([DeltaPosterior, DropoutPosterior], _PRIORS),
    *itertools.product([GaussPosterior], [UniformPrior, GaussPrior]),
}


class Stepper(Protocol):
    """What the kernels need to know of an optimiser."""

    kind: update.OptimizerKind
    moments: list[Tensor]
    max_norm: float | None


def has_kernel(posterior: Posterior) -> bool:
    return (type(posterior), type(_priors_and_sizes(posterior)[0][0])) in _PAIRINGS


def _priors_and_sizes(posterior: Posterior) -> tuple[list[Prior], list[int]]:
    prior = posterior.prior
    if isinstance(prior, PerBlock):
        return prior.copies, prior.sizes
    return [prior], [len(posterior.mean)]


class FusedStep:
    def __init__(
        self,
        engine: Engine,
        posterior: Posterior,
        optimizer: Stepper,
        max_sigma_fall: float | None,
        threads: int,
    ) -> None:
        self._engine, self._posterior, size = engine, posterior, len(posterior.mean)
        if isinstance(engine, CompiledEngine):
            self._weights, self._gradient = engine.weights, engine.gradient
        else:
            self._weights, self._gradient = zeros(size), zeros(size)
        self._numbers, self._key = zeros(len(update.Numbers._fields)), np.zeros(2, np.int64)
        self._priors, self._sizes = _priors_and_sizes(posterior)
        self._fitted = zeros(2 * len(self._priors)).reshape(-1, 2)
        prior, pruned, limits_norm = (
            self._priors[0],
            not posterior.kept.all(),
            bool(optimizer.max_norm),
        )
        rule = update.Rule(
            size, "none", False, _PRIORS[type(prior)], optimizer.kind, limits_norm, pruned
        )
        spread: Tensor = posterior.mean
        spread_moments, self._dropping = optimizer.moments[-1], []
        if isinstance(posterior, GaussPosterior):
            rule = rule._replace(spread="fixed", fisher=posterior.takes_one_example)
            if posterior.learns_sigma:
                rule = rule._replace(spread="log" if posterior.log_space else "linear")
            spread, floor = posterior.spread, -math.inf
            if max_sigma_fall:
                floor = math.log(1 - max_sigma_fall) if posterior.log_space else 1 - max_sigma_fall
            self._numbers[-4:] = posterior.max_fisher_gradient, floor, *posterior.spread_range()
        if isinstance(posterior, DropoutPosterior):
            rule, spread = rule._replace(spread="gates"), 1 - posterior.p()
            spread_moments, self._gates = torch.zeros(size), zeros(len(posterior.group_p))
            runs = _runs_in_step(posterior.group.numpy())
            arrays = self._gates, spread_moments.numpy(), self._weights
            self._dropping.append(update.drop(None, len(runs), runs, *arrays))
        kept = posterior.kept.float() if pruned else posterior.mean
        state = kept, posterior.mean, optimizer.moments[0], spread, spread_moments
        arrays_in_order = [self._weights, self._gradient, *(t.detach().numpy() for t in state)]
        self._program = self._build(rule, addresses([*arrays_in_order, self._fitted]), threads)
        ends, means = np.cumsum(self._sizes)[:-1], posterior.mean.detach().numpy()
        survivors = np.split(posterior.kept.numpy(), ends) if pruned else [...] * len(self._sizes)
        blocks = zip(self._priors, self._fitted, np.split(means, ends), survivors, strict=True)
        self._laplace_blocks: list[Any] = list(blocks) if rule.prior == "laplace" else []

    def _build(self, rule: update.Rule, table: np.ndarray, threads: int) -> Program:
        stretches, prior = _stretches(self._sizes), self._priors[0]
        count, phases = len(stretches), []
        norms, sums = np.zeros(count), np.zeros(4 * count)
        shares = [
            (rule, count * part // threads, count * (part + 1) // threads, stretches, table)
            for part in range(threads)
        ]
        if rule.limits_norm:
            phases.append([update.squared_norms(*own, self._numbers, norms) for own in shares])
        rest = self._numbers, norms, count, self._key
        phases.append([update.step(*own, *rest, zeros(update.NOISE_ROOM), sums) for own in shares])
        if isinstance(prior, GaussPrior):
            blocks = self._posterior.kept.split(self._sizes)
            members = np.array([block.sum().item() for block in blocks], np.float64)
            fit = len(members), members, np.zeros(self._fitted.shape), self._fitted
            adapts = prior.adapts_mean, prior.adapts_width, prior.least_width
            phases.append([update.refit_gauss(adapts, count, stretches, sums, *fit)])
        return Program([*phases, self._dropping], threads)

    @torch.no_grad()
    def begin(self, noise: Noise) -> None:
        """The plain code makes the first fit and the first draw."""
        self._noise, posterior = noise, self._posterior
        posterior.refit_prior()
        self._fitted[:] = [[v.item() for v in own.buffers()] or [0, 1] for own in self._priors]
        if self._dropping:
            self._weights[:] = posterior.masked(posterior.mean).detach().numpy()
            self._next_random_numbers()
            run(*self._dropping)
        else:
            self._weights[:] = posterior.drawn_weights(noise).detach().numpy()

    def __call__(
        self, batch: Batch, numbers: Sequence[float]
    ) -> tuple[float, Sequence[Tensor | np.ndarray]]:
        """`numbers` are the first of `update.Numbers`. Returns what `CompiledEngine.run` does."""
        paths: Sequence[Tensor | np.ndarray]
        if isinstance(self._engine, CompiledEngine):
            loss, paths = self._engine.run(batch)
        else:
            total, gradient, paths = self._engine.loss_and_gradient(
                torch.from_numpy(self._weights), batch
            )
            loss, self._gradient[:] = total.item(), gradient.numpy()
        self._numbers[: len(numbers)] = numbers
        self._next_random_numbers()
        self._program()
        for prior, fit, means, survivors in self._laplace_blocks:  # a median takes several passes
            fit[:] = laplace.refitted(prior, means[survivors], *fit.tolist())
        return loss, paths

    def _next_random_numbers(self) -> None:
        if isinstance(self._posterior, DropoutPosterior):
            self._gates[:] = self._posterior.gates(self._noise).numpy()
        else:
            self._key[:] = self._noise.next_key()


def _runs_in_step(group: np.ndarray) -> np.ndarray:
    """The table of `update.drop`."""
    first = np.flatnonzero(np.diff(group, prepend=-2) != 1)
    return np.stack([first, group[first], np.diff(first, append=len(group))], axis=1)


def _stretches(sizes: Sequence[int]) -> np.ndarray:
    """For priors over runs of weights with these sizes."""
    ends = np.cumsum(sizes)
    half = (ends[-1] + 1) // 2
    cuts = np.unique(np.r_[0 : half : update.STRETCH, ends % half, half])
    first, count = cuts[:-1], np.diff(cuts)
    lower, upper = (ends.searchsorted(first + skip, "right") for skip in (0, half))
    beyond = upper == len(sizes)  # an odd size leaves the last counter one weight
    return np.stack([first, count, lower, count * ~beyond, upper - beyond], axis=1).astype(np.int64)
