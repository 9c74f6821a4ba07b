"""Settings as a file that is sent to others holds them: with no path of this machine."""

import logging
import re
from pathlib import Path, PureWindowsPath
from typing import Any

from vinn_cli import config
from vinn_cli.speech.whisper.hub import UNNAMED

log = logging.getLogger(__name__)


def without_paths(settings: config.Settings) -> config.Settings:
    nowhere: dict[str, Path | None] = {
        key: Path() for key, value in settings.data if isinstance(value, Path)
    }
    if hasattr(settings.data, "title"):
        nowhere["title"] = None
    if isinstance(settings.data, config.Minilibri):
        nowhere["root"] = None
    changes: dict[str, Any] = {
        "data": settings.data.model_copy(update=nowhere),
        "runs_dir": Path(),
        "config_dir": None,
        "references": {},
        "sources": {k: v for k, v in settings.sources.items() if k != "environment"},
    }
    for group, section in settings.customs.items():
        changes[group] = section.model_copy(update=_as_variables(section.options(), group))
    settings = settings.model_copy(update=changes).with_trainer(init_from=None)
    if isinstance(settings.features, config.Whisper) and _is_a_path(settings.features.model):
        log.info("The file will not name its encoder's folder: use it with features.model=DIR")
        return settings.with_encoder_in(UNNAMED)
    return settings


def _as_variables(value: Any, key: str) -> Any:
    """A class may need its file wherever the model goes, so the environment will say where."""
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
