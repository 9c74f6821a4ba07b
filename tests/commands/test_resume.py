import errno
import os
import shutil
import signal
import subprocess
import sys

import pytest
from helpers import VINN, fingerprint, only_run, read_result, small_run, snapshot
from signalling import signalled

from vinn_cli.compose.overrides import resolve
from vinn_cli.compose.words import expand
from vinn_cli.experiments.experiment import run_experiment
from vinn_cli.training.loop import Training
from vinn_cli.utils.signals import signals_deferred

SIGKILL = 9  # Windows has no name for it
needs_signals = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX's signals")


@pytest.fixture
def whole(train, tmp_path):
    assert train(runs="whole").status == 0
    return fingerprint(only_run(tmp_path / "whole"))


# A run writes its command, config and result, then a checkpoint and the history after each of its
# three epochs, then all of its five files.
@needs_signals
@pytest.mark.parametrize(
    ("place", "call", "number", "resumed_after"),
    [
        ("os.fsync", 4, SIGKILL, None),
        ("os.fsync", 6, SIGKILL, 1),
        ("os.fsync", 12, SIGKILL, 3),
        ("vinn_cli.model.model.Batch", 15, SIGKILL, 2),
        ("vinn_cli.model.model.Batch", 9, signal.SIGTERM, 1),
        ("os.fsync", 8, signal.SIGINT, 2),
    ],
)
def test_a_killed_run_ends_as_if_uninterrupted(
    train, manifest, tmp_path, whole, place, call, number, resumed_after
):
    killed = signalled(["train", *small_run(manifest, tmp_path / "runs")], place, call, number)
    assert killed.status == (-number if number == SIGKILL else 128 + number)
    assert "Traceback" not in killed.err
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

    for writes in range(14):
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
        ["posterior=dropout"],
        ["posterior=ivon", "optimizer.lr=0.0514"],
        ["prior.scope=layer"],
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


def test_an_interrupted_extension_leaves_the_finished_result(train, vinn, tmp_path, monkeypatch):
    first = train()
    folder = only_run(tmp_path / "runs")
    before = fingerprint(folder)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Training, "restore_best", interrupt)
        assert train("trainer.max_epochs=6").status == 130
    assert fingerprint(folder) == before
    assert train().out == first.out and vinn("evaluate", folder).status == 0
    assert "Resuming after epoch 6" in train("trainer.max_epochs=6").err
    assert read_result(folder)["epochs_run"] == 6


def test_one_submission_clears_a_folder_once(manifest, tmp_path, monkeypatch):
    settings = resolve(expand(small_run(manifest, tmp_path / "runs"))[0])
    epochs = []
    for submission in ("first", "first", "second"):  # a requeued job repeats its submission
        run_experiment(settings, (), submission, True, lambda line: epochs.append(line.epoch))
    assert epochs == [1, 2, 3, 1, 2, 3]


def test_a_copy_beside_a_run_is_never_taken_for_it(train, vinn, tmp_path):
    train()
    run = only_run(tmp_path / "runs")
    backup = shutil.copytree(run, run.with_name(f"backup-{run.name}"))
    pruned = run.with_name(f"a_pruned-{run.name}")
    assert vinn("prune", run, "--thresholds", "1", "--save", pruned).status == 0
    before = snapshot(backup) | snapshot(pruned)
    assert str(run) in train("--force").out
    shutil.rmtree(run)
    assert str(run) in train("--force").out
    assert snapshot(backup) | snapshot(pruned) == before


def test_a_renamed_corpus_finds_its_run(train):
    train()
    assert "Already finished" in train("data.title=another name").err


def test_zeroed_bytes_in_a_checkpoint_are_noticed(train, tmp_path):
    train()
    checkpoint = only_run(tmp_path / "runs") / "checkpoint.safetensors"
    content = checkpoint.read_bytes()
    checkpoint.write_bytes(content[:-9000] + bytes(100) + content[-8900:])
    outcome = train("trainer.max_epochs=5")
    assert outcome.status == 1 and f"{checkpoint} is missing or damaged" in outcome.err


@pytest.mark.parametrize("name", ["model.safetensors", "history.csv", "test.tsv", "result.json"])
def test_a_truncated_file_is_rebuilt_from_the_checkpoint(train, tmp_path, name):
    train()
    folder = only_run(tmp_path / "runs")
    before = fingerprint(folder)
    (folder / name).write_bytes((folder / name).read_bytes()[:-7])
    assert "Resuming after epoch 3" in train().err
    assert fingerprint(folder) == before


def test_pruning_into_a_full_disk_can_be_repeated(vinn, trained, monkeypatch):
    def fsync(_):
        if not room.pop():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    room, words = [False, True, True], ["prune", trained["gauss"], "--thresholds=1", "--save=small"]
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        assert "No space left" in vinn(*words).err
    assert vinn(*words).status == vinn("evaluate", "small").status == 0


def test_an_interruption_inside_a_library_is_raised_after_it():
    steps = []
    before = signal.signal(signal.SIGTERM, lambda *_: steps.append("handled"))
    with signals_deferred():
        signal.raise_signal(signal.SIGTERM)
        steps.append("finished")
    signal.signal(signal.SIGTERM, before)
    assert steps == ["finished", "handled"]


@needs_signals
def test_a_run_killed_under_augmentation_ends_with_the_same_bits(train, manifest, tmp_path):
    words = ["augment=speech", "features.normalise=utterance", "trainer.complexity_warmup=3"]
    command = ["train", *small_run(manifest, tmp_path / "runs"), *words]
    assert signalled(command, "vinn_cli.model.model.Batch", 9, SIGKILL).status == -SIGKILL
    assert "Resuming after epoch 1" in train(*words).err
    train(*words, runs="whole")
    assert fingerprint(only_run(tmp_path / "runs")) == fingerprint(only_run(tmp_path / "whole"))
