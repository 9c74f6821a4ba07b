"""Many jobs in one process, as on a GPU. Here the device is the CPU."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from itertools import pairwise

import psutil
import pytest
from helpers import fingerprint, read_result, small_run, wait_for

from vinn_cli.compose.overrides import resolve
from vinn_cli.experiments import experiment
from vinn_cli.sweeps import gpus, launching
from vinn_cli.sweeps.jobs import Job
from vinn_cli.utils.memory_budget import Budget
from vinn_cli.utils.turns import give_way, in_turns

DRAWS = """
import random, numpy, torch
from vinn_cli.variational import Posterior

class Draws(Posterior):
    def draw(self, noise):
        size = 0.01 * (random.random() + numpy.random.rand())
        return self.mean + size * torch.randn_like(self.mean)

    def complexity(self, drawn):
        return drawn.square().sum()
"""


def fingerprints(runs):
    return {
        path.name: (fingerprint(path), (path / "train.log").read_text().count(", seed "))
        for path in runs.iterdir()
        if read_result(path)["status"] == "finished"
    }


@pytest.fixture
def together(monkeypatch):
    """Sweeps take the GPUs' way, but stay in this process."""
    monkeypatch.setattr(launching, "gpus_for", lambda jobs: ["cpu"])
    monkeypatch.setattr(launching, "on_gpus", lambda t, _, at_once: gpus.run_together(t, at_once))


def test_jobs_take_turns_and_one_that_ends_makes_room():
    def job(name):
        for _ in name:
            order.append(name)
            time.sleep(0.02)  # the other thread would run now, if it could
            order.append(name)
            give_way()
        return name

    order = []
    assert list(in_turns(job, ["aaaa", "b", "cc"], at_once=2)) == ["b", "cc", "aaaa"]
    assert order[::2] == order[1::2]
    assert order[::2] == ["aaaa", "b", "aaaa", "cc", "aaaa", "cc", "aaaa"]


def test_only_as_many_run_as_fit_and_one_too_large_runs_alone():
    def job(size):
        with budget.reserved(size):
            running.append(size)
            crowds.append(list(running))
            for _ in range(3):
                time.sleep(0.01)
                give_way()
            running.remove(size)

    budget, running, crowds = Budget(10), [], []
    list(in_turns(job, [4, 4, 4, 12], at_once=4))
    assert [4, 4] in crowds and [12] in crowds and len(crowds) == 4 and budget.left == 10
    assert all(sum(crowd) <= 10 or crowd == [12] for crowd in crowds)


def test_runs_equal_those_made_one_by_one_through_a_failure_and_a_resume(
    train, tmp_path, request, monkeypatch
):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "lab/posterior").mkdir(parents=True)
    (tmp_path / "lab/draws.py").write_text(DRAWS)
    (tmp_path / "lab/posterior/draws.yaml").write_text("_target_: draws.Draws")
    words = ["-m", "--config-dir", "lab", "posterior=gauss,dropout,draws", "seed=0,1"]
    words += ["augment=speech"]
    assert train(*words, runs="alone").status == 0
    request.getfixturevalue("together")
    checkpoint, turns = experiment.Training.checkpoint, []

    def failing_once(training, seconds):
        settings = training.learner.settings
        turns.append((settings.posterior.name, settings.seed))
        if turns[-1] == ("draws", 1) and turns.count(turns[-1]) == 2:
            raise OSError("the disk is full")
        return checkpoint(training, seconds)

    monkeypatch.setattr(experiment.Training, "checkpoint", failing_once)
    outcome = train(*words, "hydra/launcher=joblib", "hydra.launcher.n_jobs=4")
    assert "1 of 6 jobs failed" in outcome.err and outcome.out.count("test error") == 5
    assert len(set(turns[:4])) == 4 and sum(a != b for a, b in pairwise(turns)) > 10
    assert train(*words).status == 0
    assert fingerprints(tmp_path / "runs") == fingerprints(tmp_path / "alone")


def test_two_jobs_for_one_run_train_it_once(train, together, tmp_path):
    outcome = train("-m", "decoding.method=best_path,prefix_search")
    assert outcome.status == 0 and [n for _, n in fingerprints(tmp_path / "runs").values()] == [3]


@pytest.mark.parametrize(
    ("asked", "count", "used"),
    [
        ("cuda", 2, ["cuda:0", "cuda:1"]),
        ("cuda", 1, ["cuda"]),
        ("cuda:1", 2, ["cuda:1"]),
        ("cuda", 0, []),
        ("auto", 2, []),
        ("cpu", 2, []),
    ],
)
def test_a_sweep_takes_the_gpus_that_it_asks_for(monkeypatch, asked, count, used):
    monkeypatch.setattr("torch.cuda.device_count", lambda: count)
    assert gpus.gpus_for([Job("", resolve({"trainer.device": asked}), (), "")]) == used


def sweep_on_two_devices(manifest, runs, *words):
    program = f"""
import sys
from vinn_cli.main import main
from vinn_cli.sweeps import launching
launching.gpus_for = lambda jobs: ["cpu", "cpu"]
sys.exit(main({json.dumps(["train", "-m", *small_run(manifest, runs), *words])}))
"""
    return subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.PIPE, text=True)


def workers_of(sweep):
    children = psutil.Process(sweep.pid).children()
    return [child for child in children if "spawn_main" in " ".join(child.cmdline())]


def test_a_devices_process_that_dies_stops_no_other(train, manifest, tmp_path):
    words = ["seed=0,1,2,3", "trainer.max_epochs=20"]
    with sweep_on_two_devices(manifest, tmp_path / "runs", *words) as sweep:
        wait_for(lambda: len(workers_of(sweep)) == 2, sweep)
        workers_of(sweep)[0].kill()
        said = sweep.communicate()[1]
    assert "2 of 4 jobs failed" in said and "the same command finishes what is left" in said
    assert len(fingerprints(tmp_path / "runs")) == 2
    assert train("-m", *words).status == train("-m", *words, runs="alone").status == 0
    assert fingerprints(tmp_path / "runs") == fingerprints(tmp_path / "alone")


@pytest.mark.skipif(os.name == "nt", reason="it sends POSIX signals")
def test_an_interrupted_sweep_leaves_no_process(manifest, tmp_path):
    endless = ["trainer.max_epochs=null", "trainer.patience=1000000", "seed=0,1"]
    with sweep_on_two_devices(manifest, tmp_path / "runs", *endless) as sweep:
        wait_for(lambda: len(list(tmp_path.glob("runs/*/history.csv"))) == 2, sweep)
        workers = workers_of(sweep)
        try:
            sweep.send_signal(signal.SIGTERM)
            assert "interrupted" in sweep.communicate(timeout=60)[1]
            assert len(workers) == 2 and not any(worker.is_running() for worker in workers)
        finally:
            for worker in workers:
                with suppress(psutil.NoSuchProcess):
                    worker.kill()
