"""What a command replaces, and what its files give away."""

import lzma
import shutil
import sys
import threading
from pathlib import Path

import pytest
from helpers import only_run, small_run, snapshot, speak, write_audio, write_corpus

import vinn_cli
from vinn_cli.runs import vinn_file
from vinn_cli.utils import files

SECRET = "hf_s3cret"
LAB = """
import os, pathlib, torch

class Frames:
    def __init__(self, token, scale, weights):
        assert token == {"header": "Bearer " + os.environ["TOKEN"]} and scale == 2
        self.gain = float(pathlib.Path(weights).read_text())

    def __call__(self, samples):
        return self.gain * samples[: len(samples) // 80 * 80].reshape(-1, 80)[:, :4]
"""


def unpacked(path):
    return lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=vinn_file._LZMA).decompress(
        path.read_bytes()[13:]
    )


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "secretive", raising=False)
    for name, value in {"TOKEN": SECRET, "SCALE": "2", "CORPUS": tmp_path / "corpus"}.items():
        monkeypatch.setenv(name, str(value))
    write_corpus(tmp_path / "corpus")
    contents = {
        "secretive.py": LAB,
        "gain.txt": "1",
        "features/own.yaml": "_target_: secretive.Frames\nsample_rate: 8000\n"
        "token: {header: 'Bearer ${oc.env:TOKEN}'}\nscale: ${oc.decode:${oc.env:SCALE}}\n"
        f"weights: {tmp_path / 'lab/gain.txt'}",
        "data/own.yaml": "defaults: [manifest, _self_]\npath: ${oc.env:CORPUS}/tones.tsv",
    }
    for name, text in contents.items():
        (tmp_path / "lab" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "lab" / name).write_text(text)
    return ["--config-dir", "lab", "features=own", "data=own"]


def test_no_stored_file_holds_the_environment_and_a_model_holds_no_path(
    vinn, lab, tmp_path, monkeypatch
):
    outcome = vinn("train", *lab, "model.size=4", "trainer.max_epochs=1", "runs_dir=runs")
    assert outcome.status == 0, outcome.err
    run = only_run(tmp_path / "runs")
    assert vinn("train", "--from", run, "--trust-code", "runs_dir=again").status == 0
    for content in (snapshot(run) | snapshot(tmp_path / "again" / run.name)).values():
        assert SECRET.encode() not in content and str(tmp_path / "corpus").encode() not in content
    assert vinn("evaluate", run, "--trust-code").status == 0
    assert vinn("export", run, "--trust-code", "--output", "a.vinn").status == 0
    for private in (SECRET, tmp_path.name, "train0", "tones"):
        assert private.encode() not in unpacked(tmp_path / "a.vinn")

    use = ["a.vinn", "--trust-code", "--config-dir", "lab"]
    audio = write_audio(tmp_path / "a.wav", speak("a"))
    assert "VINN_FEATURES_WEIGHTS" in vinn("transcribe", *use, audio).err
    monkeypatch.setenv("VINN_FEATURES_WEIGHTS", "lab/gain.txt")
    assert "add data.path=PATH" in vinn("evaluate", *use).err
    assert vinn("evaluate", *use, "data.path=corpus/tones.tsv").status == 0


def test_another_value_from_the_environment_is_another_run(train, vinn, tmp_path, monkeypatch):
    (tmp_path / "lab/prior").mkdir(parents=True)
    (tmp_path / "lab/prior/own.yaml").write_text(
        "_target_: torch.distributions.Normal\nloc: 0\nscale: ${oc.decode:${oc.env:SCALE}}"
    )
    for scale in ("0.1", "0.1", "0.2"):
        monkeypatch.setenv("SCALE", scale)
        assert train("--config-dir", "lab", "prior=own").status == 0
    runs = list((tmp_path / "runs").iterdir())
    errs = [vinn("evaluate", run, "--trust-code").err for run in runs]
    assert sorted("other values than in training" in err for err in errs) == [False, True]
    nested = "prior.scale='${oc.env:A,${oc.env:SCALE}}'"
    assert "nests interpolations" in train("--config-dir", "lab", "prior=own", nested).err


def test_a_stored_run_cannot_show_or_send_the_environment(vinn, trained, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", SECRET)
    config = shutil.copytree(trained["delta"], tmp_path / "run") / "config.yaml"
    config.write_text(config.read_text().replace("tones.tsv", "${oc.env:TOKEN}"))
    outcome = vinn("evaluate", "run")
    assert outcome.status == 1 and SECRET not in outcome.err


def test_features_whose_weights_have_changed_are_computed_again_for_a_new_run(vinn, lab, tmp_path):
    from vinn_cli.features import custom

    for gain, is_computed in (("1.5", True), ("1.5", False), ("3", True)):
        (tmp_path / "lab/gain.txt").write_text(gain)
        custom._built.cache_clear()  # as in another process
        err = vinn("train", *lab, "model.size=4", "trainer.max_epochs=1").err
        assert ("Computing" in err) == ("Already finished" not in err) == is_computed


def test_an_encoders_folder_is_not_named(vinn, manifest, whisper, tmp_path):
    vinn("train", *small_run(manifest, "runs"), "features=whisper", f"features.model={whisper}")
    vinn("export", only_run(tmp_path / "runs"), "--output", "a.vinn")
    assert b"random" not in unpacked(tmp_path / "a.vinn")
    with pytest.raises(ValueError, match=r"add features\.model=DIR"):
        vinn_cli.load("a.vinn")
    assert vinn_cli.load("a.vinn", encoder=whisper).phones == list("abcd")


def test_output_replaces_only_an_earlier_output_of_its_kind(vinn, tmp_path):
    manifest = write_corpus(tmp_path / "corpus")
    vinn("train", *small_run(manifest, "runs"))
    run = only_run(tmp_path / "runs")
    vinn("export", run, "--output", "a.vinn")
    (tmp_path / "link.tsv").symlink_to(manifest)
    for name in ("notes.vinn", "notes.onnx"):
        (tmp_path / name).write_text("mine")
    before = snapshot(tmp_path)
    others = [manifest, "link.tsv", "corpus/audio/test0.wav", "a.vinn", "corpus"]
    for path in [*others, run / "test.tsv", run / "RESULT.JSON"]:
        assert "choose another name\n" in vinn("evaluate", run, "--output", path, "--force").err
    for name in ("notes.vinn", "notes.onnx"):
        assert "choose another name\n" in vinn("export", run, "--output", name, "--force").err
    assert snapshot(tmp_path) == before
    for _ in range(2):
        assert vinn("evaluate", run, "--output", "new/scores.tsv").status == 0


@pytest.mark.parametrize("name", ["a.vinn", "a.onnx"])
def test_a_model_of_another_run_is_kept_unless_forced(vinn, trained, name):
    for _ in range(2):
        assert vinn("export", trained["gauss"], "--output", name).status == 0
    first = Path(name).read_bytes()
    assert "add --force" in vinn("export", trained["delta"], "--output", name).err
    assert Path(name).read_bytes() == first
    assert vinn("export", trained["delta"], "--output", name, "--force").status == 0
    assert Path(name).read_bytes() != first


def test_two_writers_at_once_leave_one_whole_file(tmp_path, monkeypatch):
    both_have_written, contents = threading.Barrier(2), [b"a" * 99, b"b"]
    monkeypatch.setattr(files.os, "fsync", lambda _: both_have_written.wait(10))
    writers = [
        threading.Thread(target=files.write_output, args=(tmp_path / "a", c)) for c in contents
    ]
    for step in (threading.Thread.start, threading.Thread.join):
        for writer in writers:
            step(writer)
    assert list(snapshot(tmp_path).values()) in ([contents[0]], [contents[1]])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["-m", "trainer.max_epochs=1,2"], "would be one run"),
        (["-m", "trainer.patience=range(1,3)"], "would be one run"),
        (["-m", "trainer.kernels=compiled,plain"], "would be one run"),
        (["posterior=ivon"], "no default optimizer.lr for another model.size"),
    ],
)
def test_training_that_would_not_be_what_was_asked_for_is_refused(train, tmp_path, words, cause):
    assert cause in train(*words).err and not (tmp_path / "runs").exists()


@pytest.mark.parametrize("words", [["--tolerance", "1"], ["--no-ngram"], ["decoding.method=beam"]])
def test_onnx_refuses_what_it_would_ignore(vinn, trained, words):
    assert "ONNX holds exact" in vinn("export", trained["gauss"], "--output", "a.onnx", *words).err
