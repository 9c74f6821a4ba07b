"""Training happens once, and a decoder is a way to score it."""

import shutil
from pathlib import Path

import pytest
from helpers import (
    only_run,
    read_result,
    snapshot,
    speak,
    without_confidences,
    write_audio,
    write_corpus,
)

import vinn_cli
from vinn_cli.runs.folder import MODEL, RunFolder
from vinn_cli.runs.scorings import read_scoring
from vinn_cli.training.loop import Training

BEAM = "decoding.method=beam"


def printed_folder(outcome):
    assert outcome.status == 0, outcome.err
    return Path(outcome.out.strip().rpartition(": ")[2])


@pytest.mark.parametrize("decoder", ["decoding.method=prefix_search", BEAM])
def test_another_decoder_trains_nothing_and_loses_nothing(
    train, vinn, tmp_path, monkeypatch, decoder
):
    train(decoder, runs="apart")
    first = printed_folder(train())
    before = snapshot(first)
    monkeypatch.setattr(Training, "epochs", None)
    outcome, apart = train(decoder), only_run(tmp_path / "apart")
    assert printed_folder(outcome) == first == only_run(tmp_path / "runs")
    assert f"test error {read_result(apart)['error']:.2f}%" in outcome.out
    del before[first / "train.log"]
    assert before.items() <= snapshot(first).items()
    (lines,) = first.glob("scorings/*.tsv")
    assert without_confidences(lines) == (apart / "test.tsv").read_bytes()
    assert "Scored" not in train(decoder).err


@pytest.mark.parametrize("words", [["trainer.max_epochs=5"], ["--force"]])
def test_a_scoring_does_not_outlive_its_model(train, vinn, words):
    run = printed_folder(train())
    vinn("evaluate", run, "--save", "again")
    folder, saved = RunFolder(run), run / "scorings/again.json"
    assert read_scoring(folder, folder.read_result(), saved).figures["utterances"] == 8
    kept = shutil.copytree(run / "scorings", "kept")
    train(*words)
    assert not (run / "scorings").exists()
    shutil.copytree(kept, run / "scorings")
    assert read_scoring(folder, folder.read_result(), saved) is None


def test_the_ngram_is_of_the_training_phones_alone_and_goes_with_the_run(vinn, tmp_path):
    manifest = write_corpus(tmp_path / "corpus")
    rows = [line.split("\t") for line in manifest.read_text().splitlines()[1:]]
    training = [row[1].split() for row in rows if row[3] == "train"]
    words = ["data=manifest", f"data.path={manifest}", "model.size=8", "trainer.max_epochs=2"]
    run = printed_folder(vinn("train", *words, "decoding.lm_beside=true", "decoding.lm_order=1"))
    counted = dict(RunFolder(run).read_arrays(MODEL).values["ngram"].tolist())
    expected = [len(training), *(sum(one.count(phone) for one in training) for phone in "abcd")]
    assert counted == dict(enumerate(expected))
    beam = vinn("evaluate", run, BEAM, "--format", "json").json()
    assert beam["error"] == read_result(run)["ngram_error"] != read_result(run)["error"]
    shutil.rmtree(manifest.parent)
    audio = write_audio(tmp_path / "one.wav", speak("cab"))
    assert vinn("transcribe", run, audio, BEAM, "--whole").status == 0
    outcome = vinn("transcribe", run, audio, BEAM, "decoding.lm_order=3")
    assert "holds no 3-gram, and counting one needs the corpus" in outcome.err


def test_a_run_without_an_ngram_counts_one_on_its_corpus(vinn, trained, tmp_path):
    audio = write_audio(tmp_path / "one.wav", speak("cab"))
    assert vinn("transcribe", trained["gauss"], audio, BEAM, "--whole").out.endswith("\tc a b\n")


def test_results_gives_a_line_for_each_run(train, tmp_path):
    assert vinn_cli.results(tmp_path).empty
    train("-m", "row=l2,later/dropout", "seed=0,1", "trainer.max_epochs=1")
    frame = vinn_cli.results(tmp_path / "runs")
    assert frame.groupby("row")["seed"].sum().to_dict() == {"l2": 1, "later/dropout": 1}
    assert list(frame["error"]) == [read_result(Path(path))["error"] for path in frame["path"]]
    assert set(frame["optimizer.lr"]) == {0.003, 0.00181}
