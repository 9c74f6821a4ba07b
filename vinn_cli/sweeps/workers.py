"""The tasks of a sweep's worker processes, and ending a worker with its parent."""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from vinn_cli.sweeps.jobs import Job, Outcome
from vinn_cli.utils.garbage_collection import collect_rarely

RESUME_HINT = "Finished epochs are safe: the same command finishes what is left"


class Task(NamedTuple):
    job: Job
    status_file: Path
    place: int  # in the order of starting


def run_task(task: Task) -> tuple[int, Outcome]:
    collect_rarely()
    return task.place, task.job.run(task.status_file, task.place)


def die_with(parent: int) -> None:
    """Start a thread that ends this process as soon as the process `parent` has ended."""
    process = psutil.Process(parent)  # on Windows, getppid() outlives the parent

    def wait() -> None:
        with suppress(psutil.NoSuchProcess):
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
