"""The training loop."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from vinn_cli.runs.folder import CHECKPOINT, History, RunFolder
from vinn_cli.training import stopping
from vinn_cli.training.dataset import Dataset
from vinn_cli.training.evaluation import EPOCH, monitor
from vinn_cli.training.optimizers import Optimizer
from vinn_cli.training.recogniser import Recogniser, from_arrays, to_arrays
from vinn_cli.training.runtime import timed
from vinn_cli.training.update import Objective, update

# Not zero, so that a run extended beyond its schedule still moves.
_LEAST_RATE_SHARE = 0.02


class Diverged(Exception):
    pass


def rate_share(epoch: int, schedule_epochs: int | None) -> float:
    """The whole learning rate for half of the schedule, then a straight line down."""
    if schedule_epochs is None:
        return 1.0
    return min(1.0, max(_LEAST_RATE_SHARE, 2 * (1 - (epoch - 1) / schedule_epochs)))


class Training:
    def __init__(self, recogniser: Recogniser, dataset: Dataset, retraining: bool = False) -> None:
        """Retraining takes only the schedule's falling half, as its weights are already good."""
        self.recogniser, self.dataset = recogniser, dataset
        self.history: History = []
        trainer, self._epochs_skipped = recogniser.settings.trainer, 0
        if retraining and trainer.schedule_epochs:
            self._epochs_skipped = trainer.schedule_epochs // 2
            rest = trainer.schedule_epochs - self._epochs_skipped
            trainer = trainer.model_copy(
                update={"max_epochs": min(rest, trainer.max_epochs or rest)}
            )
        self._trainer = trainer
        self._posterior = posterior = recogniser.posterior
        self._objective = Objective(
            recogniser.engine,
            posterior,
            len(dataset.train),
            dataset.complexity_weight,
            trainer.samples,
        )
        self._optimizer = Optimizer(
            list(posterior.parameters()),
            recogniser.settings.optimizer_for_posterior,
            trainer.max_gradient_norm,
        )
        self._best: dict[str, np.ndarray] = {}

    def epochs(self) -> Iterator[dict[str, Any]]:
        """Train until the stopping rule fires, pausing after each epoch with its history line."""
        while stopping.stop(self.history, self._trainer) is None:
            epoch = len(self.history) + 1
            error_nats, seconds = timed(partial(self._train_epoch, epoch))
            line = {"epoch": epoch, "train_seconds": seconds} | self._measure(epoch, error_nats)
            self.history.append(line)
            if stopping.best_epoch(self.history, self._trainer) == epoch:
                self._best = to_arrays("best", self._posterior.state_dict())
            yield line

    def _train_epoch(self, epoch: int) -> float:
        train, size = self.dataset.train, self._trainer.batch_size
        generator = self.recogniser.generator(EPOCH, epoch)
        order = torch.randperm(len(train), generator=generator, device=generator.device).tolist()
        share = rate_share(epoch + self._epochs_skipped, self._trainer.schedule_epochs)
        total = torch.zeros((), dtype=torch.float64, device=generator.device)
        starts = range(0, len(train), size)
        for start in tqdm(starts, f"epoch {epoch}", leave=False, disable=None, delay=0.5):
            batch = self.recogniser.batch([train[index] for index in order[start : start + size]])
            total += update(self._objective, self._optimizer, batch, generator, share)
        return total.item()  # the epoch's one wait for the device

    @torch.no_grad()
    def _measure(self, epoch: int, error_nats: float) -> dict[str, Any]:
        self._posterior.refit_prior()
        complexity_nats = self._posterior.complexity().item()
        objective_nats = error_nats + self.dataset.complexity_weight * complexity_nats
        valid = self.dataset.valid
        loss, error = monitor(self.recogniser, valid or self.dataset.train)
        if not (math.isfinite(objective_nats + loss) and self._posterior.mean.isfinite().all()):
            raise Diverged(f"the loss is no longer finite in epoch {epoch}; lower optimizer.lr")
        return {
            "error_nats": error_nats,
            "complexity_nats": complexity_nats,
            "objective_nats": objective_nats,
            "valid_loss": loss if valid else None,
            "valid_error": error if valid else None,
            "train_error": None if valid else error,
            **self._posterior.summary(),
        }

    def outcome(self) -> dict[str, Any]:
        best = stopping.best_epoch(self.history, self._trainer)
        end = stopping.stop(self.history, self._trainer)
        return {
            "epochs": best,
            "valid_error": self.history[best - 1]["valid_error"],
            "epochs_run": len(self.history),
            "stop_reason": end and end[1],
        }

    def restore_best(self) -> None:
        self._posterior.load_state_dict(from_arrays("best", self._best))

    def save(self, folder: RunFolder, seconds: float) -> None:
        """One file, so that no kill can leave its parts out of step."""
        arrays = to_arrays("posterior", self._posterior.state_dict())
        arrays |= to_arrays("optimizer", self._optimizer.state_dict()) | self._best
        folder.write_arrays(CHECKPOINT, arrays, {"history": self.history, "seconds": seconds})

    def resume(self, folder: RunFolder) -> float:
        """Returns the seconds already spent."""
        arrays, notes = folder.read_arrays(CHECKPOINT)
        self._posterior.load_state_dict(from_arrays("posterior", arrays))
        self._optimizer.load_state_dict(from_arrays("optimizer", arrays))
        self._best = {name: array for name, array in arrays.items() if name.startswith("best/")}
        self.history = notes["history"]
        return notes["seconds"]


def describe_epoch(line: dict[str, Any]) -> str:
    split = "train" if line["valid_error"] is None else "valid"
    return (
        f"epoch {line['epoch']:3}  L^E {line['error_nats']:10.1f}  "
        f"L^C {line['complexity_nats']:10.1f}  {split} error {line[f'{split}_error']:5.1f}%"
    )
