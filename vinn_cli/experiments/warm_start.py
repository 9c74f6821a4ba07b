"""Initialises a run from `trainer.init_from`, whose corpus and phone set may be different."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from vinn_cli.config.base import flattened
from vinn_cli.config.posterior import GaussPosteriorConfig, IvonPosteriorConfig
from vinn_cli.config.prior import PreviousPriorConfig
from vinn_cli.config.settings import Settings
from vinn_cli.model import building
from vinn_cli.model.learner import NETWORK, Learner, buffers_in
from vinn_cli.model.storage import from_arrays, load
from vinn_cli.phones.ipa import matched
from vinn_cli.phones.spelling import spelt_as
from vinn_cli.runs.folder import Arrays, RunFolder
from vinn_cli.runs.identity import short_digest
from vinn_cli.runs.records import Result
from vinn_cli.runs.vinn_file import folder_for, open_stored
from vinn_cli.utils.errors import UserError
from vinn_cli.variational.posteriors import GaussPosterior
from vinn_cli.variational.previous import PreviousPrior

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WarmStart:
    settings: Settings  # of the new run, with the source's network and features
    arrays: Arrays

    def for_phones(self, settings: Settings, alphabet: Sequence[str]) -> Settings:
        """Add the phone matching to the run's identity, if it is not simply by spelling."""
        theirs = self.arrays.notes["alphabet"]
        alike = {
            label: phone for label, phone in spelt_as(alphabet, theirs).items() if phone in theirs
        }
        if (matches := matched(alphabet, theirs)) == alike:
            return settings
        sources = settings.sources | {"phones": short_digest(matches)}
        return settings.model_copy(update={"sources": sources})

    def learner(self, settings: Settings, alphabet: Sequence[str]) -> Learner:
        values, theirs = self.arrays.values, self.arrays.notes["alphabet"]
        matches = matched(alphabet, theirs)
        is_the_same = len(alphabet) == len(theirs) == len({*matches.values()})
        if is_the_same:  # the source's order lets any network's weights stay in place
            alphabet = sorted(alphabet, key=lambda phone: theirs.index(matches[phone]))
        outputs = [theirs.index(matches[p]) + 1 if p in matches else -1 for p in alphabet]
        places = _places_in_source(settings, len(theirs), None if is_the_same else outputs)
        _, fresh = building.untrained(settings, len(alphabet) + 1)
        weights = torch.tensor(values["weights"])[places].where(places >= 0, fresh)
        learner = Learner(settings, alphabet, values["standardiser"], weights)
        state, buffers = learner.state_dict(), from_arrays("posterior", values)
        state |= {
            name: value for name, value in buffers.items() if value.shape == state[name].shape
        }
        learner.network.load_state_dict(buffers_in(state))
        if not is_the_same:
            new = [phone for phone in alphabet if phone not in matches]
            kept = f"{len(alphabet) - len(new)} of {len(alphabet)} phones keep their output weights"
            log.info("trainer.init_from: %s; new: %s", kept, " ".join(new) or "none")
        if "sigma" in values:
            _inherit(learner, weights, torch.tensor(values["sigma"])[places] * (places >= 0))
        return learner


def warm_start(path: Path, settings: Settings) -> WarmStart:
    """Read the run at `path`. `settings` must already have its network and features."""
    source = open_stored(path)
    try:
        values, notes = source.read_model()
    except UserError as error:
        raise UserError(f"trainer.init_from: {error}") from None
    if "weights" not in values:
        theirs = source.read_settings().model_copy(update={"features": settings.features})
        loaded = load(source, theirs.with_trainer(device="cpu", kernels="plain"))
        values["weights"] = loaded.model.weights.numpy()
    size = building.network_of(settings, len(notes["alphabet"]) + 1).layout.size
    if size != len(values["weights"]):
        raise UserError(
            "trainer.init_from names a run with another network: "
            f"{len(values['weights'])} weights there and {size} here"
        )
    used = ("weights", "standardiser", f"posterior/{NETWORK}")
    arrays = Arrays(
        {k: v for k, v in values.items() if k.startswith(used)}, {"alphabet": notes["alphabet"]}
    )
    if isinstance(settings.prior, PreviousPriorConfig):
        arrays.values["sigma"] = _sigma(
            folder_for("prior=previous", source).read_settings(), values
        )
    sources = settings.sources | {"init_from": arrays.checksum()[:10]}
    origin = _digest_without_seed(source.read_result()) if isinstance(source, RunFolder) else None
    return WarmStart(settings.model_copy(update={"sources": sources, "origin": origin}), arrays)


def _sigma(theirs: Settings, values: dict[str, np.ndarray]) -> np.ndarray:
    """Return the source's sigma for each weight, with zero for a pruned weight."""
    if not isinstance(theirs.posterior, GaussPosteriorConfig | IvonPosteriorConfig):
        raise UserError(
            "prior=previous needs a Gaussian posterior, and trainer.init_from names a run with "
            f"posterior={theirs.posterior.name}"
        )
    if blocks := theirs.posterior.options().get("blocks"):
        raise UserError(
            "prior=previous needs a sigma for every weight, and trainer.init_from names a run with "
            f"posterior.blocks={blocks}"
        )
    is_learned = theirs.posterior.options().get("sigma") is None
    is_log = is_learned and theirs.optimizer.options().get("sigma_space") != "linear"
    spread = values["posterior/spread"]
    return (np.exp(spread) if is_log else spread) * values["posterior/kept"]


def _places_in_source(settings: Settings, its_phones: int, its_outputs: list[int] | None) -> Tensor:
    """Return each weight's index among the source's, or -1 if it serves a new phone.

    `its_outputs` holds the source's output for each of this run's phones. It is None if the two
    phone sets are the same.
    """
    outputs, count = torch.tensor([0, *(its_outputs or [])]), its_phones + 1
    layout, wider = (building.network_of(settings, n).layout for n in (count, count + 1))
    blocks = layout.split(torch.arange(layout.size))
    for name, shape in layout.shapes.items() if its_outputs else ():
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
def _inherit(learner: Learner, weights: Tensor, sigma: Tensor) -> None:
    """Make the source's posterior the prior. `sigma` is zero for the weights that it lacks."""
    posterior, sigma = learner.posterior, sigma.to(learner.device)
    assert isinstance(posterior.prior, PreviousPrior)
    posterior.prior.inherit(weights, sigma, is_new=sigma == 0)
    if isinstance(posterior, GaussPosterior) and posterior.learns_sigma:
        spread = sigma.log() if posterior.log_space else sigma
        posterior.spread.copy_(spread.where(sigma > 0, posterior.spread))
    posterior.refit_prior()


def _digest_without_seed(result: Result) -> str:
    """Return a digest of a run's corpus and settings that is the same for all of its seeds."""
    values = flattened(result.settings) | {"seed": None}
    values["sources.init_from"] = result.origin or values.get("sources.init_from")
    return short_digest([result.corpus_digest, values])
