"""The kernels of spike and slab, bound to one posterior and its optimiser's moments."""

import itertools
from typing import Any

import numpy as np
import torch

from vinn_cli.backends.base import Differentiator
from vinn_cli.backends.cpu.fused_step import CompiledStep, runs_in_step, spread_limits
from vinn_cli.backends.cpu.jit.compiler import addresses
from vinn_cli.backends.cpu.jit.matrices import zeros
from vinn_cli.backends.cpu.jit.programs import Program
from vinn_cli.backends.cpu.kernels import spike_slab, update
from vinn_cli.backends.reference.optimizers import Optimizer
from vinn_cli.variational.base import Posterior
from vinn_cli.variational.noise import Noise
from vinn_cli.variational.spike_slab import SpikeSlabPosterior, SpikeSlabPrior


class SpikeSlabStep(CompiledStep):
    _posterior: SpikeSlabPosterior

    @staticmethod
    def serves(posterior: Posterior) -> bool:
        return (type(posterior), type(posterior.prior)) == (SpikeSlabPosterior, SpikeSlabPrior)

    def __init__(
        self,
        engine: Differentiator,
        posterior: Posterior,
        optimizer: Optimizer,
        max_sigma_fall: float | None,
    ) -> None:
        super().__init__(engine, posterior)
        assert optimizer.kind
        self._limits = spread_limits(self._posterior.spread_range(), max_sigma_fall)
        is_pruned, limits_norm = not posterior.kept.all(), bool(optimizer.max_norm)
        rule = update.Rule("log", False, "spike_slab", optimizer.kind, limits_norm, is_pruned)
        self._arrays = self._bound_arrays(optimizer)
        table, group = addresses(self._arrays), self._posterior.group.numpy()
        parts: list[tuple[Any, ...]] = []
        for first, end in _in_whole_groups(group, self._threads):
            own, runs = group[first:end], runs_in_step(group[first:end]) + np.array([first, 0, 0])
            parts.append((rule, own.min(), own.max() + 1, len(runs), runs, table, self._numbers))
        pairs = len(self._arrays.noise) // 2
        cuts = np.linspace(0, pairs, self._threads + 1).astype(int)
        noise = [
            spike_slab.new_noise(
                None, first, end, pairs, self._key, zeros(update.NOISE_ROOM), self._arrays.noise
            )
            for first, end in itertools.pairwise(cuts)
        ]
        measuring = [spike_slab.gradients(*part) for part in parts]
        stepping = [spike_slab.step(*part, len(self._arrays.size)) for part in parts]
        drawing = [spike_slab.draw(*part) for part in parts]
        self._first_draw = Program([noise, drawing], self._threads)
        self._program = Program([measuring, stepping, noise, drawing], self._threads)

    def _bound_arrays(self, optimizer: Optimizer) -> "spike_slab.Arrays[np.ndarray]":
        posterior, (of_means, of_sigmas) = self._posterior, optimizer.moments
        prior, size = posterior.prior, len(posterior.mean)
        shared = {
            "weights": self._weights,
            "gradient": self._gradient,
            "kept": posterior.kept.float().numpy(),
            "noise": zeros(size + size % 2),
            "mean": posterior.mean.detach().numpy(),
            "mean_momentum": of_means[0].numpy(),
            "mean_square": of_means[-1].numpy(),
            "size": posterior.size.numpy(),
            "log_sigma": posterior.log_sigma.detach().numpy(),
            "sigma_momentum": of_sigmas[0].numpy(),
            "sigma_square": of_sigmas[-1].numpy(),
            "prior": np.array([prior.f.logit(), prior.l.square()], np.float32),
        }
        own = {name: zeros(len(posterior.size)) for name in spike_slab.Arrays._fields}
        return spike_slab.Arrays(**own | shared)

    @torch.no_grad()
    def begin(self, noise: Noise) -> None:
        self._noise = noise
        self._arrays.norm[:] = self._posterior.squared_norms().numpy()
        self._next_random_numbers()
        self._first_draw()

    def _update(self) -> None:
        self._next_random_numbers()
        self._program()

    def _next_random_numbers(self) -> None:
        self._arrays.uniform[:] = self._noise.uniform(self._posterior.size).numpy()
        self._key[:] = self._noise.next_key()


def _in_whole_groups(group: np.ndarray, parts: int) -> list[tuple[int, int]]:
    """Split the weights into about equal stretches, no two of which share a group."""
    is_clean = np.maximum.accumulate(group)[:-1] < np.minimum.accumulate(group[::-1])[::-1][1:]
    places = np.r_[0, np.flatnonzero(is_clean) + 1, len(group)]
    cuts = {
        places[np.abs(places - len(group) * part / parts).argmin()] for part in range(parts + 1)
    }
    return list(itertools.pairwise(sorted(cuts)))
