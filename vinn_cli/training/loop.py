"""The training loop, which minimises L^E + beta L^C.

L^E is the expected CTC loss, L^C is KL(Q || P), and beta is the complexity weight. With beta = 1
this is the negative ELBO. docs/paper/method.md gives the equations.
"""

import math
from collections.abc import Generator
from contextlib import closing

import numpy as np
import torch

from vinn_cli.backends.base import Batches, TrainingSet
from vinn_cli.backends.reference.update import Objective, Update, build_optimizer
from vinn_cli.config.base import as_number
from vinn_cli.decoding.ctc import collapsed
from vinn_cli.decoding.error_rate import Scored, error_rate
from vinn_cli.features.augmentation import augment_of
from vinn_cli.model.learner import AUGMENTATION, EPOCH, Learner
from vinn_cli.model.runtime import working_clock
from vinn_cli.model.scoring import complexity_loss, features_of, monitor, score_all
from vinn_cli.model.storage import from_arrays, to_arrays
from vinn_cli.runs.folder import Arrays
from vinn_cli.runs.records import Epoch, History
from vinn_cli.training import stopping
from vinn_cli.training.dataset import Dataset
from vinn_cli.training.schedule import Schedule
from vinn_cli.utils.turns import give_way

_SCORED_IN_A_TURN = 256  # utterances; between turns, other jobs can keep their GPU busy


class Diverged(Exception):
    pass


class Training:
    _keeps_best = True  # whether the best epoch's state is kept, to be restored at the end

    def __init__(self, learner: Learner, dataset: Dataset, is_retraining: bool = False) -> None:
        """With `is_retraining`, as after pruning, only the schedule's decaying half is used."""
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
        self._scores_during_updates = not (dataset.valid or trainer.rescore_train)
        self._is_augmented = learner.settings.augment.name != "none"
        self._best: dict[str, np.ndarray] = {}

    def epochs(self) -> Generator[Epoch, None, None]:
        """Train until the stopping rule fires, and yield the record of each epoch."""
        if self.end():
            return
        dataset = self.dataset
        unchanged = dataset.valid if self._is_augmented else dataset.valid + dataset.train
        self.learner.inputs.remember(features_of(unchanged))
        training_set = self._training_set()
        with closing(self.build_update()) as update:
            while self.end() is None:
                epoch, started = len(self.history) + 1, working_clock()
                error_nats, scores = self._train_epoch(update, training_set, epoch)
                with torch.no_grad():
                    self._posterior.after_epoch()
                seconds = working_clock() - started
                self.history.append(self._measure(epoch, seconds, error_nats, scores))
                if self._keeps_best and self.best().epoch == epoch:
                    self._best = to_arrays("best", self.learner.state_dict())
                yield self.history[-1]

    def build_update(self) -> Update:
        objective = Objective(
            self.learner.training_engine(),
            self._posterior,
            utterances=len(self.dataset.train),
            complexity_weight=self.dataset.complexity_weight,
            samples=self._trainer.samples,
            max_weight_gradient=self._trainer.max_weight_gradient,
            max_sigma_fall=self._trainer.max_sigma_fall,
        )
        return self.learner.backend.update(objective, self._optimizer)

    def _training_set(self) -> TrainingSet:
        learner, train = self.learner, self.dataset.train
        content = (
            learner.settings.features.model_dump_json(),
            learner.inputs.standardiser.tobytes(),
            learner.alphabet,
            tuple((recording.digest, utterance.phones) for utterance, recording in train),
        )
        return TrainingSet(
            frames=[len(features) for features in features_of(train)],
            most_labels=max(len(utterance.phones) for utterance, _ in train),
            content=None if self._is_augmented else content,
        )

    def _train_epoch(
        self, update: Update, training_set: TrainingSet, epoch: int
    ) -> tuple[float, list[Scored]]:
        """Train for one epoch. Return its L^E, and its utterances' scores if they are needed."""
        size, noise = as_number(self._trainer.batch_size), self.learner.noise(EPOCH, epoch)
        train, device = self.dataset.train, self.learner.device
        order = torch.randperm(len(train), generator=noise.generator, device=device).tolist()
        model, settings = self.learner.model(), self.learner.settings
        stream = np.random.SeedSequence(settings.seed, spawn_key=(AUGMENTATION, epoch))
        augment = augment_of(settings, np.random.default_rng(stream))
        batches = Batches(
            title=f"epoch {epoch}",
            members=[order[start : start + size] for start in range(0, len(order), size)],
            build=lambda members: model.batch([train[place] for place in members], augment),
            training_set=training_set,
        )
        shares = self._schedule.rate_share(epoch), self._schedule.weight_share(epoch)
        with self.learner.updating():
            update.begin(noise, *shares)
            error_nats, paths = update.epoch(batches, keeps_paths=self._scores_during_updates)
        scores = []
        for start in range(0, len(paths), _SCORED_IN_A_TURN):
            part = slice(start, start + _SCORED_IN_A_TURN)
            hypotheses = [model.phones(collapsed(path)) for path in paths[part]]
            scores += score_all([train[place] for place in order[part]], hypotheses)
            give_way()
        return error_nats, scores

    @torch.no_grad()
    def _measure(
        self, epoch: int, seconds: float, error_nats: float, scores: list[Scored]
    ) -> Epoch:
        self._posterior.refit_prior()
        complexity_nats = complexity_loss(self.learner)
        objective_nats = error_nats + self.dataset.complexity_weight * complexity_nats
        valid = self.dataset.valid
        if self._scores_during_updates:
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
        if self._keeps_best:
            self.learner.load_state_dict(from_arrays("best", self._best))

    def checkpoint(self, seconds: float) -> Arrays:
        """Return the whole state as one file, so that a kill cannot leave it inconsistent."""
        values = to_arrays("posterior", self.learner.state_dict())
        values |= to_arrays("optimizer", self._optimizer.state_dict()) | self._best
        history = [line.flat() for line in self.history]
        return Arrays(values, {"history": history, "seconds": seconds})

    def resume(self, checkpoint: Arrays) -> float:
        """Restore the state from a checkpoint, and return the seconds already spent."""
        values, notes = checkpoint
        self.learner.load_state_dict(from_arrays("posterior", values))
        self._optimizer.load_state_dict(from_arrays("optimizer", values))
        self._best = {name: array for name, array in values.items() if name.startswith("best/")}
        self.history = [Epoch.from_flat(line) for line in notes["history"]]
        return notes["seconds"]
