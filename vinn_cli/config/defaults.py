"""The files of conf/, for the few who need a value as it is written there."""

import functools
from pathlib import Path
from typing import Any

import yaml

_PACKAGED = Path(__file__).parents[1] / "conf"
CONF_DIR = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "conf"


@functools.cache
def shipped(name: str) -> dict[str, Any]:
    """The file with this name, such as posterior/dropout."""
    return yaml.safe_load((CONF_DIR / f"{name}.yaml").read_bytes())
