import errno
import os
import signal
import subprocess
import sys

import pytest
from helpers import VINN, fingerprint, only_run, read_result, small_run, snapshot

# Runs `vinn`, and sends it a real signal at the given call of a function. Before a kill in fsync
# it cuts the file in half, as if the kill had come during the write.
SIGNALLED = """
import importlib, itertools, os, sys
from vinn_cli.main import main
place, call, number, *words = sys.argv[1:]
module, name = importlib.import_module(place.rpartition(".")[0]), place.rpartition(".")[2]
original, calls = getattr(module, name), itertools.count(1)
def wrapped(*arguments):
    if next(calls) == int(call):
        if name == "fsync":
            os.ftruncate(arguments[0], os.fstat(arguments[0]).st_size // 2)
        os.kill(os.getpid(), int(number))
    return original(*arguments)
setattr(module, name, wrapped)
sys.exit(main(words))
"""


@pytest.fixture
def whole(train, tmp_path):
    assert train(runs="whole").status == 0
    return fingerprint(only_run(tmp_path / "whole"))


# A run writes its config and result, then a checkpoint and the history after each of its three
# epochs, then the model, the transcriptions and the result.
@pytest.mark.parametrize(
    ("place", "call", "number", "resumed_after"),
    [
        ("os.fsync", 3, signal.SIGKILL, None),
        ("os.fsync", 5, signal.SIGKILL, 1),
        ("os.fsync", 11, signal.SIGKILL, 3),
        ("vinn_cli.training.loop.Batch", 15, signal.SIGKILL, 2),
        ("vinn_cli.training.loop.Batch", 9, signal.SIGTERM, 1),
        ("os.fsync", 7, signal.SIGINT, 2),
    ],
)
def test_a_killed_run_ends_as_if_uninterrupted(
    train, manifest, tmp_path, whole, place, call, number, resumed_after
):
    program = [sys.executable, "-c", SIGNALLED, place, str(call), str(int(number))]
    killed = subprocess.run(
        [*program, "train", *small_run(manifest, tmp_path / "runs")],
        capture_output=True,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's & ignores it
    )
    assert killed.returncode == (-number if number == signal.SIGKILL else 128 + number)
    assert "Traceback" not in killed.stderr
    folder = only_run(tmp_path / "runs")
    assert read_result(folder)["status"] == "running"
    err = train().err
    assert f"Resuming after epoch {resumed_after}" in err if resumed_after else "Resum" not in err
    assert fingerprint(folder) == whole
    assert not list(folder.glob(".*.draft"))


def test_a_full_disk_at_any_write_loses_nothing(train, tmp_path, whole, monkeypatch):
    def fsync(_):
        if not room.pop():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    for writes in range(11):
        room = [False] + [True] * writes
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            outcome = train(runs=f"runs{writes}")
        assert outcome.status == 1 and "No space left on device" in outcome.err
        assert train(runs=f"runs{writes}").status == 0
        assert fingerprint(only_run(tmp_path / f"runs{writes}")) == whole


@pytest.mark.parametrize(
    "words",
    [
        ["row=adaptive_weight_noise"],
        ["row=adaptive_l1", "optimizer=sgd"],
        ["prior=laplace"],
        ["posterior=spike_slab", "prior=spike_slab"],
    ],
)
def test_raising_max_epochs_extends_a_run(train, tmp_path, words):
    train(*words, "trainer.max_epochs=5", runs="whole")
    train(*words)
    assert "Resuming after epoch 3" in train(*words, "trainer.max_epochs=5").err
    assert fingerprint(only_run(tmp_path / "runs")) == fingerprint(only_run(tmp_path / "whole"))


def test_a_finished_run_is_skipped_unless_forced(train, tmp_path):
    first = train()
    before = snapshot(tmp_path / "runs")
    again = train("posterior=gauss", "prior=gauss")
    assert "skipped" in again.err and again.out == first.out
    assert "past the limits" in train("trainer.max_epochs=2").err
    after = snapshot(tmp_path / "runs")
    assert {path.name for path in after if after[path] != before[path]} == {"train.log"}
    assert "epoch   1" in train("--force").err


def test_a_damaged_checkpoint_is_named_and_kept(train, tmp_path):
    train()
    checkpoint = only_run(tmp_path / "runs") / "checkpoint.safetensors"
    checkpoint.write_bytes(b"damaged")
    outcome = train("trainer.max_epochs=5")
    assert outcome.status == 1 and str(checkpoint) in outcome.err and "--force" in outcome.err
    assert read_result(checkpoint.parent)["status"] == "finished"


def test_two_processes_given_one_run_train_it_once(train, manifest, tmp_path):
    train("trainer.max_epochs=30", runs="whole")
    command = [*VINN, "train", *small_run(manifest, tmp_path / "runs"), "trainer.max_epochs=30"]
    empty_cache = os.environ | {"VINN_CACHE_DIR": str(tmp_path / "cache")}
    both = [
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=empty_cache)
        for _ in range(2)
    ]
    logs = "".join(process.communicate()[1] for process in both)
    assert [process.returncode for process in both] == [0, 0], logs
    assert logs.count("epoch  30") == logs.count("Computing") == 1
    assert fingerprint(only_run(tmp_path / "runs")) == fingerprint(only_run(tmp_path / "whole"))
