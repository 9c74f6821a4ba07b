"""Checks that let a run fail early, before its features are computed."""

from collections.abc import Collection
from importlib.util import find_spec

from vinn_cli.backends.choice import device_of
from vinn_cli.config.settings import Settings
from vinn_cli.data.prepared import with_width
from vinn_cli.experiments.custom_checks import try_first_step
from vinn_cli.experiments.memory import check_memory
from vinn_cli.experiments.warm_start import WarmStart, warm_start
from vinn_cli.features.extractor import extractor_of
from vinn_cli.features.whisper.hub import fetch_if_named
from vinn_cli.model import building
from vinn_cli.model.custom_code import import_targets
from vinn_cli.training.equations import digest_of_edits
from vinn_cli.training.sizing import provisionally_sized
from vinn_cli.utils.errors import Infeasible, UserError

_SIZES = ("model.size", "model.layers", "model.bidirectional", "features", "trainer.batch_size")


def checked_start(settings: Settings, typed: Collection[str]) -> tuple[Settings, WarmStart | None]:
    """Check the settings. Return them with their digests added, and any warm start."""
    if settings.trainer.tensorboard and not find_spec("tensorboard"):
        raise UserError(
            'trainer.tensorboard needs an extra: pip install ".[tensorboard]" in a clone'
        )
    if settings.prior.name == "previous" and not settings.trainer.init_from:
        raise UserError("prior=previous needs the run to take it from: add trainer.init_from=RUN")
    settings.model.check_features(settings.features)
    _check_ivons_rate(settings, typed)
    sources, start = import_targets(settings), None
    if edits := digest_of_edits(settings):
        sources["equations"] = edits
    settings = settings.model_copy(update={"sources": sources})
    if settings.features.encoder:
        if "features.model" in typed or not settings.trainer.init_from:  # else the source named it
            fetch_if_named(settings.features.encoder)
        settings = settings.model_copy(
            update={"features": extractor_of(settings.features).pinned()}
        )
    if settings.trainer.init_from:
        start = warm_start(settings.trainer.init_from, settings)
        settings = start.settings
    features = with_width(settings.features, settings.data)
    settings = settings.model_copy(update={"features": features})
    provisional = provisionally_sized(settings)
    network = building.network_of(provisional, outputs=2)
    check_memory(provisional, network, extractor_of(settings.features).width)
    device_of(provisional.trainer, network)
    if settings.customs:
        try_first_step(provisional)
    return settings, start


def _check_ivons_rate(settings: Settings, typed: Collection[str]) -> None:
    """Require a learning rate for IVON at sizes that its default was not tuned for."""
    if settings.optimizer.name != "ivon" or "optimizer.lr" in {*typed, *settings.departures}:
        return
    changed = [key for key in _SIZES if key in settings.departures]
    if _is_on_the_tuned_encoder(settings):
        changed.remove("features")
    if settings.model.name != "lstm":
        changed.append("model")
    if changed:
        raise Infeasible(
            f"posterior=ivon has no default optimizer.lr for another {' or '.join(changed)}, "
            "and the usual one may diverge or stall: give one, or find it with "
            '`vinn search ... "optimizer.lr=tag(log,interval(0.005,0.2))"`'
        )


def _is_on_the_tuned_encoder(settings: Settings) -> bool:
    return (
        settings.protocol.name == "modern"
        and settings.departures.get("features") == "whisper"
        and "features.model" not in settings.departures
    )
