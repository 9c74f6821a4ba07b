"""The class that a `_target_` names, and its source."""

import inspect
import pkgutil
import sys
from pathlib import Path
from typing import Any

from vinn_cli.config import Custom
from vinn_cli.environment import filled_from_environment
from vinn_cli.errors import UserError, blaming

# Their versions are recorded instead: an upgrade must not orphan a run.
_LIBRARIES = {"torch", "vinn_cli", *sys.stdlib_module_names}


def look_in(config_dir: Path | None) -> None:
    """Beside Python's own path: the config folder, the one above it, and the current one."""
    folders = [config_dir, config_dir.parent, Path.cwd()] if config_dir else [Path.cwd()]
    sys.path += [folder for folder in dict.fromkeys(map(str, folders)) if folder not in sys.path]


def find(target: str) -> Any:
    try:
        with blaming("importing it"):
            found = pkgutil.resolve_name(target)
    except UserError as error:
        raise UserError(
            f"cannot find _target_ {target}: {error}. Expected MODULE.CLASS, with the "
            "module installed, or in the current folder, or in or beside --config-dir"
        ) from None
    if not callable(found):
        raise UserError(f"_target_ {target} is a {type(found).__name__}; expected a class")
    return found


def arguments_of(section: Custom) -> dict[str, Any]:
    return filled_from_environment(section.options())


def built(section: Custom, **ours: Any) -> Any:
    build, keys = find(section.target), arguments_of(section)
    with blaming(f"{section.target}({', '.join([*ours, *keys])})"):
        return build(**ours, **keys)


def source_of(target: str) -> list[str]:
    """Of the module that it names, and of those that define it and its base classes."""
    found = find(target)
    names = {getattr(base, "__module__", "") for base in getattr(found, "__mro__", [found])}
    names.add(target.replace(":", ".").rpartition(".")[0])
    modules = sorted(n for n in names & sys.modules.keys() if n.partition(".")[0] not in _LIBRARIES)
    files = [Path(inspect.getfile(sys.modules[name])) for name in modules]
    return [b"\n".join(file.read_bytes().splitlines()).hex() for file in files]
