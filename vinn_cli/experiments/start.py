"""The checks before a run's long work."""

from collections.abc import Collection
from importlib.util import find_spec

import numpy as np

from vinn_cli.config import Settings, Whisper
from vinn_cli.errors import Infeasible, UserError, blaming
from vinn_cli.experiments.memory import check_memory
from vinn_cli.experiments.warm_start import WarmStart, warm_start
from vinn_cli.networks.engine import Batch
from vinn_cli.recognition import building
from vinn_cli.recognition.own_code import import_targets
from vinn_cli.recognition.recogniser import Recogniser
from vinn_cli.speech.features import feature_width
from vinn_cli.speech.whisper.checkpoint import pinned
from vinn_cli.speech.whisper.hub import fetch_as_asked
from vinn_cli.training.sizing import provisionally_sized
from vinn_cli.training.update import Objective

_SIZES = ("model.size", "model.layers", "model.bidirectional", "features", "trainer.batch_size")


def checked_start(settings: Settings, typed: Collection[str]) -> tuple[Settings, WarmStart | None]:
    """Raise now what would otherwise wait for the features. The settings gain their digests."""
    if settings.trainer.tensorboard and not find_spec("tensorboard"):
        raise UserError(
            'trainer.tensorboard needs an extra: pip install ".[tensorboard]" in a clone'
        )
    if settings.prior.name == "previous" and not settings.trainer.init_from:
        raise UserError("prior=previous needs the run to take it from: add trainer.init_from=RUN")
    settings, start = settings.model_copy(update={"sources": import_targets(settings)}), None
    if isinstance(settings.features, Whisper):
        fetch_as_asked(settings.features.model)  # before a warm start can bring another's name
    if settings.trainer.init_from:
        start = warm_start(settings.trainer.init_from, settings, typed)
        settings = start.settings
    if isinstance(settings.features, Whisper):
        settings = settings.model_copy(update={"features": pinned(settings.features)})
    provisional = provisionally_sized(settings)
    network = building.network_of(provisional, outputs=2)
    check_memory(provisional, network, feature_width(settings.features))
    building.device_of(provisional.trainer, network)
    if settings.customs:
        _try_one_gradient(provisional)
    return settings, start


def check_new_run(settings: Settings, typed: Collection[str]) -> None:
    """Refuse what a stored run may have, and can go on with."""
    _check_ivons_rate(settings, typed)
    values = settings.features.options()
    if (
        settings.model.name == "mdlstm"
        and "features" not in settings.customs
        and (values.get("stack", 1) > 1 or values.get("deltas"))
    ):
        raise Infeasible(
            "model=mdlstm takes a frame as one spectrum, and stacked frames or deltas lay several "
            "end to end: add features.stack=1, and no features.deltas"
        )


def _check_ivons_rate(settings: Settings, typed: Collection[str]) -> None:
    """Its default diverges or stalls on sizes other than those that it was tuned for."""
    if settings.optimizer.name != "ivon" or "optimizer.lr" in {*typed, *settings.departures}:
        return
    changed = [key for key in _SIZES if key in settings.departures]
    if settings.model.name != "lstm":
        changed.append("model")
    if changed:
        raise Infeasible(
            f"posterior=ivon has no default optimizer.lr for another {' or '.join(changed)}, "
            "and the usual one may diverge or stall: give one, or find it with "
            '`vinn search ... "optimizer.lr=tag(log,interval(0.005,0.2))"`'
        )


def _try_one_gradient(settings: Settings) -> None:
    width = feature_width(settings.features)
    recogniser = Recogniser(settings, "abcdef", np.array([[0] * width, [1] * width], np.float32))
    features = [np.random.default_rng(0).standard_normal((n, width), np.float32) for n in (90, 71)]
    objective = Objective(recogniser.engine, recogniser.posterior, 2, complexity_weight=1)
    with blaming(
        f"a first step with {', '.join(part.target for part in settings.customs.values())}"
    ):
        recogniser.posterior.refit_prior()
        objective.gradients(Batch(features, [np.array([1])] * 2), recogniser.noise())
        recogniser.network.output_frames(len(features[0]))
