"""Running one job of a sweep, and reporting its status."""

import json
import re
import time
import traceback
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from vinn_cli.config.base import as_number
from vinn_cli.config.posterior import PostHocConfig
from vinn_cli.config.settings import Settings
from vinn_cli.reporting.paper import ROWS
from vinn_cli.runs.records import Epoch, Result
from vinn_cli.training.sizing import provisionally_sized
from vinn_cli.utils.console import diverting_to, set_up_logging
from vinn_cli.utils.errors import Infeasible, UserError, explain
from vinn_cli.utils.files import replace_file

_OPEN_ENDED_EPOCHS = 400  # a guess, for ordering the jobs and estimating the time left
# These are torch's messages on Linux and macOS, on Windows, and on a GPU.
_OUT_OF_MEMORY = re.compile("allocate memory|not enough memory|out of memory|ALLOC_FAILED")


class Outcome(NamedTuple):
    result: Result | None  # if it finished
    text: str  # its folder, or else what went wrong
    blames_settings: bool = False  # it diverged, or is infeasible


@dataclass
class Status:
    """A job's progress, kept in a file that the sweep reads on this machine or another."""

    first_epoch: int = 0
    epoch: int = 0
    valid_error: float | None = None
    epoch_seconds: float | None = None
    messages: list[str] = field(default_factory=list)
    max_epochs: int | None = None  # once the corpus has settled an `auto`


@dataclass(frozen=True)
class Job:
    label: str
    settings: Settings
    typed: tuple[str, ...]
    submission: str
    force: bool = False
    is_alone: bool = False  # no other job of its command runs beside it

    @cached_property
    def _provisional(self) -> Settings:
        """The provisionally sized settings, cached as each estimate of the time left reads them."""
        return provisionally_sized(self.settings)

    def expected_epochs(self, known_limit: int | None = None) -> int:
        trainer, paper = self._provisional.trainer, ROWS.get(self.settings.row or "")
        limit = known_limit or (trainer.max_epochs and as_number(trainer.max_epochs))
        if trainer.schedule_epochs and limit:
            return limit
        epochs = (paper.epochs if paper else _OPEN_ENDED_EPOCHS) + trainer.patience
        return min(epochs, limit or epochs)

    def epoch_work(self) -> float:
        return self.settings.trainer.samples * self._provisional.model.work()

    def expected_work(self) -> float:
        return self.expected_epochs() * self.epoch_work()

    def place_in_queue(self) -> tuple[bool, float]:
        """Return a key that sorts the longest jobs first, so that none is left alone at the end.

        A post-hoc job comes last, as it would only wait for the job of its point estimate.
        """
        return isinstance(self.settings.posterior, PostHocConfig), -self.expected_work()

    def run(self, status_file: Path | None = None, number: int = 0) -> Outcome:
        """Run the job. A failure is returned, not raised, so that the rest of a sweep goes on."""
        set_up_logging()
        reporter = _Reporter(status_file)
        with diverting_to(reporter.say) if status_file else nullcontext():
            return self._run(number, reporter)

    def _run(self, number: int, reporter: "_Reporter") -> Outcome:
        try:
            import torch

            from vinn_cli.experiments.experiment import run_experiment

            settings = self.settings
            if settings.trainer.device == "cuda" and (gpus := torch.cuda.device_count()) > 1:
                settings = settings.with_trainer(device=f"cuda:{number % gpus}")
            folder, result = run_experiment(
                settings,
                self.typed,
                self.submission,
                self.force,
                reporter.show,
                reporter.sized,
                self.is_alone,
            )
        except (UserError, OSError) as error:
            return Outcome(None, explain(error), isinstance(error, Infeasible))
        except Exception as error:
            if isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error)):
                return Outcome(
                    None, "out of memory: lower trainer.batch_size, or the network's size", True
                )
            traceback.print_exc()
            return Outcome(None, f"{type(error).__name__}: {error}")
        if result.status != "finished":
            return Outcome(None, f"{result.reason} ({folder.path})", blames_settings=True)
        return Outcome(result, str(folder.path))


class _Reporter:
    def __init__(self, file: Path | None) -> None:
        self._file, self._status, self._first_epoch_end = file, Status(), 0.0
        self._write()

    def say(self, message: str) -> None:
        self._status.messages.append(message)
        self._write()

    def sized(self, settings: Settings) -> None:
        limit = settings.trainer.max_epochs
        self._status.max_epochs = limit and as_number(limit)
        self._write()

    def show(self, line: Epoch) -> None:
        status, now = self._status, time.perf_counter()
        if not status.first_epoch:
            status.first_epoch, self._first_epoch_end = line.epoch, now
        since = line.epoch - status.first_epoch
        status.epoch_seconds = (
            (now - self._first_epoch_end) / since if since else line.train_seconds
        )
        status.epoch, status.valid_error = line.epoch, line.valid_error
        self._write()

    def _write(self) -> None:
        if self._file is None:
            return
        with suppress(OSError):  # a failure to show progress must not end a run
            replace_file(self._file, json.dumps(asdict(self._status)))
