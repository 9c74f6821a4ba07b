"""Progress and warnings go to standard error; only results go to standard output.

The lines are not `rich.logging`'s, which wraps them: scripts read them, and `train.log` keeps them.
"""

import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

_package_log = logging.getLogger("vinn_cli")
details = logging.getLogger("vinn_cli.details")  # a sweep leaves these to each run's own log


def printable(text: str) -> str:
    """Replace control characters, through which a file's name could drive a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", "?", text)


class _Lines(logging.Handler):
    def __init__(self, write: Callable[[str], object], with_details: bool = True) -> None:
        super().__init__()
        self.write, self._with_details = write, with_details

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        text = prefix + record.getMessage()
        if self._with_details or record.name != details.name:
            with suppress(OSError):  # neither a closed terminal nor a full log may end a run
                self.write(printable(text))


_terminal = _Lines(lambda line: tqdm.write(line, file=sys.stderr))


def set_up_logging() -> None:
    _package_log.handlers = [_terminal]
    _package_log.setLevel(logging.INFO)
    _package_log.propagate = False
    _package_log.disabled = False


def shows_progress() -> bool:
    return _terminal in _package_log.handlers and sys.stderr.isatty()


def progress(items: Iterable[Item], label: str, total: int | None = None) -> Iterable[Item]:
    return tqdm(items, label, total, leave=False, delay=0.5) if shows_progress() else items


@contextmanager
def _handlers(handlers: list[logging.Handler]) -> Iterator[None]:
    before, _package_log.handlers = _package_log.handlers, handlers
    try:
        yield
    finally:
        _package_log.handlers = before


def handlers_restored() -> AbstractContextManager[None]:
    """Restore the current log handlers when the block ends."""
    return _handlers(_package_log.handlers)


def logging_to(path: Path) -> AbstractContextManager[None]:
    def append(line: str) -> None:
        with path.open("a", encoding="utf-8") as file:
            file.write(line + "\n")

    return _handlers([*_package_log.handlers, _Lines(append)])


def silenced() -> AbstractContextManager[None]:
    """Drop all messages, for work that only looks something up and need not warn."""
    return _handlers([logging.NullHandler()])


def diverting_to(write: Callable[[str], object]) -> AbstractContextManager[None]:
    """Send all messages except the details to `write`, instead of to the terminal."""
    return _handlers([_Lines(write, with_details=False)])
