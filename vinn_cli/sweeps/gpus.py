"""Running a sweep on GPUs, with one process for each GPU, in which many jobs train at once."""

import multiprocessing
import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from multiprocessing.context import SpawnProcess
from typing import cast

from vinn_cli.sweeps.jobs import Job, Outcome
from vinn_cli.sweeps.workers import RESUME_HINT, Task, die_with, run_task
from vinn_cli.utils.console import handlers_restored
from vinn_cli.utils.turns import in_turns, keeping


def gpus_for(jobs: Sequence[Job]) -> list[str]:
    """Return the value of `trainer.device` for each GPU to use. Only `cuda` asks for any."""
    asked, *others = {job.settings.trainer.device for job in jobs}
    if others or not asked.startswith("cuda"):
        return []
    import torch

    count = torch.cuda.device_count()
    if asked == "cuda" and count > 1:
        return [f"cuda:{number}" for number in range(count)]
    return [asked] if count else []  # without one, each job says so


def on_gpus(
    tasks: Sequence[Task], gpus: Sequence[str], at_once: int | None
) -> Iterator[tuple[int, Outcome]]:
    """Yield each task's place and outcome as it ends.

    The tasks are dealt out in turn, so that each GPU gets its share of the longest.
    """
    spawning = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    owed: dict[Connection, tuple[SpawnProcess, set[int]]] = {}
    with ExitStack() as stack:
        for number, gpu in enumerate(gpus[: len(tasks)]):
            share = [_on(gpu, task) for task in tasks[number :: len(gpus)]]
            receiver, sender = spawning.Pipe(duplex=False)
            worker = spawning.Process(target=_work, args=(share, at_once, sender, os.getpid()))
            worker.start()
            stack.callback(worker.join)
            stack.callback(worker.kill)  # a run loses only its unfinished epoch
            sender.close()
            owed[receiver] = worker, {task.place for task in share}
        while owed:
            for receiver in cast(list[Connection], wait(list(owed))):
                worker, places = owed[receiver]
                try:
                    place, outcome = receiver.recv()
                except EOFError:
                    worker.join()
                    lost = f"its GPU's process ended with status {worker.exitcode}. {RESUME_HINT}"
                    yield from ((place, Outcome(None, lost)) for place in sorted(places))
                    del owed[receiver]
                else:
                    places.remove(place)
                    yield place, outcome


def _on(gpu: str, task: Task) -> Task:
    settings = task.job.settings.with_trainer(device=gpu)
    return task._replace(job=replace(task.job, settings=settings))


def _work(tasks: list[Task], at_once: int | None, outcomes: Connection, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets it too, and ends this process
    die_with(parent)
    # CUDA reads this as it starts. With its default of 8, streams would wait in each other's
    # queues.
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")
    for ended in run_together(tasks, at_once):
        outcomes.send(ended)


def run_together(tasks: Sequence[Task], at_once: int | None) -> Iterator[tuple[int, Outcome]]:
    """Run the jobs in this process, on any device. Each gives what it would give alone."""
    from vinn_cli.model.runtime import computing
    from vinn_cli.utils.devices import MOST_RUNS_ON_A_GPU
    from vinn_cli.utils.random_state import shared_generators_restored

    def run(task: Task) -> tuple[int, Outcome]:
        with ExitStack() as stack:
            stack.enter_context(keeping(handlers_restored))
            if task.job.settings.customs:  # only custom code draws from the global generators
                stack.enter_context(keeping(shared_generators_restored))
            return run_task(task)

    # A job that ends restores torch's settings as it found them, so they must be the jobs' own.
    with computing(tasks[0].job.settings.trainer.threads), handlers_restored():
        yield from in_turns(run, tasks, min(at_once or MOST_RUNS_ON_A_GPU, MOST_RUNS_ON_A_GPU))
