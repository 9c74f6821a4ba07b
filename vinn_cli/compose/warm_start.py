"""Giving a warm start the network and features of the run that it starts from."""

from collections.abc import Collection
from typing import Any

from vinn_cli.config.base import Flat, flattened
from vinn_cli.config.compatibility import check_parts
from vinn_cli.config.settings import ModelSettings, Settings
from vinn_cli.utils.errors import UserError

_NO_PART_OF_A_NETWORK = ("model.init_std", "model.init_blank", "model.gradient_clip")


def with_network_of(theirs: ModelSettings, settings: Settings, typed: Collection[str]) -> Settings:
    """Return `settings` with the network and features of `theirs`, the source run.

    A custom class is not inherited, because importing it would run its code.
    """
    if "features.model" in typed and settings.features.encoder:
        theirs = theirs.with_encoder_in(settings.features.encoder)  # its digest still decides
    here, there = network_keys(settings), network_keys(theirs)
    chosen = {*typed, *(key for key in settings.departures if key != "features.sample_rate")}
    groups = [g for g in ("model", "features") if g not in theirs.customs | settings.customs]
    different = [key for key in there if here.get(key) != there[key]]
    conflicts = [
        k for k in different if k in here and (k in chosen or k.partition(".")[0] not in groups)
    ]
    if conflicts:
        pairs = ", ".join(f"{key}={there[key]} there and {here[key]} here" for key in conflicts)
        raise UserError(f"trainer.init_from names a run with another network: {pairs}")
    changes: dict[str, Any] = {group: getattr(theirs, group) for group in groups}
    if "model" in groups and here["model"] == there["model"]:
        ours = {key.removeprefix("model.") for key in _NO_PART_OF_A_NETWORK}
        changes["model"] = theirs.model.model_copy(update=settings.model.model_dump(include=ours))
    taken = {key: there[key] for key in different if key not in ("model", "features.digest")}
    settings = settings.model_copy(update=changes | {"departures": settings.departures | taken})
    check_parts(settings)
    return settings


def network_keys(settings: ModelSettings) -> Flat:
    values = flattened(settings.model_dump(mode="json", include={"model", "features"}))
    return {key: value for key, value in values.items() if key not in _NO_PART_OF_A_NETWORK}
