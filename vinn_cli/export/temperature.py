"""Carrying a posterior's change to the logits into a file, which holds no posterior."""

from dataclasses import replace

import numpy as np

from vinn_cli.model.model import Model
from vinn_cli.utils.errors import UserError


def temperature_of(model: Model) -> float:
    """Return the number by which the model divides its logits. Any other change is refused."""
    logits = np.random.default_rng(0).normal(0, 10, (50, len(model.alphabet) + 1)).astype("f4")
    adjusted = model.adjusted(logits)
    temperature = float(np.abs(logits).sum(dtype="f8") / np.abs(adjusted).sum(dtype="f8"))
    if not np.allclose(adjusted * temperature, logits, rtol=1e-4):
        raise UserError(
            "this run's posterior changes the logits by more than a temperature, which is all that "
            "an exported file can hold"
        )
    return temperature


def with_temperature_in_weights(model: Model) -> Model:
    """Return an equal model of a built-in network, whose output layer does the division."""
    weights, temperature = model.weights.clone(), temperature_of(model)
    blocks = model.network.layout.split(weights)
    for name in ("output.weight", "output.bias"):
        blocks[name] /= temperature
    return replace(model, weights=weights, adjust_logits=None)
