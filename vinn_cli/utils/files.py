"""Atomic file writes, folder locks, and other helpers for files."""

import hashlib
import logging
import os
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from vinn_cli.utils.turns import stepping_aside

log = logging.getLogger(__name__)

_LOCK = ".lock"
_PATIENCE_SECONDS = 10
_RETRY_SECONDS = (0.01, 0.1, 1)


def cache_root() -> Path:
    return Path(os.environ.get("VINN_CACHE_DIR") or user_cache_path("vinn")).expanduser()


def absolute(text: str) -> Path:
    try:
        return Path(text).expanduser().resolve()
    except RuntimeError:  # ~name, where no user has that name
        return Path(text).resolve()


def is_folder(text: str) -> bool:
    """Return whether the text names a folder. Unlike `Path`, this raises on no text."""
    return os.path.isdir(os.path.expanduser(text))  # noqa: PTH111, PTH112


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yield each folder once, with its files, following links.

    Hidden files and `__MACOSX` folders are left out.
    """
    seen = set()
    for folder, subfolders, files in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(n for n in subfolders if not n.startswith((".", "__MACOSX")))
        yield Path(folder), sorted(name for name in files if not name.startswith("."))


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a draft that replaces `path` atomically when the block ends.

    The caller must hold the folder's lock. The draft's name is fixed, so that killed writers do not
    pile up drafts.
    """
    try:
        with _drafting(_draft(path)) as file:
            yield file
        _take_place(_draft(path), path)
    finally:
        _draft(path).unlink(missing_ok=True)


def replace_files(contents: Mapping[Path, bytes | str]) -> None:
    """Write every draft before replacing any file, so that a full disk changes none."""
    try:
        for path, content in contents.items():
            _write(_draft(path), content)
        for path in contents:
            _take_place(_draft(path), path)
    finally:
        for path in contents:
            _draft(path).unlink(missing_ok=True)


def replace_file(path: Path, content: bytes | str) -> None:
    replace_files({path: content})


def write_output(path: Path, content: bytes | str) -> None:
    """Write a file atomically without a lock, through a draft with a unique name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _draft(path.with_name(uuid.uuid4().hex))
    try:
        _write(draft, content)
        _take_place(draft, path)
    except OSError as error:
        error.filename = str(path)  # the draft is no concern of the user's
        raise
    finally:
        draft.unlink(missing_ok=True)


def is_lock(path: Path) -> bool:
    return path.name == _LOCK


def is_leftover(path: Path) -> bool:
    """Return whether the path is a lock, or a draft that a killed writer left."""
    return is_lock(path) or path.match(".*.draft")


def _write(draft: Path, content: bytes | str) -> None:
    with _drafting(draft) as file:
        file.write(
            content.encode(errors="backslashreplace") if isinstance(content, str) else content
        )


def _take_place(draft: Path, path: Path) -> None:
    """Rename the draft, retrying because Windows refuses while a virus scanner has a file open."""
    for seconds in _RETRY_SECONDS:
        with suppress(PermissionError):
            draft.replace(path)
            return
        time.sleep(seconds)
    draft.replace(path)


def _draft(path: Path) -> Path:
    return path.with_name(f".{path.name}.draft")


@contextmanager
def _drafting(draft: Path) -> Iterator[BinaryIO]:
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        error.filename = error.filename or str(draft)
        raise


@contextmanager
def locked(folder: Path, quietly: bool = False) -> Iterator[None]:
    """Hold the folder's lock, waiting for it if necessary.

    Where the file system has `flock`, the system releases the lock when its holder dies.
    """
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK)
    try:
        lock.acquire(timeout=_PATIENCE_SECONDS if quietly else 0)
    except Timeout:
        message = "Waiting for another process that is working in %s; if there is none, remove %s"
        log.info(message, folder, lock.lock_file)
        with stepping_aside():  # the holder may be another job of this process
            lock.acquire()
    try:
        yield
    finally:
        lock.release()
