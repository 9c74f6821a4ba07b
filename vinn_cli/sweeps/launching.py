"""Running jobs: in this process, on this machine's cores or GPUs, or on a cluster.

Hydra composes a launcher's settings. Its plugins are not used to launch, because they report
nothing until the last job ends, and cannot cancel any.
"""

import logging
import os
import signal
import tempfile
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from vinn_cli.compose.groups import composed
from vinn_cli.sweeps.gpus import gpus_for, on_gpus
from vinn_cli.sweeps.jobs import Job, Outcome
from vinn_cli.sweeps.watching import Watch
from vinn_cli.sweeps.workers import RESUME_HINT, Task, die_with, run_task
from vinn_cli.utils.errors import UserError, first_line

log = logging.getLogger(__name__)

_DEFAULTS = {
    "basic": [],
    "joblib": ["n_jobs=0", "batch_size=1", "pre_dispatch=all"],
    # By default, submitit gives a job an hour and never requeues it.
    "submitit_local": ["timeout_min=525600"],
    "submitit_slurm": ["timeout_min=240", "max_num_timeout=1000"],
}

Ended = Iterator[tuple[int, Outcome]]


def is_for_hydra(word: str) -> bool:
    return word.lstrip("+~").startswith("hydra")


class Launcher:
    def __init__(self, hydra_words: Sequence[str]) -> None:
        self._name, self._words = _launcher_name(hydra_words), hydra_words

    def launch(self, jobs: Sequence[Job], watch: Watch) -> list[Outcome]:
        """Run the jobs, and return their outcomes in the order of `jobs`."""
        order, outcomes = list(range(len(jobs))), {}
        gpus = [] if self._name.startswith("submitit") else gpus_for(jobs)
        if gpus or not self.runs_here:
            order.sort(key=lambda number: jobs[number].place_in_queue())
        with self._sweep_folder(jobs[0].settings.runs_dir) as folder:
            tasks = [Task(jobs[n], folder / f"{n}.json", place) for place, n in enumerate(order)]
            with watch.following(jobs, folder), closing(self._ended(tasks, gpus, folder)) as ended:
                for place, outcome in ended:
                    outcomes[order[place]] = outcome
                    watch.ended(order[place], outcome)
        return [outcomes[number] for number in range(len(jobs))]

    @property
    def runs_here(self) -> bool:
        return self._name == "basic"

    def _ended(
        self, tasks: list[Task], gpus: list[str], folder: Path
    ) -> Generator[tuple[int, Outcome], None, None]:
        if self.runs_here:
            yield from on_gpus(tasks, gpus, at_once=None) if gpus else map(run_task, tasks)
            return
        threads = max(task.job.settings.trainer.threads for task in tasks)
        options = self._options(threads, folder)
        try:
            if gpus:  # to joblib, a number below zero means all that the machine can take
                yield from on_gpus(tasks, gpus, max(0, int(options["n_jobs"] or 0)) or None)
            elif self._name == "joblib":
                yield from _through_joblib(tasks, threads, options)
            else:
                yield from _through_submitit(tasks, self._name.removeprefix("submitit_"), options)
        except Exception as error:
            reason = f"{type(error).__name__}: {first_line(error)}"
            raise UserError(f"the launcher stopped ({reason}). {RESUME_HINT}") from None

    def _options(self, threads: int, folder: Path) -> dict[str, Any]:
        defaults = list(_DEFAULTS[self._name])
        if self._name != "joblib":
            defaults.append(f"cpus_per_task={threads}")
        words = [*(f"hydra.launcher.{word}" for word in defaults), *self._words]
        try:
            config = composed(words)
            config.hydra.sweep.dir = str(folder).replace("${", r"\${")
            options: Any = OmegaConf.to_container(config.hydra.launcher, resolve=True)
        except (HydraException, OmegaConfBaseException) as error:
            raise UserError(first_line(error)) from None
        del options["_target_"]
        return options

    @contextmanager
    def _sweep_folder(self, runs_dir: Path) -> Iterator[Path]:
        if self._name.startswith("submitit"):  # the nodes must see it, and their logs stay there
            (runs_dir / ".submitit").mkdir(parents=True, exist_ok=True)
            yield Path(
                tempfile.mkdtemp("", time.strftime("%Y%m%d-%H%M%S-"), runs_dir / ".submitit")
            )
        else:
            with tempfile.TemporaryDirectory() as folder:
                yield Path(folder)


def _launcher_name(hydra_words: Sequence[str]) -> str:
    launcher = "basic"
    for word in hydra_words:
        key, _, value = word.lstrip("+").partition("=")
        if key == "hydra/launcher":
            launcher = value
        elif not key.startswith("hydra.launcher."):
            raise UserError(
                f"{key} has no effect here: runs_dir places the runs, and of Hydra's own "
                "settings only hydra/launcher and hydra.launcher.* apply"
            )
    if launcher not in _DEFAULTS:
        raise UserError(f"no launcher {launcher!r}; choose from {', '.join(_DEFAULTS)}")
    if launcher == "basic" and any("hydra.launcher." in word for word in hydra_words):
        raise UserError("hydra.launcher.* needs a launcher, such as hydra/launcher=joblib")
    if launcher.startswith("submitit") and not hasattr(signal, "SIGUSR2"):
        raise UserError(f"hydra/launcher={launcher} does not run on Windows: use joblib")
    if launcher.startswith("submitit") and not find_spec("submitit"):
        raise UserError(
            f'hydra/launcher={launcher} needs an extra: pip install ".[slurm]" in a clone'
        )
    return launcher


def _through_joblib(tasks: list[Task], threads: int, options: dict[str, Any]) -> Ended:
    import joblib

    options = {k: int(v) if isinstance(v, str) and v.isdecimal() else v for k, v in options.items()}
    # joblib's count respects CPU affinity and containers' quotas.
    workers = options["n_jobs"] or min(len(tasks), max(1, joblib.cpu_count() // threads))
    options |= {"backend": "loky", "n_jobs": workers, "return_as": "generator_unordered"}
    with joblib.Parallel(**options, initializer=die_with, initargs=(os.getpid(),)) as parallel:
        yield from parallel(map(joblib.delayed(run_task), tasks))


def _through_submitit(tasks: list[Task], cluster: str, options: dict[str, Any]) -> Ended:
    import submitit

    requeues = (
        {"slurm_max_num_timeout": options.pop("max_num_timeout")} if cluster == "slurm" else {}
    )
    executor = submitit.AutoExecutor(options.pop("submitit_folder"), cluster, **requeues)
    common = {"name", "timeout_min", "mem_gb", "nodes", "cpus_per_task", "gpus_per_node"}
    common |= {"tasks_per_node", "stderr_to_stdout"}
    executor.update_parameters(
        **{k if k in common else f"{cluster}_{k}": v for k, v in options.items()}
    )
    waiting = dict(enumerate(executor.map_array(_Requeueable(), tasks)))
    try:
        while waiting:
            time.sleep(0.5)
            for place in [place for place, job in waiting.items() if job.done()]:
                try:
                    yield waiting.pop(place).results()[0]
                except submitit.core.utils.UncompletedJobError as error:
                    yield place, Outcome(None, f"{first_line(error)} {RESUME_HINT}")
    finally:
        if waiting:
            log.info("Cancelling jobs %s", " ".join(job.job_id for job in waiting.values()))
        for job in waiting.values():
            job.cancel(check=False)


@dataclass(frozen=True)
class _Requeueable:
    def __call__(self, task: Task) -> tuple[int, Outcome]:
        requeue: Any = signal.getsignal(signal.SIGUSR2)

        def out_of_time(*arguments: Any) -> None:
            try:
                requeue(*arguments)
            except RuntimeError:  # the last time-out is an interruption, not the run's failure
                raise KeyboardInterrupt from None

        signal.signal(signal.SIGUSR2, out_of_time)
        try:
            return run_task(task)
        except KeyboardInterrupt:
            return task.place, Outcome(None, f"interrupted, or out of time. {RESUME_HINT}")

    def checkpoint(self, task: Task) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, task)
