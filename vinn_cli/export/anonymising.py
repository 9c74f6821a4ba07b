"""Removing local paths from the settings of a file that will be sent to others."""

import logging
import re
from pathlib import Path, PureWindowsPath
from typing import Any

from vinn_cli.config.data import MinilibriConfig
from vinn_cli.config.settings import ModelSettings
from vinn_cli.features.whisper.hub import UNNAMED

log = logging.getLogger(__name__)


def anonymous(run: ModelSettings) -> ModelSettings:
    """Return the settings without local paths. Each path of the corpus becomes "."."""
    nowhere: dict[str, Path | None] = {k: Path() for k, v in run.data if isinstance(v, Path)}
    nowhere |= {key: None for key in ("title", "splits_from", "tier") if hasattr(run.data, key)}
    if isinstance(run.data, MinilibriConfig):
        nowhere["root"] = None
    sections: dict[str, Any] = {"model": run.model, "features": run.features}
    for group in sections.keys() & run.customs:
        options = _as_variables(sections[group].options(), group)
        sections[group] = sections[group].model_copy(update=options)
    settings = ModelSettings(
        **sections,
        data=run.data.model_copy(update=nowhere),
        decoding=run.decoding,
        trainer=run.trainer,
        sources={group: run.sources[group] for group in sections.keys() & run.sources},
    )
    if settings.features.encoder and _is_a_path(settings.features.encoder):
        log.info("The file will not name its encoder's folder: use it with features.model=DIR")
        return settings.with_encoder_in(UNNAMED)
    return settings


def _as_variables(value: Any, key: str) -> Any:
    """Replace each path by an environment variable, as a custom class may still need the file."""
    if isinstance(value, dict):
        return {name: _as_variables(item, f"{key}.{name}") for name, item in value.items()}
    if isinstance(value, list):
        return [_as_variables(item, f"{key}.{place}") for place, item in enumerate(value)]
    if not (isinstance(value, str) and _is_a_path(value)):
        return value
    variable = "VINN_" + re.sub(r"\W", "_", key, flags=re.ASCII).upper()
    log.info("The file will not hold the path in %s: set %s wherever it is used", key, variable)
    return f"${{oc.env:{variable}}}"


def _is_a_path(text: str) -> bool:
    return text.startswith(("/", "~/", "file:")) or PureWindowsPath(text).is_absolute()
