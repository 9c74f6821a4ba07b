"""Imports a run's user-defined classes, after checking that they are trusted."""

import hashlib
import json
import logging
import sys
from pathlib import Path

from vinn_cli.config import targets
from vinn_cli.config.settings import ModelSettings
from vinn_cli.runs.identity import short_digest
from vinn_cli.utils.errors import UserError
from vinn_cli.variational import Posterior, Prior

log = logging.getLogger(__name__)

_IMPORTS = "_imports"  # the suffix of the key for the digest of a class's imports
_fallbacks: set[Path] = set()  # the stored code that is on the import path, if any


def make_importable(settings: ModelSettings) -> None:
    """Extend the import path, so that the custom classes can be found."""
    # A built-in class needs no trust, so a stored run that names only those must not extend the
    # import path.
    if not all(_is_built_in(part.target) for part in settings.customs.values()):
        targets.add_import_paths(settings.config_dir, settings.code_dir)


def import_targets(settings: ModelSettings) -> dict[str, str]:
    """Import the custom classes. Return digests of their source and environment variables."""
    make_importable(settings)
    sources = {group: targets.source_of(part.target) for group, part in settings.customs.items()}
    for group, part in settings.customs.items():
        sources[f"{group}{_IMPORTS}"] = targets.imported_source_of(part.target)
    digests = {group: short_digest(source) for group, source in sources.items() if source}
    customs = settings.customs.values()
    arguments = [targets.arguments_of(part) for part in customs]
    if arguments != [part.options() for part in customs]:
        digests["environment"] = _slow_digest(arguments)
    return digests


def code_of(settings: ModelSettings) -> dict[str, bytes]:
    """Return the source that the custom classes need, by its paths on the import path."""
    each = [targets.files_of(part.target) for part in settings.customs.values()]
    return {name: targets.content_of(file) for files in each for name, file in files.items()}


def _slow_digest(secrets: object) -> str:
    """Return a digest that is slow to compute, which makes a password hard to guess from it."""
    content = json.dumps(secrets, sort_keys=True).encode()
    return hashlib.pbkdf2_hmac("sha256", content, b"vinn", iterations=200_000, dklen=5).hex()


def check_stored(settings: ModelSettings, trusted: bool, stored_code: Path) -> None:
    """Refuse a stored run's custom code unless it is trusted, and warn if it has changed.

    People send run folders to each other, and importing a module executes its code. The copy in
    `stored_code` serves where the modules are found nowhere else.
    """
    foreign = [part.target for part in settings.customs.values() if not _is_built_in(part.target)]
    if foreign and not trusted:
        raise UserError(
            f"this run would import {', '.join(foreign)}. If you trust that code, add --trust-code "
            "(in Python, trust_code=True)"
        )
    if not foreign:
        return
    targets.add_import_paths(settings.config_dir)
    _fall_back_on(stored_code)
    for group, digest in import_targets(settings).items():
        if group == "environment":
            if digest != settings.sources.get(group, digest):
                log.warning("the environment gives its classes other values than in training")
        elif group.endswith(_IMPORTS):
            if digest != settings.sources.get(group, digest):
                target = settings.customs[group.removesuffix(_IMPORTS)].target
                log.warning("a module that %s imports has been edited since this run", target)
        elif digest != settings.sources.get(group):
            log.warning("%s has been edited since this run", settings.customs[group].target)


def _fall_back_on(stored_code: Path) -> None:
    """Put one run's code last on the import path, and forget the modules of the run before it."""
    for earlier in _fallbacks - {stored_code}:
        sys.path[:] = [folder for folder in sys.path if folder != str(earlier)]
        for name, file in targets.imported_files().items():
            if Path(file).is_relative_to(earlier):
                del sys.modules[name]
    _fallbacks.clear()
    if stored_code.is_dir():
        _fallbacks.add(stored_code)
        sys.path += [] if str(stored_code) in sys.path else [str(stored_code)]


def _is_built_in(target: str) -> bool:
    module, _, name = target.rpartition(".")
    if not module.startswith("vinn_cli.variational") or module not in sys.modules:
        return False
    found = getattr(sys.modules[module], name, None)
    return isinstance(found, type) and issubclass(found, Prior | Posterior)
