"""Files that are never seen half written, and folders that one process works in at a time."""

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
    """Of any text that was typed, where `Path` would raise on some."""
    return os.path.isdir(os.path.expanduser(text))  # noqa: PTH111, PTH112


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder once, through links, with its files; hidden files and macOS litter left out."""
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
    """Hold the folder's lock: the draft's name is fixed, so a killed writer leaves no litter."""
    try:
        with _drafting(_draft(path)) as file:
            yield file
        _take_place(_draft(path), path)
    finally:
        _draft(path).unlink(missing_ok=True)


def replace_files(contents: Mapping[Path, bytes | str]) -> None:
    """All are written before any takes its place, so a full disk changes none."""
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
    """For a file outside any lock: each writer has a draft of its own."""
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


def is_litter(path: Path) -> bool:
    """Whether it is a lock, or a killed writer's draft."""
    return is_lock(path) or path.match(".*.draft")


def _write(draft: Path, content: bytes | str) -> None:
    with _drafting(draft) as file:
        file.write(
            content.encode(errors="backslashreplace") if isinstance(content, str) else content
        )


def _take_place(draft: Path, path: Path) -> None:
    """Windows refuses while another program, such as a virus scanner, has the file open."""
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
    """The system releases the lock when its holder dies, where the file system has `flock`."""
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
