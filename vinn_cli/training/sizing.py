"""The batch and the schedule that `auto` gives a corpus."""

import math

from vinn_cli.config import Settings

_LARGEST_BATCH, _LEAST_UPDATES_AN_EPOCH = 8, 100
_EPOCHS_ON_THREE_HOURS, _MOST_EPOCHS = 60, 200


def sized(settings: Settings, utterances: int, hours: float) -> Settings:
    """For a training set of this size."""
    trainer, chosen = settings.trainer, {}
    if trainer.batch_size == "auto":
        chosen["batch_size"] = max(1, min(_LARGEST_BATCH, utterances // _LEAST_UPDATES_AN_EPOCH))
    # A tenth of the speech gets twice the epochs.
    epochs = _EPOCHS_ON_THREE_HOURS * 2 ** math.log10(3 / hours)
    epochs = max(10, min(_MOST_EPOCHS, 10 * round(epochs / 10)))
    for key in ("schedule_epochs", "max_epochs"):
        if getattr(trainer, key) == "auto":
            chosen[key] = epochs
    return settings.with_trainer(**chosen)
