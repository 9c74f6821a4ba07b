"""Running a sweep's jobs, in this process or through one of Hydra's launchers."""

import os
import tempfile
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from hydra import compose
from hydra._internal.callbacks import Callbacks
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.types import HydraContext
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from vinn_cli.commands.overrides import hydra_initialised
from vinn_cli.config import Settings
from vinn_cli.console import set_up_logging
from vinn_cli.errors import UserError, explain, first_line

_LAUNCHERS = ("basic", "joblib", "submitit_local", "submitit_slurm")
# Left alone, submitit gives a job an hour and never requeues it.
_LAUNCHER_DEFAULTS = {
    "submitit_local": ["hydra.launcher.timeout_min=525600"],
    "submitit_slurm": ["hydra.launcher.timeout_min=240", "hydra.launcher.max_num_timeout=1000"],
}
_NO_HYDRA_OUTPUT = [
    "hydra.output_subdir=null",
    "hydra.job.chdir=false",
    "hydra/job_logging=none",
    "hydra/hydra_logging=none",
]


class Outcome(NamedTuple):
    succeeded: bool
    text: str


@dataclass(frozen=True)
class Job:
    settings: Settings
    changed: tuple[str, ...]
    force: bool

    def run(self) -> Outcome:
        """A failure is returned, not raised, so that the rest of a sweep goes on."""
        try:
            from vinn_cli.experiments.experiment import run_experiment

            folder, result = run_experiment(self.settings, self.changed, self.force)
        except (UserError, OSError) as error:
            return Outcome(False, explain(error))
        except Exception as error:
            traceback.print_exc()
            return Outcome(False, f"{type(error).__name__}: {error}")
        if result["status"] != "finished":
            return Outcome(False, f"{result['reason']} ({folder.path})")
        figures = f"test error {result['error']:.2f}% at epoch {result['epochs']}"
        if result.get("groups_off") is not None:
            figures += f", {result['groups_off']:.0%} of groups off"
        return Outcome(
            True, f"{figures}, complexity weight {result['complexity_weight']:.4g}: {folder.path}"
        )


@dataclass(frozen=True)
class _Task:
    """What Hydra calls. The settings are resolved already; Hydra supplies the job's number."""

    jobs: Sequence[Job]
    owner: int | None  # the process that local workers must not outlive

    def __call__(self, config: DictConfig) -> Outcome:
        set_up_logging()
        if self.owner not in (None, os.getpid()):
            threading.Thread(target=_exit_when_orphaned, args=[os.getppid()], daemon=True).start()
        return self.jobs[config.job].run()


def _exit_when_orphaned(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def _cores() -> int:
    from joblib import cpu_count  # it knows of affinity and of containers' quotas

    return cpu_count()


@contextmanager
def _sweep_folder(launcher: str, runs_dir: Path) -> Iterator[str]:
    if launcher.startswith("submitit"):  # the nodes must see it, and their logs stay there
        (runs_dir / ".submitit").mkdir(parents=True, exist_ok=True)
        yield tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=runs_dir / ".submitit")
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield folder


def launch(jobs: Sequence[Job], hydra_words: Sequence[str]) -> Iterator[Outcome]:
    if not hydra_words:
        yield from (job.run() for job in jobs)
        return
    launcher = _launcher_name(hydra_words)
    defaults = [*_NO_HYDRA_OUTPUT, *_LAUNCHER_DEFAULTS.get(launcher, [])]
    threads = max(job.settings.trainer.threads for job in jobs)
    if launcher == "joblib":
        workers = min(len(jobs), max(1, _cores() // threads))
        defaults += [f"hydra.launcher.n_jobs={workers}", "hydra.launcher.batch_size=1"]
    elif launcher != "basic":
        defaults.append(f"hydra.launcher.cpus_per_task={threads}")
    task = _Task(jobs, os.getpid() if launcher == "joblib" else None)
    with hydra_initialised(), _sweep_folder(launcher, jobs[0].settings.runs_dir) as folder:
        quoted = QuotedString(folder.replace("${", r"\${"), Quote.single).with_quotes()
        config = _launcher_config([*defaults, f"hydra.sweep.dir={quoted}", *hydra_words])
        yield from _launch_through_hydra(config, task)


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
    if launcher not in _LAUNCHERS:
        raise UserError(f"no launcher {launcher!r}; choose from {', '.join(_LAUNCHERS)}")
    if launcher.startswith("submitit") and not find_spec("submitit"):
        raise UserError(
            f"hydra/launcher={launcher} needs an extra: pip install '.[slurm]' in a clone"
        )
    return launcher


def _launcher_config(words: list[str]) -> DictConfig:
    try:
        return compose("config", words, return_hydra_config=True)
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(first_line(error)) from None


def _launch_through_hydra(config: DictConfig, task: _Task) -> Iterator[Outcome]:
    context = HydraContext(GlobalHydra.instance().config_loader(), Callbacks(config))
    HydraConfig.instance().set_config(config)
    try:
        launcher = Plugins.instance().instantiate_launcher(context, task, config)
        returns = launcher.launch([[f"+job={number}"] for number in range(len(task.jobs))], 0)
        outcomes = [job_return.return_value for job_return in returns]
    except Exception as error:
        raise UserError(
            f"the launcher stopped ({type(error).__name__}: {first_line(error)}). "
            "Finished epochs are safe: the same command finishes what is left"
        ) from None
    yield from outcomes
