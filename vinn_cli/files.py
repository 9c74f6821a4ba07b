"""Files that are never seen half written, and folders that one process works in at a time."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

log = logging.getLogger(__name__)


def cache_root() -> Path:
    return Path(os.environ.get("VINN_CACHE_DIR") or user_cache_path("vinn")).expanduser()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Hold the folder's lock: the draft's name is fixed, so a killed writer leaves no litter."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def replace_file(path: Path, content: bytes | str) -> None:
    with replacing(path) as file:
        file.write(
            content.encode(errors="backslashreplace") if isinstance(content, str) else content
        )


@contextmanager
def locked(folder: Path, quietly: bool = False) -> Iterator[None]:
    """The system releases the lock when its holder dies."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if not quietly:
            log.info("Waiting for another process that is working in %s", folder)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
