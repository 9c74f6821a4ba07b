"""Progress and warnings go to standard error; only results go to standard output."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tqdm import tqdm

_package_log = logging.getLogger("vinn_cli")


def printable(text: str) -> str:
    """Without the control characters through which a name could drive a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)


def _text(record: logging.LogRecord) -> str:
    return printable("warning: " * (record.levelno >= logging.WARNING) + record.getMessage())


class _AboveProgressBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # a closed terminal must not end a run
            tqdm.write(_text(record), file=sys.stderr)


class _Appending(logging.Handler):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path

    def emit(self, record: logging.LogRecord) -> None:
        # On a full disk it is the checkpoint that complains.
        with suppress(OSError), self._path.open("a", encoding="utf-8") as file:
            file.write(_text(record) + "\n")


def set_up_logging() -> None:
    _package_log.handlers = [_AboveProgressBar()]
    _package_log.setLevel(logging.INFO)
    _package_log.propagate = False
    _package_log.disabled = False


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    handler = _Appending(path)
    _package_log.addHandler(handler)
    try:
        yield
    finally:
        _package_log.removeHandler(handler)
