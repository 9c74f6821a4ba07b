"""The update's kernels, bound to one posterior and its optimiser's moments."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from vinn_cli.kernels import update
from vinn_cli.kernels.compiler import addresses
from vinn_cli.kernels.engine import CompiledEngine
from vinn_cli.kernels.matrices import zeros
from vinn_cli.kernels.programs import Program
from vinn_cli.networks.engine import Batch, Engine
from vinn_cli.variational.noise import Noise
from vinn_cli.variational.posteriors import DeltaPosterior, GaussPosterior, Posterior
from vinn_cli.variational.priors import GaussPrior, LaplacePrior, Prior, UniformPrior

_PRIORS: dict[type[Prior], update.PriorKind] = {
    UniformPrior: "uniform",
    GaussPrior: "gauss",
    LaplacePrior: "laplace",
}
# Exact types: a subclass may have changed the mathematics.
PAIRINGS = {
    *itertools.product([DeltaPosterior], _PRIORS),
    *itertools.product([GaussPosterior], [UniformPrior, GaussPrior]),
}


class FusedStep:
    def __init__(
        self,
        engine: Engine,
        posterior: Posterior,
        moments: Sequence[Tensor],
        limits_norm: bool,
        max_sigma_fall: float | None,
        threads: int,
    ) -> None:
        self._engine, self._posterior, size = engine, posterior, len(posterior.mean)
        if isinstance(engine, CompiledEngine):
            self._weights, self._gradient = engine.weights, engine.gradient
        else:
            self._weights, self._gradient = zeros(size), zeros(size)
        self._numbers, self._key = zeros(len(update.Numbers._fields)), np.zeros(2, np.int64)
        self._fitted = zeros(2).reshape(-1, 2)
        prior, pruned = posterior.prior, not posterior.kept.all()
        rule = update.Rule(
            size, "none", False, _PRIORS[type(prior)], len(moments[0]) == 2, limits_norm, pruned
        )
        spread: Tensor = posterior.mean
        if isinstance(posterior, GaussPosterior):
            rule = rule._replace(spread="fixed", fisher=posterior.takes_one_example)
            if posterior.learns_sigma:
                rule = rule._replace(spread="log" if posterior.log_space else "linear")
            spread, floor = posterior.spread, -math.inf
            if max_sigma_fall:
                floor = math.log(1 - max_sigma_fall) if posterior.log_space else 1 - max_sigma_fall
            self._numbers[-4:] = posterior.max_fisher_gradient, floor, *posterior.spread_range()
        kept = posterior.kept.float() if pruned else posterior.mean
        state = (
            t.detach().numpy() for t in (kept, posterior.mean, moments[0], spread, moments[-1])
        )
        table = addresses([self._weights, self._gradient, *state, self._fitted])
        self._program = self._build(rule, table, threads)
        self._refits_in_python = isinstance(prior, LaplacePrior) and (
            prior.adapts_mean or prior.adapts_width
        )

    def _build(self, rule: update.Rule, table: np.ndarray, threads: int) -> Program:
        stretches, prior = _stretches([rule.size]), self._posterior.prior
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
            members = np.array([self._posterior.kept.sum().item()], np.float64)
            fit = len(members), members, np.zeros(self._fitted.shape), self._fitted
            adapts = prior.adapts_mean, prior.adapts_width
            phases.append([update.refit_gauss(adapts, count, stretches, sums, *fit)])
        return Program(phases, threads)

    @torch.no_grad()
    def begin(self, noise: Noise) -> None:
        """The plain code makes the first fit and the first draw."""
        self._noise = noise
        self._refit()
        self._weights[:] = self._posterior.drawn_weights(noise).detach().numpy()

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
        self._key[:] = self._noise.next_key()
        self._program()
        if self._refits_in_python:  # a median takes more than one pass
            self._refit()
        return loss, paths

    def _refit(self) -> None:
        self._posterior.refit_prior()
        self._fitted[0] = _centre_and_width(self._posterior.prior)


def _centre_and_width(prior: Prior) -> list[float]:
    return [value.item() for value in prior.buffers()] or [0, 1]


def _stretches(sizes: Sequence[int]) -> np.ndarray:
    """For priors over runs of weights with these sizes."""
    ends = np.cumsum(sizes)
    half = (ends[-1] + 1) // 2
    cuts = np.unique(np.r_[0 : half : update.STRETCH, ends % half, half])
    first, count = cuts[:-1], np.diff(cuts)
    lower, upper = (ends.searchsorted(first + skip, "right") for skip in (0, half))
    beyond = upper == len(sizes)  # an odd size leaves the last counter one weight
    return np.stack([first, count, lower, count * ~beyond, upper - beyond], axis=1).astype(np.int64)
