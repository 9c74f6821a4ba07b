"""A memory budget that the jobs of one process share."""

import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from vinn_cli.utils.turns import stepping_aside

_SECONDS_BETWEEN_LOOKS = 0.2


class Budget:
    """A total from which jobs reserve memory. Sizes are estimates, in bytes."""

    def __init__(self, total: float) -> None:
        self.total = self.left = total
        self._jobs = 0

    @contextmanager
    def reserved(self, size: float) -> Iterator[None]:
        """Wait until other jobs leave this much room. A job that is alone never waits."""
        while self._jobs and size > self.left:
            with stepping_aside():
                time.sleep(_SECONDS_BETWEEN_LOOKS)
        self._jobs += 1
        self._charge(size)
        try:
            yield
        finally:
            self._jobs -= 1
            self._charge(-size)

    def charge_while_alive(self, owner: object, size: float) -> None:
        self._charge(size)
        weakref.finalize(owner, self._charge, -size)

    def _charge(self, size: float) -> None:
        self.left -= size
