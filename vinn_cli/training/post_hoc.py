"""Training on from a finished point estimate, for a post-hoc posterior."""

from vinn_cli.model.learner import Learner
from vinn_cli.runs.records import Epoch, History
from vinn_cli.training import stopping
from vinn_cli.training.dataset import Dataset
from vinn_cli.training.loop import Training
from vinn_cli.training.schedule import Schedule
from vinn_cli.variational import PostHocPosterior


class PostHocTraining(Training):
    """The posterior's further epochs, if it has any, with a new optimiser and a constant rate.

    The history continues the point estimate's. All further epochs are run, and the last one counts.
    """

    _keeps_best = False

    def __init__(self, learner: Learner, dataset: Dataset, earlier: History) -> None:
        super().__init__(learner, dataset)
        assert isinstance(learner.posterior, PostHocPosterior)
        self.history = list(earlier)
        self._further_epochs, self._earlier = learner.posterior.epochs, earlier
        self._schedule = Schedule(length=None, constant_share=learner.posterior.lr_share)

    def best(self) -> Epoch:
        return self.history[-1] if self._further_epochs else super().best()

    def end(self) -> stopping.End | None:
        last = len(self._earlier) + self._further_epochs
        if len(self.history) < last:
            return None
        earlier_end = stopping.end(self._earlier, self._trainer)
        return stopping.End(last, earlier_end.reason if earlier_end else "max_epochs")
