"""A recogniser as the arrays of a model file."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from vinn_cli.config import Settings
from vinn_cli.errors import UserError
from vinn_cli.recognition.building import network_of
from vinn_cli.recognition.own_code import check_stored
from vinn_cli.recognition.recogniser import LanguageModel, Recogniser
from vinn_cli.runs.exported import ExportedFile, Stored
from vinn_cli.runs.folder import Arrays
from vinn_cli.speech.features import feature_width
from vinn_cli.speech.ngram import NGram


@torch.no_grad()
def as_model(recogniser: Recogniser) -> Arrays:
    posterior, blocks = recogniser.posterior, list(recogniser.network.layout.shapes.items())
    values = to_arrays("posterior", recogniser.state_dict())
    values["standardiser"] = recogniser.inputs.standardiser
    # These two are for readers that have no torch, or do not run the user's code.
    if (costs := posterior.weight_costs()) is not None:
        spread_out = torch.zeros_like(posterior.mean).masked_scatter(posterior.kept, costs.float())
        values["cost_nats"] = spread_out.half().cpu().numpy()
    if recogniser.settings.customs:
        values["weights"] = recogniser.mean_weights().cpu().numpy()
    notes: dict[str, Any] = {"alphabet": recogniser.alphabet, "blocks": blocks}
    if recogniser.language_model:
        ngram, notes["lm_weight"] = recogniser.language_model
        values["ngram"] = ngram.table
    return Arrays(values, notes)


def load_recogniser(source: Stored, settings: Settings, trust_code: bool = False) -> Recogniser:
    check_stored(settings, trust_code)
    values, notes = source.read_model()
    mismatch = UserError(f"{source.path}: the model does not match its settings")
    # The sizes come first, as the settings alone could claim any amount of memory.
    network = network_of(settings, len(notes["alphabet"]) + 1)
    standardiser = values.get("standardiser", ())
    if np.shape(standardiser) != (2, feature_width(settings.features)):
        raise mismatch
    if np.size(values.get("posterior/mean", ())) != network.layout.size:
        raise mismatch
    recogniser = Recogniser(settings, notes["alphabet"], values["standardiser"].astype(np.float32))
    recogniser.is_exported = isinstance(source, ExportedFile)
    try:
        recogniser.load_state_dict(from_arrays("posterior", values))
    except RuntimeError:
        raise mismatch from None
    if "ngram" in values:
        ngram = NGram(values["ngram"], classes=len(recogniser.alphabet) + 1)
        recogniser.language_model = LanguageModel(ngram, notes["lm_weight"])
    return recogniser


def to_arrays(prefix: str, state: dict[str, Tensor]) -> dict[str, np.ndarray]:
    return {f"{prefix}/{name}": value.cpu().numpy().copy() for name, value in state.items()}


def from_arrays(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, Tensor]:
    names = (name for name in arrays if name.startswith(f"{prefix}/"))
    return {name.removeprefix(f"{prefix}/"): torch.tensor(arrays[name]) for name in names}
