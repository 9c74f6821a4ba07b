"""The training loop."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from vinn_cli.networks.engine import Batch
from vinn_cli.recognition.evaluation import EPOCH, complexity_loss, monitor
from vinn_cli.recognition.recogniser import Recogniser, from_arrays, to_arrays
from vinn_cli.recognition.runtime import timed
from vinn_cli.runs.folder import CHECKPOINT, History, RunFolder
from vinn_cli.speech.decoding import collapsed
from vinn_cli.speech.scoring import Scored, error_rate, score
from vinn_cli.training import stopping
from vinn_cli.training.dataset import Dataset
from vinn_cli.training.optimizers import Optimizer
from vinn_cli.training.update import FusedUpdate, Objective, Update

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
        self._train = recogniser.batch(dataset.train)
        trainer, self._epochs_skipped = recogniser.settings.trainer, 0
        if retraining and trainer.schedule_epochs:
            self._epochs_skipped = trainer.schedule_epochs // 2
            rest = trainer.schedule_epochs - self._epochs_skipped
            trainer = trainer.model_copy(
                update={"max_epochs": min(rest, trainer.max_epochs or rest)}
            )
        self._trainer = trainer
        self._posterior = posterior = recogniser.posterior
        self._optimizer = Optimizer(
            list(posterior.parameters()),
            recogniser.settings.optimizer_for_posterior,
            trainer.max_gradient_norm,
        )
        self._scores_in_passing = not (dataset.valid or trainer.rescore_train)
        self._best: dict[str, np.ndarray] = {}

    def epochs(self) -> Iterator[dict[str, Any]]:
        """Train until the stopping rule fires, pausing after each epoch with its history line."""
        update = self.build_update()
        while stopping.stop(self.history, self._trainer) is None:
            epoch = len(self.history) + 1
            seen, seconds = timed(partial(self._train_epoch, update, epoch))
            line = {"epoch": epoch, "train_seconds": seconds} | self._measure(epoch, *seen)
            self.history.append(line)
            if stopping.best_epoch(self.history, self._trainer) == epoch:
                self._best = to_arrays("best", self._posterior.state_dict())
            yield line

    def build_update(self) -> Update:
        trainer, engine, posterior = self._trainer, self.recogniser.engine, self._posterior
        objective = Objective(
            *(engine, posterior, len(self.dataset.train), self.dataset.complexity_weight),
            *(trainer.samples, trainer.max_weight_gradient),
        )
        step = self.recogniser.twins.fused_step(
            *(engine, posterior, self._optimizer.moments),
            *(bool(trainer.max_gradient_norm), trainer.max_sigma_fall),
            passes=trainer.samples * (trainer.batch_size if posterior.takes_one_example else 1),
        )
        if step:
            return FusedUpdate(objective, self._optimizer, step)
        return Update(objective, self._optimizer, trainer.max_sigma_fall)

    def _train_epoch(self, update: Update, epoch: int) -> tuple[float, list[Scored]]:
        """L^E, and the errors made on the way if they are wanted."""
        size, noise = self._trainer.batch_size, self.recogniser.noise(EPOCH, epoch)
        count, device = len(self.dataset.train), self.recogniser.device
        order = torch.randperm(count, generator=noise.generator, device=device).tolist()
        features, labels = ([column[index] for index in order] for column in self._train)
        update.begin(noise, rate_share(epoch + self._epochs_skipped, self._trainer.schedule_epochs))
        total: torch.Tensor | float = 0.0
        paths: list[torch.Tensor | np.ndarray] = []
        starts = range(0, count, size)
        for start in tqdm(starts, f"epoch {epoch}", leave=False, disable=None, delay=0.5):
            loss, own = update(Batch(features[start : start + size], labels[start : start + size]))
            total += loss
            paths += own if self._scores_in_passing else []
        phones = self.recogniser.phones
        # The epoch's first wait for the device.
        return float(total), [
            score("", phones(wanted), phones(collapsed(torch.as_tensor(path).cpu().numpy())))
            for wanted, path in zip(labels, paths, strict=False)
        ]

    @torch.no_grad()
    def _measure(self, epoch: int, error_nats: float, scores: list[Scored]) -> dict[str, Any]:
        self._posterior.refit_prior()
        complexity_nats = complexity_loss(self.recogniser)
        objective_nats = error_nats + self.dataset.complexity_weight * complexity_nats
        valid = self.dataset.valid
        if self._scores_in_passing:
            loss, error = error_nats, error_rate(scores)
        else:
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
