"""Hyperparameter search by validation error, through Optuna. It never sees a test figure."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from vinn_cli.utils.errors import UserError
from vinn_cli.utils.files import locked, replace_file

_FAILED_ERROR = 1000.0  # the sampler would ignore a failure, and try there again
_OPENING_TRIALS = 6


class Interval(NamedTuple):
    low: float
    high: float
    log: bool


Space = dict[str, Interval | list[Any]]


class Trial(NamedTuple):
    values: dict[str, Any]
    valid_error: float | None


@dataclass
class Search:
    """A seeded search that is told its results in order.

    When it is repeated it asks for the same runs, which then resume.
    """

    space: Space
    first: dict[str, float] | None = None  # a value in each interval, to try before any other
    # A folder of past proposals, which another version of Optuna would not repeat.
    journal: Path | None = None
    trials: list[Trial] = field(default_factory=list)

    def __post_init__(self) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=0)
        self._study = optuna.create_study(direction="minimize", sampler=sampler)
        self._distributions = {key: _distribution(extent) for key, extent in self.space.items()}
        self._asked: list[optuna.Trial] = []
        given = [self.first] if self.first else []
        for values in given + _spread_out(self.space, _OPENING_TRIALS - len(given)):
            self._study.enqueue_trial(values)

    def ask(self) -> dict[str, Any]:
        trial = self._study.ask(self._distributions)
        first_proposed = self._remembered(trial.params)
        if first_proposed != trial.params:
            self._study.tell(trial, state=optuna.trial.TrialState.FAIL)  # the sampler ignores it
            self._study.enqueue_trial(first_proposed)
            trial = self._study.ask(self._distributions)
        self._asked.append(trial)
        return self._values(trial)

    def tell(self, valid_error: float | None) -> None:
        """Report the error of the earliest trial that is still open, or None if it failed."""
        trial = self._asked.pop(0)
        self.trials.append(Trial(self._values(trial), valid_error))
        self._study.tell(trial, _FAILED_ERROR if valid_error is None else valid_error)

    def _remembered(self, proposal: dict[str, float]) -> dict[str, float]:
        """Return what the sampler first proposed after these same trials."""
        if self.journal is None or len(self.trials) + len(self._asked) < _OPENING_TRIALS:
            return proposal
        history = self.space, self.trials, [self._values(trial) for trial in self._asked]
        path = self.journal / f"{hashlib.sha256(repr(history).encode()).hexdigest()[:16]}.json"
        with locked(self.journal, quietly=True):
            if not path.exists():
                replace_file(path, json.dumps(proposal))
        try:
            return json.loads(path.read_bytes())
        except ValueError:
            raise UserError(f"{path} is damaged; delete it, and the search goes on") from None

    def _values(self, trial: optuna.Trial) -> dict[str, Any]:
        return {key: _typeable(extent, trial.params[key]) for key, extent in self.space.items()}


def _spread_out(space: Space, count: int) -> list[dict[str, float]]:
    """Return a Latin hypercube sample. So few independent draws would often miss half a range."""
    random = np.random.default_rng(0)
    shares = {key: (random.permutation(count) + 0.5) / count for key in space}
    return [
        {key: _at(extent, float(shares[key][trial])) for key, extent in space.items()}
        for trial in range(count)
    ]


def _at(extent: Interval | list[Any], share: float) -> float:
    """Return the value that lies this share of the way along a range, or the index in a list."""
    if isinstance(extent, list):
        return int(share * len(extent))
    low, high = extent.low, extent.high
    value = low * (high / low) ** share if extent.log else low + share * (high - low)
    return round(value) if isinstance(low, int) and isinstance(high, int) else value


def _distribution(extent: Interval | list[Any]) -> optuna.distributions.BaseDistribution:
    if isinstance(extent, list):
        return CategoricalDistribution(range(len(extent)))
    if isinstance(extent.low, int) and isinstance(extent.high, int):
        return IntDistribution(extent.low, extent.high, extent.log)
    return FloatDistribution(extent.low, extent.high, extent.log)


def _typeable(extent: Interval | list[Any], value: Any) -> Any:
    """Return the trial's value, rounded to few digits so that it is easy to type again."""
    if isinstance(extent, list):
        return extent[value]
    if isinstance(value, int):
        return value
    rounded = (float(f"{value:.{digits}g}") for digits in range(3, 18))
    return next((short for short in rounded if extent.low <= short <= extent.high), value)
