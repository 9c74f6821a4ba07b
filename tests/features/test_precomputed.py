"""Whole runs on stored frames."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from helpers import manual_page, only_run, read_history, read_result, small_run

import vinn_cli
from vinn_cli.audio.reading import read_audio
from vinn_cli.audio.source import Source
from vinn_cli.compose.overrides import resolve
from vinn_cli.data import prepared
from vinn_cli.features.extractor import compute_features
from vinn_cli.main import main
from vinn_cli.utils.errors import UserError

KALDI = Path(__file__).with_name("stored") / "kaldi"
AS_OUR_FILTERBANK = [
    "features.stack=3",
    "features.log_spectra=true",
    "features.normalise=utterance",
]


@pytest.fixture(scope="module")
def frames(manifest, tmp_path_factory):
    """A manifest of the tones' filterbanks, unstacked."""
    folder = tmp_path_factory.mktemp("frames")
    fbank = resolve({"features.stack": 1, "data.sample_rate": 8000}).features
    (folder / "audio").mkdir()
    for file in manifest.parent.glob("audio/*.wav"):
        sound = read_audio(Source(file))
        np.save(folder / "audio" / file.stem, compute_features(sound.samples, sound.rate, fbank))
    (folder / "tones.tsv").write_text(manifest.read_text().replace(".wav", ".npy"))
    return folder / "tones.tsv"


@pytest.fixture(scope="module")
def run(frames, tmp_path_factory):
    runs = tmp_path_factory.mktemp("runs")
    length = ["trainer.max_epochs=30", "trainer.schedule_epochs=30", "optimizer.lr=0.03"]
    words = [*small_run(frames, runs), "features=precomputed", *AS_OUR_FILTERBANK, *length]
    assert main(["train", *words]) == 0
    return only_run(runs)


@pytest.fixture
def copy(frames, tmp_path):
    return shutil.copytree(frames.parent, tmp_path / "copy") / frames.name


def prepare(vinn, manifest, *words):
    return vinn("prepare", "features=precomputed", "data=manifest", f"data.path={manifest}", *words)


@pytest.mark.parametrize("augment", ["none", "speech"])
def test_our_own_filterbanks_train_to_the_same_weights_as_their_audio(
    train, frames, tmp_path, monkeypatch, augment
):
    # A corpus is put in the order of its digests, and frames have other digests than their audio.
    monkeypatch.setattr(prepared, "_by_content", lambda example: example.utterance.path.stem)
    train(f"augment={augment}", runs="audio")
    words = ["features=precomputed", f"data.path={frames}", *AS_OUR_FILTERBANK]
    train(f"augment={augment}", *words, runs="frames")
    ours, theirs = (only_run(tmp_path / name) / "model.safetensors" for name in ("frames", "audio"))
    assert ours.read_bytes() == theirs.read_bytes()


def test_the_width_is_read_from_the_files_and_typing_it_names_the_same_run(train, frames, tmp_path):
    words = ["features=precomputed", f"data.path={frames}", "trainer.max_epochs=1"]
    train(*words)
    assert "Already finished" in train(*words, "features.width=23").err
    assert read_result(only_run(tmp_path / "runs"))["settings"]["features"]["width"] == 23


@pytest.mark.parametrize("protocol", ["modern", "paper"])
def test_the_other_protocols_learn_from_frames(vinn, frames, tmp_path, protocol):
    words = [word for word in small_run(frames, "runs") if word != "model.size=8"]
    small = {
        "modern": ["model.size=8", "model.layers=1"],
        "paper": ["model.cells=[2]", "model.tanh_sizes=[]", "model.windows=[[2,4]]"],
    }
    words += [f"protocol={protocol}", "row=maximum_likelihood", *small[protocol]]
    assert vinn("train", "features=precomputed", *words).status == 0
    first, *_, last = read_history(only_run(tmp_path / "runs"))
    assert float(last["valid_loss"]) < float(first["valid_loss"])


def test_every_bad_file_is_named_even_the_first(vinn, copy):
    np.save(copy.parent / "audio/train0.npy", np.zeros((50, 24)))
    np.save(copy.parent / "audio/test3.npy", np.full((50, 23), np.inf))
    error = prepare(vinn, copy).err
    assert "2 bad file(s)" in error and "test3.npy: some values are not finite" in error
    assert "train0.npy: its 50 frames have a width of 24, and features.width is 23" in error


def test_frames_in_columns_are_explained(vinn, copy):
    for index, file in enumerate(copy.parent.glob("audio/*")):
        np.save(file, np.zeros((23, 50 + index)))
    assert "Each frame must be a row" in prepare(vinn, copy).err


def test_audio_and_frames_in_each_others_place_are_explained(vinn, manifest, frames):
    assert "not a .npy file" in prepare(vinn, manifest).err
    assert "needs features=precomputed" in prepare(vinn, frames, "features=fbank").err
    assert "data=manifest or data=kaldi" in vinn("prepare", "features=precomputed").err


def test_hours_follow_the_frame_period_and_a_duration_alone_cuts_nothing(vinn, frames):
    files = sorted(frames.parent.glob("audio/*"))
    rows = [{"path": str(file), "phones": file.stem, "duration": 0.1} for file in files]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    splits = prepare(vinn, "a.jsonl", "features.frame_seconds=0.04", "--format", "json").json()
    seconds = 0.04 * sum(len(np.load(file)) for file in files)
    assert sum(split["hours"] for split in splits) == pytest.approx(seconds / 3600)


def test_a_kaldi_folder_needs_no_audio_and_only_shared_rows_are_left_out(vinn):
    scripts = {
        "train": ["cm.ark:5", "cm.ark:175[0:19]", "cm.ark:175[15:29]", "text.ark:7"],
        "dev": ["float.ark:511"],
        "test": ["cm.ark:175[20:39]"],
    }
    shutil.copytree(KALDI, "mfcc")
    for split, lines in scripts.items():
        (folder := Path("data", split)).mkdir(parents=True)
        files = {
            "feats.scp": [f"mfcc/{line}" for line in lines],
            "text": ["a b"] * len(lines),
            "segments": ["recording 70 80"] * len(lines),
        }
        for name, values in files.items():
            (folder / name).write_text("".join(f"u{n} {one}\n" for n, one in enumerate(values)))
    words = ["prepare", "data=kaldi", "data.root=data", "--format", "json"]
    outcome = vinn(*words, "features=precomputed")
    assert [round(split["hours"] * 360_000) for split in outcome.json()] == [100, 40, 20]
    assert re.search(r"left out 1 train .*cm.ark:175\[15:29\]", outcome.err)
    assert "needs features=precomputed" in vinn(*words).err
    Path("data/test/feats.scp").write_text("u0 touch ran |\n")
    assert "line 1: a command, which is never run" in vinn(*words, "features=precomputed").err
    assert not Path("ran").exists()


@pytest.mark.parametrize("form", ["run", "file", "run without a record"])
def test_a_copy_or_a_part_of_training_frames_is_not_held_out(vinn, run, frames, tmp_path, form):
    model = shutil.copytree(run, tmp_path / run.name)
    if form == "file":
        model = "a.vinn"
        assert vinn("export", run, "--output", model).status == 0
    elif form == "run without a record":
        (model / "heard.tsv").unlink()
    np.save("copy.npy", np.load(frames.parent / "audio/train0.npy").astype(np.float64))
    rows = ["copy.npy,,,a", "copy.npy,0.1,0.3,b", f"{frames.parent}/audio/test0.npy,,,c"]
    Path("a.csv").write_text("path,start,end,phones,split\n" + ",test\n".join([*rows, ""]))
    scored = vinn("evaluate", model, "data.path=a.csv", "--format", "json").json()
    assert (scored["utterances"], scored["left_out"], scored["trained_on"]) == (1, 2, 0)


def test_a_run_is_scored_pruned_and_trained_further(vinn, train, run, frames, tmp_path):
    scored = vinn("evaluate", run, "--format", "json").json()
    assert scored["error"] == read_result(run)["error"] < 20
    assert vinn("prune", shutil.copytree(run, tmp_path / "old" / run.name)).status == 0
    assert train(f"trainer.init_from={run}", f"data.path={frames}").status == 0
    result = read_result(only_run(tmp_path / "runs"))
    assert result["settings"]["features"] == read_result(run)["settings"]["features"]
    assert result["error"] < 20


def test_what_needs_audio_is_refused_by_name(vinn, run, frames):
    file = frames.parent / "audio/test0.npy"
    for name, words in {
        "transcribe": ["transcribe", run, file],
        "align": ["align", run, file, "--phones", "a b"],
        "condition=telephone": ["evaluate", run, "condition=telephone"],
    }.items():
        assert f"{name} needs audio, and this model has features=precomputed" in vinn(*words).err
    with pytest.raises(UserError, match="needs audio"):
        vinn_cli.load(run).transcribe(np.load(file))


def test_python_decodes_frames_as_the_run_did(run, frames):
    model = vinn_cli.load(run)
    header, *rows = (line.split("\t") for line in (run / "test.tsv").read_text().splitlines())
    for row in rows:
        file, hypothesis = frames.parent / row[0], row[header.index("hypothesis")].split()
        assert model.decode(file) == model.decode(np.load(file)) == hypothesis
    draws = model.log_probs(file, samples=3, each=True)
    assert draws.shape == (3, -(-len(np.load(file)) // 3), 5)
    mean = np.exp(model.log_probs(file, samples=3))
    np.testing.assert_allclose(np.exp(draws).mean(axis=0), mean, atol=1e-6)
    with pytest.raises(UserError, match="the array: its 9 frames have a width of 5"):
        model.decode(np.zeros((9, 5)))


def test_the_onnx_graph_takes_frames(vinn, run, frames):
    assert vinn("export", run, "--output", "a.onnx").status == 0
    model, session = vinn_cli.load(run), onnxruntime.InferenceSession("a.onnx")
    stored = np.load(frames.parent / "audio/test0.npy")
    stored[3] = -50  # below the floor
    for length in (1, 5, 6, len(stored)):
        (found,) = session.run(["log_probs"], {"features": stored[:length]})
        np.testing.assert_allclose(found, model.log_probs(stored[:length]), atol=1e-4)


def test_the_manuals_handwriting_is_learned_as_characters(vinn, tmp_path):
    random, rows = np.random.default_rng(0), ["path,text,speaker"]
    strokes = {letter: random.standard_normal((6, 3)) for letter in "no "}
    for line in range(40):
        text = " ".join(random.choice(["no", "on", "noon"], 2))
        pen = np.concatenate([strokes[letter] for letter in text])
        np.save(f"{line}.npy", pen + 0.05 * random.standard_normal(pen.shape))
        rows.append(f"{line}.npy,{text},writer{line % 10}")
    Path("lines.csv").write_text("\n".join(rows))
    command = re.search(
        r"^vinn (train .*lines\.csv.*)", manual_page("corpora.md").read_text(), re.M
    )
    small = ["model.size=16", "optimizer.lr=0.03", "trainer.schedule_epochs=30", "runs_dir=runs"]
    assert vinn(*command[1].split(), *small).status == 0
    labels = vinn_cli.load(only_run(tmp_path / "runs")).decode(pen)
    assert "".join(labels) == text.replace(" ", "|")
