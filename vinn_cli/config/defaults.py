"""Direct access to the files of conf/, without composition by Hydra."""

import functools
from pathlib import Path
from typing import Any

import yaml

_PACKAGED = Path(__file__).parents[1] / "conf"
CONF_DIR = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "conf"


@functools.cache
def shipped(name: str) -> dict[str, Any]:
    """Return the contents of the file with this name, such as `posterior/dropout`."""
    return yaml.safe_load((CONF_DIR / f"{name}.yaml").read_bytes())
