"""What `trainer.init_from` takes from another run, whose corpus and phones may be others."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vinn_cli import config
from vinn_cli.compatibility import check_parts
from vinn_cli.config import Settings, flattened
from vinn_cli.errors import UserError, explain
from vinn_cli.recognition import building
from vinn_cli.recognition.recogniser import NETWORK, Recogniser
from vinn_cli.recognition.storage import from_arrays, load_recogniser
from vinn_cli.runs.exported import open_stored
from vinn_cli.runs.folder import Arrays, RunFolder
from vinn_cli.runs.identity import short_digest
from vinn_cli.runs.records import Result
from vinn_cli.speech.corpora.spelling import spelt_as
from vinn_cli.variational.posteriors import GaussPosterior
from vinn_cli.variational.previous import PreviousPrior

log = logging.getLogger(__name__)

_NO_PART_OF_A_NETWORK = ("model.init_std", "model.init_blank", "model.gradient_clip")
_ANOTHER_NETWORK = "trainer.init_from names a run with another network"


@dataclass(frozen=True)
class WarmStart:
    settings: Settings  # of the new run, with the source's network and features
    arrays: Arrays

    def recogniser(self, settings: Settings, alphabet: Sequence[str]) -> Recogniser:
        values, theirs = self.arrays.values, self.arrays.notes["alphabet"]
        theirs = list(spelt_as(theirs, alphabet).values())
        alphabet = theirs if sorted(alphabet) == sorted(theirs) else alphabet
        places = _places_in_source(settings, theirs, alphabet)
        fresh = building.first_weights(settings, building.network_of(settings, len(alphabet) + 1))
        weights = torch.tensor(values["weights"])[places].where(places >= 0, fresh)
        recogniser = Recogniser(settings, alphabet, values["standardiser"], weights)
        state, buffers = recogniser.state_dict(), from_arrays("posterior", values)
        recogniser.load_buffers(
            state | {k: v for k, v in buffers.items() if v.shape == state[k].shape}
        )
        if alphabet is not theirs:
            new = [phone for phone in alphabet if phone not in theirs]
            kept = f"{len(alphabet) - len(new)} of {len(alphabet)} phones keep their output weights"
            log.info("trainer.init_from: %s; new: %s", kept, " ".join(new) or "none")
        if "sigma" in values:
            _inherit(recogniser, weights, torch.tensor(values["sigma"])[places] * (places >= 0))
        return recogniser


def warm_start(path: Path, settings: Settings, typed: Collection[str]) -> WarmStart:
    source = open_stored(path)
    try:
        source.corpus_digest()  # refuses a run that has not finished
        theirs, (values, notes) = source.read_settings(), source.read_model()
    except (UserError, OSError) as error:
        raise UserError(f"trainer.init_from: {explain(error)}") from None
    if "features.model" in typed and isinstance(settings.features, config.Whisper):
        theirs = theirs.with_encoder_in(settings.features.model)  # its digest still decides
    settings = _with_network_of(theirs, settings, typed)
    if "weights" not in values:
        recogniser = load_recogniser(source, theirs.with_trainer(device="cpu", kernels="plain"))
        values["weights"] = recogniser.mean_weights().numpy()
    size = building.network_of(settings, len(notes["alphabet"]) + 1).layout.size
    if size != len(values["weights"]):
        raise UserError(
            f"{_ANOTHER_NETWORK}: {len(values['weights'])} weights there and {size} here"
        )
    used = ("weights", "standardiser", f"posterior/{NETWORK}")
    arrays = Arrays(
        {k: v for k, v in values.items() if k.startswith(used)}, {"alphabet": notes["alphabet"]}
    )
    result = source.read_result() if isinstance(source, RunFolder) else None
    if isinstance(settings.prior, config.PreviousPrior):
        if result is None:
            raise UserError(
                "prior=previous needs the posterior, which a .vinn file lacks: use its run"
            )
        arrays.values["sigma"] = _sigma(theirs, values)
    sources = settings.sources | {"init_from": arrays.checksum()[:10]}
    found = {"sources": sources, "origin": result and _line_digest(result)}
    return WarmStart(settings.model_copy(update=found), arrays)


def _with_network_of(theirs: Settings, settings: Settings, typed: Collection[str]) -> Settings:
    """A class of the user's does not come along, as importing it would be running it."""
    here, there = _network_keys(settings), _network_keys(theirs)
    chosen = {*typed, *(key for key in settings.departures if key != "features.sample_rate")}
    groups = [g for g in ("model", "features") if g not in theirs.customs | settings.customs]
    different = [key for key in there if here.get(key) != there[key]]
    conflicts = [
        k for k in different if k in here and (k in chosen or k.partition(".")[0] not in groups)
    ]
    if conflicts:
        pairs = ", ".join(f"{key}={there[key]} there and {here[key]} here" for key in conflicts)
        raise UserError(f"{_ANOTHER_NETWORK}: {pairs}")
    changes: dict[str, Any] = {group: getattr(theirs, group) for group in groups}
    if "model" in groups and here["model"] == there["model"]:
        ours = {key.removeprefix("model.") for key in _NO_PART_OF_A_NETWORK}
        changes["model"] = theirs.model.model_copy(update=settings.model.model_dump(include=ours))
    taken = {key: there[key] for key in different if key not in ("model", "features.digest")}
    settings = settings.model_copy(update=changes | {"departures": settings.departures | taken})
    check_parts(settings)
    return settings


def _network_keys(settings: Settings) -> config.Flat:
    values = flattened(settings.model_dump(mode="json", include={"model", "features"}))
    return {key: value for key, value in values.items() if key not in _NO_PART_OF_A_NETWORK}


def _sigma(theirs: Settings, values: dict[str, np.ndarray]) -> np.ndarray:
    """Zero for a weight that was pruned."""
    if not isinstance(theirs.posterior, config.GaussPosterior | config.IvonPosterior):
        raise UserError(
            "prior=previous needs a Gaussian posterior, and trainer.init_from names a run with "
            f"posterior={theirs.posterior.name}"
        )
    is_learned = theirs.posterior.options().get("sigma") is None
    is_log = is_learned and theirs.optimizer.options().get("sigma_space") != "linear"
    spread = values["posterior/spread"]
    return (np.exp(spread) if is_log else spread) * values["posterior/kept"]


def _places_in_source(settings: Settings, theirs: Sequence[str], ours: Sequence[str]) -> Tensor:
    """For each of our weights, its index among the source's, or -1 for that of a new phone."""
    outputs = torch.tensor([0, *(theirs.index(p) + 1 if p in theirs else -1 for p in ours)])
    count = len(theirs) + 1
    layout, wider = (building.network_of(settings, n).layout for n in (count, count + 1))
    blocks = layout.split(torch.arange(layout.size))
    for name, shape in layout.shapes.items() if ours is not theirs else ():
        # The axes that run over the outputs are those that grow with them.
        for axis in np.flatnonzero(np.subtract(wider.shapes[name], shape)).tolist():
            if shape[axis] != count:
                raise UserError(
                    f"trainer.init_from cannot tell which of {name} belong to which phone"
                )
            by_output = blocks[name].movedim(axis, -1)[..., outputs].where(outputs >= 0, -1)
            blocks[name] = by_output.movedim(-1, axis)
    return torch.cat([block.flatten() for block in blocks.values()])


@torch.no_grad()
def _inherit(recogniser: Recogniser, weights: Tensor, sigma: Tensor) -> None:
    """`sigma` is zero where the source says nothing."""
    posterior, sigma = recogniser.posterior, sigma.to(recogniser.device)
    assert isinstance(posterior.prior, PreviousPrior)
    posterior.prior.inherit(weights, sigma, is_new=sigma == 0)
    if isinstance(posterior, GaussPosterior) and posterior.learns_sigma:
        spread = sigma.log() if posterior.log_space else sigma
        posterior.spread.copy_(spread.where(sigma > 0, posterior.spread))
    posterior.refit_prior()


def _line_digest(result: Result) -> str:
    """The same for all seeds of a line."""
    values = flattened(result.settings) | {"seed": None}
    values["sources.init_from"] = result.origin or values.get("sources.init_from")
    return short_digest([result.corpus_digest, values])
