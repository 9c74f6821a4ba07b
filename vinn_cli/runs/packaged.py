"""Finds the packaged models by name."""

from pathlib import Path

from vinn_cli.assets import ASSETS_DIR
from vinn_cli.runs.folder import RESULT
from vinn_cli.utils.errors import UserError

_FOLDER = ASSETS_DIR / "models"
MODELS = {"english": _FOLDER / "english", "english-small": _FOLDER / "english-small.vinn"}


def packaged_model(name: str) -> Path | None:
    """Return the path of the packaged model of this name. An existing path takes precedence."""
    if name not in MODELS:
        return None
    path = Path(name)
    if path.is_dir() and not (path / RESULT).exists():
        raise UserError(
            f"{name} is taken as the folder of that name, which is not a run. For the model "
            f"{name}, rename that folder, or work from another"
        )
    return None if path.exists() else MODELS[name]
