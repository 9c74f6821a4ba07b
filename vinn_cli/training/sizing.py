"""Resolves `auto` for the network's size, the batch size and the number of epochs."""

import math

from vinn_cli.config.settings import Settings

_LARGEST_BATCH, _LEAST_UPDATES_PER_EPOCH = 8, 100
_EPOCHS_ON_THREE_HOURS, _EPOCHS_ON_AN_ENCODER, _MOST_EPOCHS = 60, 20, 200


def sized(settings: Settings, utterances: int, hours: float) -> Settings:
    """Return the settings with their `auto` sizes resolved for a training set of this size."""
    trainer, chosen = settings.trainer, {}
    if trainer.batch_size == "auto":
        chosen["batch_size"] = max(1, min(_LARGEST_BATCH, utterances // _LEAST_UPDATES_PER_EPOCH))
    on_three_hours = _EPOCHS_ON_AN_ENCODER if settings.features.encoder else _EPOCHS_ON_THREE_HOURS
    # A tenth of the speech gets twice the epochs.
    epochs = on_three_hours * 2 ** math.log10(3 / hours)
    epochs = max(10, min(_MOST_EPOCHS, 10 * round(epochs / 10)))
    for key in ("schedule_epochs", "max_epochs"):
        if getattr(trainer, key) == "auto":
            chosen[key] = epochs
    return settings.model_copy(update={"model": settings.model.sized(hours)}).with_trainer(**chosen)


def provisionally_sized(settings: Settings) -> Settings:
    """Resolve the sizes for a nominal corpus, for checks made before the real one is read."""
    return sized(settings, utterances=1000, hours=0.25)
