"""Cooperative scheduling of the jobs in one process: each has a thread, and one runs at a time.

A job keeps its turn until it steps aside, so its code needs no locks. It does so between updates,
and while it waits for the GPU or a file. Outside `in_turns`, stepping aside does nothing.
"""

import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# A keeper saves some process-wide state on entry, and restores it on exit.
Keeper = Callable[[], AbstractContextManager[object]]


class _Turns:
    """A first-in, first-out lock."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._line: deque[threading.Lock] = deque()

    def take(self) -> None:
        called = threading.Lock()
        with self._guard:
            if self._line:
                called.acquire()
            self._line.append(called)
        called.acquire()

    def leave(self) -> None:
        with self._guard:
            self._line.popleft()
            if self._line:
                self._line[0].release()


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.turns: _Turns | None = None
        self.keepers: list[Keeper] = []


_this_thread = _ThreadState()


def in_turns(
    function: Callable[[Item], Outcome], items: Iterable[Item], at_once: int
) -> Iterator[Outcome]:
    """Yield the outcomes as they come. An item starts as soon as an earlier one has ended."""
    turns, waiting = _Turns(), deque(items)
    count = len(waiting)
    ended: queue.SimpleQueue[Outcome | BaseException] = queue.SimpleQueue()

    def work() -> None:
        _this_thread.turns = turns
        turns.take()
        try:
            while waiting:
                ended.put(function(waiting.popleft()))
        except BaseException as error:
            ended.put(error)
        finally:
            turns.leave()

    threads = [threading.Thread(target=work, daemon=True) for _ in range(min(at_once, count))]
    for thread in threads:
        thread.start()
    for _ in range(count):
        if isinstance(outcome := ended.get(), BaseException):
            raise outcome
        yield outcome
    for thread in threads:
        thread.join()


@contextmanager
def stepping_aside() -> Iterator[None]:
    """Let other jobs run during the block, which must touch nothing that they share."""
    if (turns := _this_thread.turns) is None:
        yield
        return
    with ExitStack() as kept:
        for keeper in _this_thread.keepers:
            kept.enter_context(keeper())
        turns.leave()
        try:
            yield
        finally:
            turns.take()


def give_way() -> None:
    """Let every job that is ready have a turn."""
    if _this_thread.turns:
        with stepping_aside():
            pass


@contextmanager
def keeping(keeper: Keeper) -> Iterator[None]:
    """Within the block, preserve the keeper's state for this job while other jobs take turns."""
    _this_thread.keepers.append(keeper)
    try:
        yield
    finally:
        _this_thread.keepers.pop()
