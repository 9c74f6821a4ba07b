"""Checkpoint selection and early stopping, which both depend only on the history."""

import math
from typing import Literal, NamedTuple

from vinn_cli.config.trainer import TrainerConfig
from vinn_cli.runs.records import Epoch, History


class End(NamedTuple):
    epoch: int
    reason: Literal["patience", "max_epochs"]


def _loss_and_error(line: Epoch) -> tuple[float, float]:
    """Return the loss and the error on the validation set, or else on the training set."""
    if line.valid_loss is None:
        return line.error_nats, line.train_error or 0
    return line.valid_loss, line.valid_error or 0


def best(history: History, trainer: TrainerConfig) -> Epoch:
    """Return the best epoch. CTC starts with many epochs at 100% error, so loss breaks ties."""
    order = -1 if trainer.select == "error" else 1
    return min(history, key=lambda line: _loss_and_error(line)[::order])


def end(history: History, trainer: TrainerConfig) -> End | None:
    """Return the first epoch at which training should stop and the reason, or else None."""
    records: dict[int, float] = {}
    improved = 0
    for line in history:
        measures = list(_loss_and_error(line))
        validated = trainer.stop_on == "valid" and line.valid_loss is not None
        if trainer.select == "loss" and not validated:
            measures.append(line.objective_nats)
        for index, value in enumerate(measures):
            if value < records.get(index, math.inf):
                records[index], improved = value, line.epoch
        if line.epoch - improved >= trainer.patience:
            return End(line.epoch, "patience")
        if line.epoch == trainer.max_epochs:
            return End(line.epoch, "max_epochs")
    return None
