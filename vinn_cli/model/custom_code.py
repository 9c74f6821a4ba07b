"""A run's classes from outside `vinn`: finding them, and trusting them."""

import hashlib
import json
import logging
import sys

from vinn_cli.config import targets
from vinn_cli.config.settings import ModelSettings
from vinn_cli.runs.identity import short_digest
from vinn_cli.utils.errors import UserError
from vinn_cli.variational import Posterior, Prior

log = logging.getLogger(__name__)

_IMPORTS = "_imports"  # ends the name of the digest of what a class imports


def import_targets(settings: ModelSettings) -> dict[str, str]:
    """Returns a digest of each one's source, and of what they take from the environment."""
    # A class of ours needs no trust, so its stored run must not add to the path.
    if not all(_is_ours(part.target) for part in settings.customs.values()):
        targets.look_in(settings.config_dir)
    sources = {group: targets.source_of(part.target) for group, part in settings.customs.items()}
    for group, part in settings.customs.items():
        sources[f"{group}{_IMPORTS}"] = targets.imported_source_of(part.target)
    digests = {group: short_digest(source) for group, source in sources.items() if source}
    customs = settings.customs.values()
    arguments = [targets.arguments_of(part) for part in customs]
    if arguments != [part.options() for part in customs]:
        digests["environment"] = _slow_digest(arguments)
    return digests


def _slow_digest(secrets: object) -> str:
    """So that a password cannot be guessed from it."""
    content = json.dumps(secrets, sort_keys=True).encode()
    return hashlib.pbkdf2_hmac("sha256", content, b"vinn", iterations=200_000, dklen=5).hex()


def check_stored(settings: ModelSettings, trusted: bool) -> None:
    """A run folder is data that people send each other, and importing a module runs it."""
    foreign = [part.target for part in settings.customs.values() if not _is_ours(part.target)]
    if foreign and not trusted:
        raise UserError(
            f"this run would import {', '.join(foreign)}. If you trust that code, add --trust-code "
            "(in Python, trust_code=True)"
        )
    for group, digest in import_targets(settings).items() if foreign else ():
        if group == "environment":
            if digest != settings.sources.get(group, digest):
                log.warning("the environment gives its classes other values than in training")
        elif group.endswith(_IMPORTS):
            if digest != settings.sources.get(group, digest):
                target = settings.customs[group.removesuffix(_IMPORTS)].target
                log.warning("a module that %s imports has been edited since this run", target)
        elif digest != settings.sources.get(group):
            log.warning("%s has been edited since this run", settings.customs[group].target)


def _is_ours(target: str) -> bool:
    module, _, name = target.rpartition(".")
    if not module.startswith("vinn_cli.variational") or module not in sys.modules:
        return False
    found = getattr(sys.modules[module], name, None)
    return isinstance(found, type) and issubclass(found, Prior | Posterior)
