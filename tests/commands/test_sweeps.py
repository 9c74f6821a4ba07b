import os
import signal
import subprocess
from pathlib import Path

import pytest
from helpers import VINN, fingerprint, read_result, small_run, wait_for


def run_folders(runs_dir):
    return sorted(path for path in runs_dir.iterdir() if not path.name.startswith("."))


def fingerprints(runs_dir):
    return {path.name: fingerprint(path) for path in run_folders(runs_dir)}


def test_every_row_and_pairing_trains_and_leaves_only_run_folders(train, vinn, tmp_path):
    assert train("-m", "row=glob(*)").status == 0
    assert train("-m", "posterior=delta,gauss", "prior=uniform,gauss,laplace").status == 0
    assert [path.name for path in tmp_path.iterdir()] == ["runs"]
    assert len(list((tmp_path / "runs").iterdir())) == 12  # four of the pairings are rows
    lines = vinn("report", "runs", "--format", "json").json()
    assert [line["seeds"] for line in lines] == [1] * 12
    assert [line["paper_error"] for line in lines] == [
        *(49.0, 35.1, 28.0, 27.4, 27.1, 26.0, 25.4, 25.4, 24.7, 23.8, None, None)
    ]


def test_each_failure_is_listed_and_the_rest_finish(train, tmp_path):
    outcome = train(
        *("-m", "row=maximum_likelihood", "optimizer=sgd", "trainer.max_gradient_norm=null"),
        "optimizer.lr=1e38,-1,0.001",
    )
    assert outcome.status == 1
    summary = outcome.err.partition("2 of 3 jobs failed")[2]
    assert "optimizer.lr=-1:" in summary and "no longer finite" in summary
    statuses = sorted(read_result(path)["status"] for path in run_folders(tmp_path / "runs"))
    assert statuses == ["failed", "finished"]


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_a_launcher_gives_the_same_results(train, manifest, tmp_path, launcher):
    train("-m", "seed=0,1")
    runs = tmp_path / "é, (launched)"
    command = [*VINN, "train", "-m", *small_run(manifest, runs), "seed=0,1"]
    done = subprocess.run([*command, f"hydra/launcher={launcher}"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("test error") == 2
    assert fingerprints(runs) == fingerprints(tmp_path / "runs")
    assert sorted(tmp_path.iterdir()) == sorted([runs, tmp_path / "runs"])


def workers_of(pid):
    children = [
        int(child)
        for thread in Path(f"/proc/{pid}/task").iterdir()
        for child in (thread / "children").read_text().split()
    ]
    return [c for c in children if b"popen_loky" in Path(f"/proc/{c}/cmdline").read_bytes()]


@pytest.mark.skipif(not Path("/proc/thread-self/children").exists(), reason="needs Linux's /proc")
def test_after_a_worker_dies_the_same_command_finishes_the_sweep(train, manifest, tmp_path):
    words = ["-m", "seed=0,1,2", "trainer.max_epochs=30"]
    train(*words, runs="whole")
    command = [*VINN, "train", *small_run(manifest, tmp_path / "runs"), *words]
    launcher = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
    with subprocess.Popen([*command, *launcher], stderr=subprocess.PIPE, text=True) as sweep:
        wait_for(lambda: any(tmp_path.glob("runs/*/history.csv")), sweep)
        os.kill(workers_of(sweep.pid)[0], signal.SIGKILL)
        assert "the same command finishes what is left" in sweep.communicate()[1]
    assert sweep.returncode == 1
    assert train(*words).status == 0
    assert fingerprints(tmp_path / "runs") == fingerprints(tmp_path / "whole")
