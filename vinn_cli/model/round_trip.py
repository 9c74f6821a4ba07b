"""Checks that a user's network or posterior predicts the same after it is saved and loaded.

Only parameters and buffers are saved. A value in a plain attribute would shape the run's test
error, and then be missing from every later use of the run.
"""

import numpy as np
from torch import Tensor, nn

from vinn_cli.config.settings import Settings
from vinn_cli.model.learner import UNCERTAINTY, Learner
from vinn_cli.networks.module import ModuleNetwork
from vinn_cli.utils.errors import UserError

_TOLERANCE = 1e-4  # a GPU may add in another order each time
_PLAIN_VALUES = (int, float, list, tuple, dict, np.generic, np.ndarray, Tensor)
_ADVICE = "Keep such values in buffers that __init__ registers, and change those in place"


def stateful_targets(settings: Settings) -> list[str]:
    """Return the user's classes whose state decides a prediction."""
    customs = settings.customs
    return [customs[group].target for group in ("model", "posterior") if group in customs]


def check_round_trip(learner: Learner, features: np.ndarray) -> None:
    """Refuse a learner whose stored state would give other predictions for these features."""
    if not (targets := stateful_targets(learner.settings)):
        return
    subject = f"a run of {' and '.join(targets)}"
    try:
        loaded = learner.fork()
    except RuntimeError as error:
        reason = " ".join(str(error).split())
        raise UserError(f"{subject} could not be loaded again. {_ADVICE} ({reason})") from None
    before, again, after = (_predictions(one, features) for one in (learner, learner, loaded))
    is_repeatable = _are_close(before, again)  # if not, a difference says nothing about storage
    if is_repeatable and not _are_close(before, after):
        lost = ", ".join(_lost_attributes(learner, loaded)) or "part of its state"
        raise UserError(f"{subject} would lose {lost} when saved, and predict otherwise. {_ADVICE}")


def _predictions(learner: Learner, features: np.ndarray) -> np.ndarray:
    """Return the logits of the mean weights, and those of one draw."""
    models = learner.model(learner.noise(UNCERTAINTY)), learner.model()
    return np.concatenate([next(model.logits([features])) for model in models])


def _are_close(one: np.ndarray, other: np.ndarray) -> bool:
    if one.shape != other.shape:
        return False
    return np.allclose(one, other, rtol=_TOLERANCE, atol=_TOLERANCE, equal_nan=True)


def _lost_attributes(learner: Learner, loaded: Learner) -> list[str]:
    ours, theirs = _plain_attributes(learner), _plain_attributes(loaded)
    return [name for name, text in ours.items() if text != theirs.get(name)]


def _plain_attributes(learner: Learner) -> dict[str, str]:
    """Return the printed form of each value that is neither a parameter nor a buffer."""
    torchs_own, modules = vars(nn.Module()).keys(), [*learner.posterior.modules()]
    if isinstance(learner.network, ModuleNetwork):
        modules += learner.network.flat.module.modules()
    return {
        f"{type(module).__name__}.{name}": repr(value)
        for module in modules
        for name, value in vars(module).items()
        if name not in torchs_own and isinstance(value, _PLAIN_VALUES)
    }
