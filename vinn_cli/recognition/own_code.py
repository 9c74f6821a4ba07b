"""Classes that a `_target_` names."""

import inspect
import logging
import pkgutil
import sys
from pathlib import Path
from typing import Any

from vinn_cli.config import Custom, Settings
from vinn_cli.errors import UserError, blaming
from vinn_cli.runs.identity import short_digest
from vinn_cli.variational import Posterior, Prior

log = logging.getLogger(__name__)

# Their versions are recorded instead: an upgrade must not orphan a run.
_LIBRARIES = {"torch", "vinn_cli", *sys.stdlib_module_names}


def find(section: Custom, config_dir: Path | None) -> Any:
    """Beside Python's own path, it looks in the config folder, above it, and in the current one."""
    folders = [config_dir, config_dir.parent, Path.cwd()] if config_dir else [Path.cwd()]
    for folder in map(str, folders):
        # A class of ours needs no trust, so its stored run must not add to the path.
        if folder not in sys.path and not _is_ours(section.target):
            sys.path.append(folder)
    try:
        with blaming("importing it"):
            found = pkgutil.resolve_name(section.target)
    except UserError as error:
        raise UserError(
            f"cannot find _target_ {section.target}: {error}. Expected MODULE.CLASS, with the "
            "module installed, or in the current folder, or in or beside --config-dir"
        ) from None
    if not callable(found):
        raise UserError(f"_target_ {section.target} is a {type(found).__name__}; expected a class")
    return found


def source_digests(settings: Settings) -> dict[str, str]:
    """Of the module that each target names, and of those that define it and its base classes."""
    digests = {}
    for group, section in settings.customs.items():
        found = find(section, settings.config_dir)
        names = {getattr(base, "__module__", "") for base in getattr(found, "__mro__", [found])}
        names.add(section.target.replace(":", ".").rpartition(".")[0])
        modules = sorted(
            n for n in names & sys.modules.keys() if n.partition(".")[0] not in _LIBRARIES
        )
        files = [inspect.getfile(sys.modules[name]) for name in modules]
        if files:
            digests[group] = short_digest([_lines(Path(file)) for file in files])
    return digests


def _lines(path: Path) -> str:
    return b"\n".join(path.read_bytes().splitlines()).hex()


def check_stored(settings: Settings, trusted: bool) -> None:
    """A run folder is data that people send each other, and importing a module runs it."""
    foreign = [part.target for part in settings.customs.values() if not _is_ours(part.target)]
    if foreign and not trusted:
        raise UserError(
            f"this run would import {', '.join(foreign)}. If you trust that code, add --trust-code "
            "(in Python, trust_code=True)"
        )
    for group, digest in source_digests(settings).items() if foreign else ():
        if digest != settings.sources.get(group):
            log.warning("%s has been edited since this run", settings.customs[group].target)


def _is_ours(target: str) -> bool:
    module, _, name = target.rpartition(".")
    if not module.startswith("vinn_cli.variational") or module not in sys.modules:
        return False
    found = getattr(sys.modules[module], name, None)
    return isinstance(found, type) and issubclass(found, Prior | Posterior)
