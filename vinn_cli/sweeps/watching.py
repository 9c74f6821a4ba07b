"""Showing a sweep's progress: a live view on a terminal, or else a line at each start and end."""

import json
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from vinn_cli.config.data import DataConfig
from vinn_cli.sweeps.jobs import Job, Outcome, Status
from vinn_cli.utils.console import printable

_POLL_SECONDS = 0.5


def _name(job: Job) -> str:
    return job.label or "the job"  # a sweep of one has nothing to tell it apart by


class Watch:
    """The progress display. It shows no test figure, so that nobody can tune by the test set."""

    def __init__(self, total: int) -> None:
        """`total` counts all the jobs, which may come in several rounds."""
        self._total, self._done, self._failed = total, 0, 0
        self._console, self._live = Console(stderr=True, highlight=False), sys.stderr.isatty()
        self._said: set[str] = set()
        self._lock = threading.RLock()
        self._at_once = 1
        self._seconds_for_work: float | None = None
        self._auto_epochs: dict[DataConfig, int] = {}

    @contextmanager
    def following(self, jobs: Sequence[Job], folder: Path) -> Iterator[None]:
        self._folder, self._unfinished = folder, dict(enumerate(jobs))
        self._running: dict[int, Status] = {}
        stop = threading.Event()
        with ExitStack() as stack:
            live = Live(
                console=self._console, transient=True, auto_refresh=False, redirect_stdout=False
            )
            if self._live:
                stack.enter_context(live)

            def keep_looking() -> None:
                while not stop.wait(_POLL_SECONDS):
                    with self._lock:
                        self._look()
                        if self._live:
                            live.update(self._view(), refresh=True)

            looker = threading.Thread(target=keep_looking, daemon=True)
            looker.start()
            stack.callback(looker.join)
            stack.callback(stop.set)
            yield

    def ended(self, number: int, outcome: Outcome) -> None:
        with self._lock:
            self._read(number)
            self._running.pop(number, None)
            job, result = self._unfinished.pop(number), outcome.result
            self._done, self._failed = self._done + 1, self._failed + (result is None)
            if result is None:
                self._say(f"[{self._done}/{self._total}] failed {_name(job)}: {outcome.text}")
            elif not self._live:
                error = (
                    "" if result.valid_error is None else f", valid error {result.valid_error:.2f}%"
                )
                self._say(
                    f"[{self._done}/{self._total}] ended {_name(job)}: best epoch {result.epochs}"
                    f"{error}{self._time_to_go()}"
                )

    def _look(self) -> None:
        with suppress(OSError):
            for number in sorted(int(file.stem) for file in self._folder.glob("*.json")):
                self._read(number)
        self._at_once = max(self._at_once, len(self._running))

    def _read(self, number: int) -> None:
        if number not in self._unfinished:
            return
        try:
            status = Status(**json.loads((self._folder / f"{number}.json").read_bytes()))
        except (OSError, ValueError):
            return
        job = self._unfinished[number]
        if number not in self._running and not self._live:
            self._say(f"started {_name(job)}")
        self._running[number] = status
        if status.epoch_seconds:
            self._seconds_for_work = status.epoch_seconds / job.epoch_work()
        if status.max_epochs and job.settings.trainer.max_epochs == "auto":
            self._auto_epochs[job.settings.data] = status.max_epochs
        for message in status.messages:
            if message not in self._said:
                self._said.add(message)
                self._say(message)

    def _say(self, line: str) -> None:
        with suppress(OSError):  # a closed terminal must not end a sweep
            self._console.print(Text(printable(line)), soft_wrap=True)

    def _limit(self, job: Job) -> int | None:
        """Return the job's epoch limit, if it is known.

        `auto` depends only on the corpus, so one job settles it for those that still wait.
        """
        limit = job.settings.trainer.max_epochs
        return self._auto_epochs.get(job.settings.data) if limit == "auto" else limit

    def _time_to_go(self) -> str:
        if self._seconds_for_work is None or not self._unfinished:
            return ""
        seconds = []
        for number, job in self._unfinished.items():
            status = self._running.get(number, Status())
            epochs = job.expected_epochs(self._limit(job))
            each = status.epoch_seconds or self._seconds_for_work * job.epoch_work()
            seconds.append(each * max(1, epochs - status.epoch))
        later_rounds = self._total - self._done - len(seconds)
        whole_job = self._seconds_for_work * job.epoch_work() * epochs
        left = max(*seconds, (sum(seconds) + later_rounds * whole_job) / self._at_once)
        return f", about {timedelta(seconds=round(left))} to go"

    def _view(self) -> Group:
        width, room = self._console.width, max(1, self._console.height - 5)
        jobs = Table(
            Column("Job", ratio=1, no_wrap=True, overflow="ellipsis"),
            Column("Epoch", justify="right", no_wrap=True),
            Column("Valid, %", justify="right", no_wrap=True),
            box=None,
            pad_edge=False,
            width=min(width, 100),
        )
        for number, status in list(self._running.items())[:room]:
            job = self._unfinished[number]
            limit = self._limit(job)
            jobs.add_row(
                Text(printable(_name(job))),
                f"{status.epoch}/{limit}" if limit else str(status.epoch),
                "" if status.valid_error is None else f"{status.valid_error:.1f}",
            )
        failed = f", {self._failed} failed" if self._failed else ""
        summary = Text(f"{self._done} of {self._total} jobs done{failed}{self._time_to_go()}")
        bar = Table.grid()  # alone, a bar ends no line
        bar.add_row(ProgressBar(self._total, self._done, width=min(width, 100)))
        return Group(jobs, bar, summary)
