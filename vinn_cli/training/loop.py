"""The training loop."""

import math
from collections.abc import Iterator

import numpy as np
import torch

from vinn_cli.config import as_number
from vinn_cli.console import progress
from vinn_cli.kernels.selection import warn_of_kernel
from vinn_cli.recognition.evaluation import complexity_loss, features_of, monitor, score_all
from vinn_cli.recognition.learner import AUGMENTATION, EPOCH, Learner
from vinn_cli.recognition.runtime import working_clock
from vinn_cli.recognition.storage import from_arrays, to_arrays
from vinn_cli.runs.folder import Arrays
from vinn_cli.runs.records import Epoch, History
from vinn_cli.speech.augmentation import augment_of
from vinn_cli.speech.decoding import collapsed
from vinn_cli.speech.scoring import Scored, error_rate
from vinn_cli.training import stopping
from vinn_cli.training.dataset import Dataset
from vinn_cli.training.rehearsal import kernel_follows_equations
from vinn_cli.training.schedule import Schedule
from vinn_cli.training.update import FusedUpdate, Objective, Update, build_optimizer, build_update


class Diverged(Exception):
    pass


class Training:
    def __init__(self, learner: Learner, dataset: Dataset, is_retraining: bool = False) -> None:
        """Weights that are already good retrain over the schedule's falling half."""
        trainer = learner.settings.trainer
        schedule = Schedule(
            trainer.schedule_epochs and as_number(trainer.schedule_epochs),
            trainer.complexity_warmup,
        )
        if is_retraining and (length := schedule.length):
            schedule = schedule._replace(warmup=0, skipped=length // 2)
            rest = length - schedule.skipped
            trainer = trainer.model_copy(
                update={"max_epochs": min(rest, as_number(trainer.max_epochs or rest))}
            )
        self.learner, self.dataset = learner, dataset
        self.history: History = []
        self._trainer, self._schedule = trainer, schedule
        self._posterior = learner.posterior
        self._optimizer = build_optimizer(learner.settings, self._posterior, learner.network.layout)
        self._scores_in_passing = not (dataset.valid or trainer.rescore_train)
        self._best: dict[str, np.ndarray] = {}

    def epochs(self) -> Iterator[Epoch]:
        """Train until the stopping rule fires, pausing after each epoch with its history line."""
        update, dataset = self.build_update(), self.dataset
        is_augmented = self.learner.settings.augment.name != "none"
        unchanged = dataset.valid if is_augmented else dataset.valid + dataset.train
        self.learner.inputs.remember(features_of(unchanged))
        while self.end() is None:
            epoch, started = len(self.history) + 1, working_clock()
            error_nats, scores = self._train_epoch(update, epoch)
            self.history.append(self._measure(epoch, working_clock() - started, error_nats, scores))
            if self.best().epoch == epoch:
                self._best = to_arrays("best", self.learner.state_dict())
            yield self.history[-1]

    def build_update(self) -> Update:
        learner, trainer = self.learner, self._trainer
        objective = Objective(
            learner.training_engine(),
            self._posterior,
            utterances=len(self.dataset.train),
            complexity_weight=self.dataset.complexity_weight,
            samples=trainer.samples,
            max_weight_gradient=trainer.max_weight_gradient,
        )
        update = build_update(objective, self._optimizer, trainer, learner.kernels)
        is_pruned, is_fused = not self._posterior.kept.all(), isinstance(update, FusedUpdate)
        if is_fused and not kernel_follows_equations(learner.settings, is_pruned):
            warn_of_kernel("the update")
            return Update(objective, self._optimizer, trainer.max_sigma_fall)
        return update

    def _train_epoch(self, update: Update, epoch: int) -> tuple[float, list[Scored]]:
        """L^E, and the errors made on the way if they are wanted."""
        size, noise = as_number(self._trainer.batch_size), self.learner.noise(EPOCH, epoch)
        count, device = len(self.dataset.train), self.learner.device
        order = torch.randperm(count, generator=noise.generator, device=device).tolist()
        update.begin(noise, self._schedule.rate_share(epoch), self._schedule.weight_share(epoch))
        model, settings = self.learner.model(), self.learner.settings
        stream = np.random.SeedSequence(settings.seed, spawn_key=(AUGMENTATION, epoch))
        augment = augment_of(settings, np.random.default_rng(stream))
        total: torch.Tensor | float = 0.0
        paths: list[torch.Tensor | np.ndarray] = []
        examples = [self.dataset.train[index] for index in order]
        for start in progress(range(0, count, size), f"epoch {epoch}"):
            batch = model.batch(examples[start : start + size], augment)
            loss, batch_paths = update(batch)
            total += loss
            paths += batch_paths if self._scores_in_passing else []
        # These are the epoch's first waits for the device.
        heard = [collapsed(torch.as_tensor(path).cpu().numpy()) for path in paths]
        hypotheses = [model.phones(labels) for labels in heard]
        return float(total), score_all(examples[: len(paths)], hypotheses)

    @torch.no_grad()
    def _measure(
        self, epoch: int, seconds: float, error_nats: float, scores: list[Scored]
    ) -> Epoch:
        self._posterior.refit_prior()
        complexity_nats = complexity_loss(self.learner)
        objective_nats = error_nats + self.dataset.complexity_weight * complexity_nats
        valid = self.dataset.valid
        if self._scores_in_passing:
            loss, error = error_nats, error_rate(scores)
        else:
            loss, error = monitor(self.learner.model(), valid or self.dataset.train)
        if not (math.isfinite(objective_nats + loss) and self._posterior.mean.isfinite().all()):
            raise Diverged(f"the loss is no longer finite in epoch {epoch}; lower optimizer.lr")
        return Epoch(
            epoch=epoch,
            train_seconds=seconds,
            error_nats=error_nats,
            complexity_nats=complexity_nats,
            objective_nats=objective_nats,
            valid_loss=loss if valid else None,
            valid_error=error if valid else None,
            train_error=None if valid else error,
            summary=self._posterior.summary(),
        )

    def best(self) -> Epoch:
        return stopping.best(self.history, self._trainer)

    def end(self) -> stopping.End | None:
        return stopping.end(self.history, self._trainer)

    def restore_best(self) -> None:
        self.learner.load_state_dict(from_arrays("best", self._best))

    def checkpoint(self, seconds: float) -> Arrays:
        """One file, so that no kill can leave its parts out of step."""
        values = to_arrays("posterior", self.learner.state_dict())
        values |= to_arrays("optimizer", self._optimizer.state_dict()) | self._best
        history = [line.flat() for line in self.history]
        return Arrays(values, {"history": history, "seconds": seconds})

    def resume(self, checkpoint: Arrays) -> float:
        """Returns the seconds already spent."""
        values, notes = checkpoint
        self.learner.load_state_dict(from_arrays("posterior", values))
        self._optimizer.load_state_dict(from_arrays("optimizer", values))
        self._best = {name: array for name, array in values.items() if name.startswith("best/")}
        self.history = [Epoch.from_flat(line) for line in notes["history"]]
        return notes["seconds"]
