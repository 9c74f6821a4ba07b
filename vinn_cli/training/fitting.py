"""Calls a posterior's `fit` after training, with the utterances that it may use."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from vinn_cli.data.prepared import Example
from vinn_cli.model.learner import FITTING, FITTING_ORDER, Learner
from vinn_cli.model.scoring import features_of
from vinn_cli.training.dataset import Dataset
from vinn_cli.utils.console import progress
from vinn_cli.utils.errors import UserError, blaming, described
from vinn_cli.utils.turns import give_way
from vinn_cli.variational.fitting import FitData


def fit_posterior(learner: Learner, dataset: Dataset) -> dict[str, float] | None:
    """Fit the learner's posterior in place, and return the values that it chose."""
    call = f"the fit of posterior={learner.settings.posterior.name}"
    values = call_fit(learner, dataset.train, dataset.valid, call)
    state = [*learner.state_dict().values(), torch.tensor([*values.values()])]
    if any(tensor.isnan().any() for tensor in state):
        raise UserError(f"{call} left values that are not numbers")
    return values or None


def call_fit(
    learner: Learner, train: list[Example], valid: list[Example], call: str
) -> dict[str, float]:
    """Call the posterior's `fit` on these utterances. Any error message names it as `call`."""
    stream = np.random.SeedSequence(learner.settings.seed, spawn_key=(FITTING_ORDER,))
    random = np.random.default_rng(stream)

    def shuffled(examples: list[Example]) -> _Utterances:
        return _Utterances(
            learner, [examples[place] for place in random.permutation(len(examples))]
        )

    valid = list(filter(learner.model().can_emit, valid))
    data = FitData(shuffled(train), shuffled(valid), partial(learner.noise, FITTING))
    data.noise()  # this seeds the shared generators, which custom code may use
    with blaming(call), torch.no_grad():
        chosen = learner.posterior.fit(data)
    if not isinstance(chosen, Mapping | None):
        raise UserError(f"{call} returned {described(chosen)}, and not a dictionary of numbers")
    values = {}
    for name, value in (chosen or {}).items():
        try:
            values[str(name)] = float(value)
        except (TypeError, ValueError, RuntimeError):
            problem = f"{call} returned {described(value)} as {name}, and not a number"
            raise UserError(problem) from None
    return values


@dataclass
class _Utterances:
    """The `Utterances` of `variational/fitting.py`, computed by the learner's engines."""

    learner: Learner
    examples: Sequence[Example]
    # The network's last outputs, so that a search over `Posterior.logits` runs it only once.
    _weights: Tensor | None = field(default=None, init=False)
    _logits: list[np.ndarray] = field(default_factory=list, init=False)

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, part: slice) -> "_Utterances":
        return replace(self, examples=self.examples[part])

    def losses(self, weights: Tensor) -> Tensor:
        model = replace(self.learner.model(), weights=weights.detach())
        if self._weights is None or not torch.equal(self._weights, weights):
            self._logits = list(model.network_logits(features_of(self.examples)))
            self._weights = weights.detach().clone()
        logits, labels = map(model.adjusted, self._logits), map(model.labels, self.examples)
        give_way()
        return torch.tensor(model.engine.losses([*logits], [*labels]), dtype=torch.float64)

    def gradients(self, weights: Tensor) -> Iterator[Tensor]:
        model, engine = self.learner.model(), self.learner.training_engine()
        for example in progress(self.examples, "gradients"):
            with model.network.evaluating():
                gradient = engine.loss_and_gradient(weights, model.batch([example])).gradient
            yield gradient
            give_way()
