"""Converts a learner to the arrays of a model file, and loads a stored run or .vinn file."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from vinn_cli.backends.choice import choose_backend
from vinn_cli.config.base import MOST_DRAWS
from vinn_cli.config.settings import ModelSettings, Settings
from vinn_cli.decoding.ngram import NGram
from vinn_cli.features.extractor import extractor_of
from vinn_cli.features.normalisation import InputStage
from vinn_cli.model import building
from vinn_cli.model.custom_code import check_stored
from vinn_cli.model.learner import Draws, Learner, buffers_in
from vinn_cli.model.model import LanguageModel, Model
from vinn_cli.runs.folder import CODE, Arrays
from vinn_cli.runs.vinn_file import Stored, lacks_posterior
from vinn_cli.utils.errors import UserError


class Loaded(NamedTuple):
    model: Model
    learner: Learner | None  # a .vinn file has none

    def learner_for(self, purpose: str) -> Learner:
        if self.learner is None:
            raise lacks_posterior(purpose)
        return self.learner

    def models(self, samples: int | None) -> Draws | list[Model]:
        """Return `samples` posterior draws, or the model with the mean weights if it is None."""
        if samples is None:
            return [self.model]
        if not 2 <= samples <= MOST_DRAWS:
            raise UserError(f"samples must be from 2 to {MOST_DRAWS}, not {samples}")
        if not (learner := self.learner_for("--samples")).posterior.is_random:
            raise UserError(
                "drawing samples needs a posterior with a spread, and this run's is a single point"
            )
        return Draws(learner, samples)


@torch.no_grad()
def as_arrays(learner: Learner) -> Arrays:
    posterior, blocks = learner.posterior, list(learner.network.layout.shapes.items())
    values = to_arrays("posterior", learner.state_dict())
    values["standardiser"] = learner.inputs.standardiser
    # These two arrays are for readers that lack torch, or that do not run custom code.
    if (costs := posterior.weight_costs()) is not None:
        spread_out = torch.zeros_like(posterior.mean).masked_scatter(posterior.kept, costs.float())
        values["cost_nats"] = spread_out.half().cpu().numpy()
    if learner.settings.customs:
        values["weights"] = learner.model().weights.cpu().numpy()
    notes: dict[str, Any] = {"alphabet": learner.alphabet, "blocks": blocks}
    if learner.language_model:
        ngram, notes["lm_weight"] = learner.language_model
        values["ngram"] = ngram.table
    return Arrays(values, notes)


def load(source: Stored, settings: ModelSettings, trust_code: bool = False) -> Loaded:
    check_stored(settings, trust_code, source.path / CODE)
    values, notes = source.read_model()
    alphabet, state = tuple(notes["alphabet"]), from_arrays("posterior", values)
    mismatch = UserError(f"{source.path}: the model does not match its settings")
    if "seed" in notes:
        building.seed_as_when_built(notes["seed"])
    # Check the sizes first, because the settings alone could claim any amount of memory.
    network = building.network_of(settings, len(alphabet) + 1)
    if np.shape(values.get("standardiser", ())) != (2, extractor_of(settings.features).width):
        raise mismatch
    if np.size(values.get("weights", values.get("posterior/mean", ()))) != network.layout.size:
        raise mismatch
    inputs, ngram = InputStage(settings.features, values["standardiser"].astype(np.float32)), None
    if "ngram" in values:
        ngram = LanguageModel(NGram(values["ngram"], len(alphabet) + 1), notes["lm_weight"])
    try:
        if isinstance(settings, Settings):
            learner = Learner(settings, alphabet, inputs.standardiser)
            learner.load_state_dict(state)
            learner.language_model = ngram
            return Loaded(learner.model(), learner)
        network.load_state_dict(buffers_in(state))
    except RuntimeError:
        raise mismatch from None
    backend = choose_backend(settings.trainer, network)
    network.to(backend.device)
    engine = backend.engine(network, inputs.width)
    weights = torch.tensor(values["weights"], device=backend.device)
    adjust_logits = None
    if temperature := notes.get("temperature"):
        adjust_logits = partial(torch.div, other=temperature)
    model = Model(settings, alphabet, inputs, network, engine, weights, ngram, adjust_logits)
    return Loaded(model, None)


def to_arrays(prefix: str, state: dict[str, Tensor]) -> dict[str, np.ndarray]:
    return {f"{prefix}/{name}": value.cpu().numpy().copy() for name, value in state.items()}


def from_arrays(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, Tensor]:
    names = (name for name in arrays if name.startswith(f"{prefix}/"))
    return {name.removeprefix(f"{prefix}/"): torch.tensor(arrays[name]) for name in names}
