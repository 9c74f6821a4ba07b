"""The finished run from which a post-hoc posterior starts."""

from dataclasses import dataclass
from typing import Self

import torch

from vinn_cli.config.settings import Settings
from vinn_cli.model.learner import Learner, buffers_in
from vinn_cli.model.storage import from_arrays
from vinn_cli.runs.folder import Arrays, RunFolder
from vinn_cli.runs.identity import LIMITS, short_digest
from vinn_cli.runs.records import History, Result
from vinn_cli.utils.errors import UserError

_SHARED_SECTIONS = ("model", "features", "augment", "optimizer", "prior", "trainer", "decoding")


def like_its_point_estimate(settings: Settings) -> Settings:
    """Give a post-hoc run its point estimate's defaults, and give that one this run's machine."""
    if not (point := settings.point_estimate):
        raise UserError(
            f"posterior={settings.posterior.name} starts from a point estimate, and these settings "
            "do not work with posterior=delta: type that to see why"
        )
    point = point.with_trainer(**settings.trainer.machine.model_dump())
    shared = {section: getattr(point, section) for section in _SHARED_SECTIONS}
    return settings.model_copy(update=shared | {"point_estimate": point})


@dataclass(frozen=True)
class PointEstimate:
    result: Result
    history: History
    arrays: Arrays

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        return cls(folder.finished_result(), folder.read_history(), folder.read_model())

    def named_in(self, settings: Settings) -> Settings:
        """Add this model to the settings' identity, so that extending its run makes a new one.

        They also take its limits on epochs, which differ if it had already trained past theirs.
        """
        limits = {limit: self.result.settings["trainer"][limit] for limit in LIMITS}
        settings = settings.with_trainer(**limits)
        state = {k: v for k, v in self.arrays.values.items() if k.startswith("posterior/")}
        digest = short_digest([Arrays(state, {}).checksum(), self.result.epochs_run])
        return settings.model_copy(
            update={"sources": settings.sources | {"point_estimate": digest}}
        )

    def weights(self) -> torch.Tensor:
        return torch.tensor(self.arrays.values["posterior/mean"])

    def learner(self, settings: Settings) -> Learner:
        """Return a learner with the posterior of these settings, around this model's weights."""
        values, state = self.arrays.values, from_arrays("posterior", self.arrays.values)
        alphabet = self.arrays.notes["alphabet"]
        learner = Learner(settings, alphabet, values["standardiser"], self.weights())
        learner.network.load_state_dict(buffers_in(state))
        prior = {k.removeprefix("prior."): v for k, v in state.items() if k.startswith("prior.")}
        learner.posterior.prior.load_state_dict(prior)
        return learner
