"""A recogniser as the arrays of a model file."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from vinn_cli.config import Settings
from vinn_cli.errors import UserError
from vinn_cli.recognition.own_code import check_stored
from vinn_cli.recognition.recogniser import LanguageModel, Recogniser
from vinn_cli.runs.folder import MODEL, Arrays, RunFolder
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


def load_recogniser(folder: RunFolder, settings: Settings, trust_code: bool = False) -> Recogniser:
    check_stored(settings, trust_code)
    values, notes = folder.read_arrays(MODEL)
    recogniser = Recogniser(settings, notes["alphabet"], values["standardiser"])
    try:
        recogniser.load_state_dict(from_arrays("posterior", values))
    except RuntimeError:
        raise UserError(f"{folder.path}: the model does not match the config beside it") from None
    if "ngram" in values:
        ngram = NGram(values["ngram"], classes=len(recogniser.alphabet) + 1)
        recogniser.language_model = LanguageModel(ngram, notes["lm_weight"])
    return recogniser


def to_arrays(prefix: str, state: dict[str, Tensor]) -> dict[str, np.ndarray]:
    return {f"{prefix}/{name}": value.cpu().numpy().copy() for name, value in state.items()}


def from_arrays(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, Tensor]:
    names = (name for name in arrays if name.startswith(f"{prefix}/"))
    return {name.removeprefix(f"{prefix}/"): torch.tensor(arrays[name]) for name in names}
