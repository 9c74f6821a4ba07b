import io
import json
import os
import re
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import LAUNCHERS, VINN, fingerprint, read_history, read_result, small_run, wait_for

from vinn_cli.compose.overrides import resolve
from vinn_cli.compose.words import expand
from vinn_cli.sweeps.jobs import Job, Outcome, Status
from vinn_cli.sweeps.watching import Watch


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


@pytest.mark.parametrize("launcher", LAUNCHERS)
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


def is_alive(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


@pytest.mark.skipif(not Path("/proc/thread-self/children").exists(), reason="needs Linux's /proc")
def test_workers_end_with_a_sweep_that_is_killed_as_they_start(manifest, tmp_path):
    endless = ["trainer.max_epochs=null", "trainer.patience=1000000", "seed=0,1"]
    launcher = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
    command = [*VINN, "train", "-m", *small_run(manifest, tmp_path / "runs"), *endless, *launcher]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as sweep:
        wait_for(lambda: len(workers_of(sweep.pid)) == 2, sweep)
        workers = workers_of(sweep.pid)
        sweep.kill()
    deadline = time.monotonic() + 60
    while (alive := list(filter(is_alive, workers))) and time.monotonic() < deadline:
        time.sleep(0.05)
    for worker in alive:
        os.kill(worker, signal.SIGKILL)
    assert not alive


def test_without_a_terminal_each_job_gets_two_lines(train, tmp_path):
    train(runs="warm")
    lines = train("-m", "seed=0,1").err.splitlines()
    assert [line.split(":")[0] for line in lines] == [
        *("started seed=0", "[1/2] ended seed=0", "started seed=1", "[2/2] ended seed=1")
    ]
    assert "to go" in lines[1] and "test" not in "".join(lines)
    assert all(
        "epoch   3" in (run / "train.log").read_text() for run in run_folders(tmp_path / "runs")
    )


@pytest.mark.parametrize("width", [40, 160])
def test_a_terminal_gets_one_live_view(tmp_path, monkeypatch, width):
    monkeypatch.setattr("sys.stderr", terminal := io.StringIO())
    terminal.isatty = lambda: True
    monkeypatch.setenv("COLUMNS", str(width))
    monkeypatch.setenv("TERM", "xterm")
    jobs = [Job(f"[red]row={name * 9}", resolve({}), (), "") for name in ("one", "other")]
    (tmp_path / "0.json").write_text(json.dumps(asdict(Status(1, 40, 23.45, 0.5))))
    with Watch(2).following(jobs, tmp_path):
        deadline = time.monotonic() + 60
        while "to go" not in terminal.getvalue() and time.monotonic() < deadline:
            time.sleep(0.05)
    text = re.sub(r"\x1b\[[\d;?]*[A-Za-z]", "", terminal.getvalue())
    assert re.search(r"\[red\]row=one.* 40/100 +23\.4", text) and "0 of 2 jobs done" in text
    assert max(map(len, text.splitlines())) <= width and "started" not in text


def test_a_jobs_status_has_the_schedule_that_its_corpus_gave(manifest, tmp_path):
    words = [word for word in small_run(manifest, tmp_path / "runs") if "max_epochs" not in word]
    (values,) = expand([*words, "trainer.max_epochs=auto", "trainer.patience=1"])
    assert Job("", resolve(values), (), "").run(tmp_path / "0.json").result
    # Seconds of speech get the longest schedule.
    assert json.loads((tmp_path / "0.json").read_text())["max_epochs"] == 200


def test_the_time_to_go_takes_an_auto_schedule_from_the_first_job(tmp_path, capsys):
    jobs = [Job("", resolve({"protocol": "modern", "seed": seed}), (), "") for seed in range(3)]
    status = Status(epoch=60, epoch_seconds=10.0, max_epochs=60)
    (tmp_path / "0.json").write_text(json.dumps(asdict(status)))
    watch = Watch(3)
    with watch.following(jobs, tmp_path):
        watch.ended(0, Outcome(SimpleNamespace(epochs=58, valid_error=None), ""))
    assert "about 0:20:00 to go" in capsys.readouterr().err


def test_the_longest_jobs_start_first():
    def work(row):
        return Job(row, resolve({"protocol": "paper", "row": row}), (), "").expected_work()

    assert work("adaptive_weight_noise") > work("weight_noise") > work("maximum_likelihood")


def test_tensorboard_gets_each_epoch_once(train, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    train()
    assert train("trainer.tensorboard=true", "trainer.max_epochs=5").status == 0
    (run,) = run_folders(tmp_path / "runs")
    points = EventAccumulator(str(run / "tensorboard")).Reload().Scalars("valid_loss")
    assert [point.step for point in points] == [1, 2, 3, 4, 5]
    losses = [float(line["valid_loss"]) for line in read_history(run)]
    assert [point.value for point in points] == pytest.approx(losses)
