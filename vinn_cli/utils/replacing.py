"""The one rule for replacing a file, which every command follows.

A command replaces only our own earlier output for the same input, which nobody has changed in any
way. Some files say so themselves, by a seal or a checksum. For the others, such as tables and
figures, the cache keeps a digest of what was written. Without that digest a file is kept.
"""

import enum
import hashlib
import os
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from vinn_cli.utils.errors import UserError
from vinn_cli.utils.files import cache_root, file_digest, write_output


class Found(enum.Enum):
    """What lies where an output is to go. Each value ends the sentence "The file ..."."""

    SAME_INPUT = "is our earlier output for the same input"
    OTHER_INPUT = "was written for another input"
    CHANGED = "has been changed, or is not known to be ours"
    OTHER_KIND = "exists, and is another kind of file"


FORCED = (Found.OTHER_INPUT, Found.CHANGED)  # what `--force` may replace, by default


def reason_to_keep(
    path: Path, examine: Callable[[Path], Found], forced: Collection[Found] = ()
) -> Found | None:
    """Return None if the path may be written to. `examine` is given a file that has content."""
    if not os.path.lexists(path) or (path.is_file() and not path.stat().st_size):
        return None
    found = Found.OTHER_KIND
    with suppress(UserError, OSError):  # it is damaged, so nobody can tell what it was
        if path.is_file():
            found = examine(path)
    return None if found is Found.SAME_INPUT or found in forced else found


def check_replaceable(path: Path, examine: Callable[[Path], Found], force: bool) -> None:
    if reason := reason_to_keep(path, examine, FORCED if force else ()):
        hint = ", or add --force to replace it" if reason in FORCED else ""
        raise UserError(f"{path} {reason.value}: choose another name{hint}")


def write_on_record(path: Path, content: bytes, source: str) -> None:
    """Write a file that cannot hold a seal. `source` is a digest of the input that gave it."""
    write_output(path, content)
    with suppress(OSError):  # it only saves a later --force
        write_output(_record_of(hashlib.sha256(content).hexdigest()), source)


def on_record(path: Path, source: str) -> Found:
    """Examine a file that `write_on_record` may have written."""
    if not (record := _record_of(file_digest(path))).is_file():
        return Found.CHANGED
    return Found.SAME_INPUT if record.read_text() == source else Found.OTHER_INPUT


def _record_of(content_digest: str) -> Path:
    return cache_root() / "outputs" / content_digest[:32]
