import csv
import shutil

import numpy as np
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

from vinn_cli.runs.folder import MODEL, Arrays, RunFolder


@pytest.mark.parametrize("posterior", ["delta", "gauss", "spike_slab"])
def test_evaluate_repeats_the_result(vinn, trained, tmp_path, posterior):
    run = trained[posterior]
    record = vinn("evaluate", run, "--format", "json", "--output", "out.tsv").json()
    assert record["error"] == read_result(run)["error"]
    assert without_confidences(tmp_path / "out.tsv") == (run / "test.tsv").read_bytes()


def test_evaluate_scores_all_of_a_manifest_without_splits(vinn, trained, tmp_path):
    write_audio(tmp_path / "new.flac", speak("abd", rate=16000), 16000)
    (tmp_path / "new.csv").write_text("path,phones\nnew.flac,a b d z\n")
    outcome = vinn("evaluate", trained["gauss"], "data=manifest", "data.path=new.csv")
    assert outcome.status == 0 and "scored as errors: z" in outcome.err
    record = vinn("evaluate", trained["gauss"], "data.path=new.csv", "--format", "json").json()
    assert (record["utterances"], record["labels"]) == (1, 4)
    assert record["error"] >= 25


def test_transcribe_needs_only_the_moved_folder(vinn, trained, manifest, tmp_path, monkeypatch):
    moved = shutil.copytree(trained["gauss"], tmp_path / "moved é")
    config = moved / "config.yaml"
    config.write_text(config.read_text().replace(str(manifest), "/gone/tones.tsv"))
    monkeypatch.setenv("VINN_CACHE_DIR", str(tmp_path / "empty"))
    write_audio(tmp_path / "one.wav", speak("cab"))
    (tmp_path / "bad.wav").write_text("no audio")
    outcome = vinn("transcribe", moved, "bad.wav", "one.wav", "--whole")
    assert outcome.out == "one.wav\tc a b\n"
    assert outcome.status == 1 and "bad.wav: not audio" in outcome.err


def test_confidence_falls_as_the_posterior_widens(vinn, trained, tmp_path):
    wide = RunFolder(shutil.copytree(trained["gauss"], tmp_path / "wide"))
    arrays, notes = wide.read_arrays(MODEL)
    arrays["posterior/spread"] = np.zeros_like(arrays["posterior/spread"])  # sigma = 1
    wide.write_arrays(MODEL, Arrays(arrays, notes))
    write_audio(tmp_path / "one.wav", speak("cab"))
    sure, doubtful, again = (
        vinn("transcribe", run, "one.wav", "--samples", "16", "--whole").out.split("\t")
        for run in (trained["gauss"], wide.path, wide.path)
    )
    assert sure[1] == "c a b" and 0 <= float(doubtful[2]) < 0.8 < float(sure[2]) <= 1
    assert again == doubtful


@pytest.mark.parametrize("posterior", ["gauss", "spike_slab"])
def test_evaluate_gives_each_utterance_a_confidence(vinn, trained, tmp_path, posterior):
    words = ["--samples", "4", "--format", "json", "--output", "out.tsv"]
    record = vinn("evaluate", trained[posterior], *words).json()
    with (tmp_path / "out.tsv").open() as file:
        confidences = [float(row["confidence"]) for row in csv.DictReader(file, delimiter="\t")]
    assert len(confidences) == 8 and all(0 <= value <= 1 for value in confidences)
    assert record["samples"] == 4 and "confidence_correlation" in record


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["evaluate", "delta", "--samples", "4"], "this run's is a single point"),
        (["evaluate", "gauss", "--samples", "1"], "2 or more"),
        (["evaluate", "gauss", "--samples", "1000000000"], "the limit is 1000"),
        (["evaluate", "gauss", "model.size=3"], "fixed by training"),
        (["evaluate", "nowhere"], "not a run folder"),
        (["transcribe", "gauss", "absent.wav"], "absent.wav: No such file"),
        (["prune", "gauss", "--thresholds", "0,nan"], "0 or more"),
        (["prune", "spike_slab", "--thresholds", "2"], "probabilities"),
        (["prune", "gauss", "--save", "delta"], "new or empty folder"),
    ],
)
def test_misuse_is_explained(vinn, trained, words, cause):
    outcome = vinn(*(trained.get(word, word) for word in words))
    assert outcome.status == 1 and cause in outcome.err


def test_pruning_counts_the_weights_above_each_threshold(vinn, trained):
    arrays, _ = RunFolder(trained["gauss"]).read_arrays(MODEL)
    snr = np.abs(arrays["posterior/mean"]) / np.exp(arrays["posterior/spread"])
    words = ["--thresholds", "0,1,1000", "--format", "json"]
    none, some, everything = vinn("prune", trained["gauss"], *words).json()
    assert [line["weights"] for line in (none, some, everything)] == [len(snr), sum(snr >= 1), 0]
    assert some["share"] == pytest.approx(np.mean(snr >= 1))
    assert none["error"] == none["magnitude_error"] == read_result(trained["gauss"])["error"]
    assert everything["error"] == everything["magnitude_error"] == 100


def test_a_delta_run_is_pruned_by_magnitude(vinn, trained):
    lines = vinn(
        "prune", trained["delta"], "--thresholds", "0.1,0.4,0.8", "--format", "json"
    ).json()
    assert [line["error"] for line in lines] == [line["magnitude_error"] for line in lines]
    assert lines[0]["weights"] > lines[1]["weights"] > lines[2]["weights"]


@pytest.mark.parametrize(("posterior", "threshold"), [("gauss", 2), ("spike_slab", 1e-12)])
def test_a_retrained_model_keeps_its_zeros_and_is_a_run_of_its_own(
    vinn, trained, tmp_path, posterior, threshold
):
    original = shutil.copytree(trained[posterior], tmp_path / "runs/original")
    before = snapshot(original)
    words = ["--thresholds", threshold, "--retrain", "--save", "runs/small", "--format", "json"]
    (line,) = vinn("prune", original, *words).json()
    assert snapshot(original) == before
    mean = RunFolder(tmp_path / "runs/small").read_arrays(MODEL)[0]["posterior/mean"]
    assert 0 < np.count_nonzero(mean) == line["weights"] < len(mean)
    assert 1 <= line["retrained_epochs"] <= read_result(tmp_path / "runs/small")["epochs_run"] == 15
    record = vinn("evaluate", "runs/small", "--format", "json").json()
    assert record["error"] == line["retrained_error"]
    write_audio(tmp_path / "one.wav", speak("cab"))
    assert vinn("transcribe", "runs/small", "one.wav").out.startswith("one.wav\t")
    lines = vinn("report", "runs", "--format", "json").json()
    assert [line["seeds"] for line in lines if line["seeds"]] == [1, 1]


def test_pruning_refuses_a_corpus_that_has_changed(vinn, tmp_path):
    manifest = write_corpus(tmp_path)
    vinn("train", "data=manifest", f"data.path={manifest}", "trainer.max_epochs=1")
    write_audio(tmp_path / "audio/train0.wav", speak("dddd"))
    outcome = vinn("prune", only_run(tmp_path / "results/runs"))
    assert outcome.status == 1 and "has changed" in outcome.err


def test_a_pruned_run_records_its_decoder_and_its_sources_state(train, vinn, tmp_path):
    train()
    run = only_run(tmp_path / "runs")
    vinn("prune", run, "--thresholds", "1", "--save", "runs/a", "decoding.method=prefix_search")
    assert read_result(tmp_path / "runs/a")["settings"]["decoding"]["method"] == "prefix_search"
    vinn("prune", run, "--thresholds", "1", "--save", "runs/b")
    train("trainer.max_epochs=6")
    vinn("prune", run, "--thresholds", "1", "--save", "runs/c", "--plots", "figures")
    assert len({read_result(tmp_path / "runs" / name)["id"] for name in "abc"}) == 3
    lines = vinn("report", "runs", "--format", "json", "--plots", "figures").json()
    assert [line["seeds"] for line in lines if line["seeds"]] == [1] * 4
    drawn = {path.name for path in (tmp_path / "figures").iterdir()}
    assert {"pruning.png", "tones-lstm-quick-weights-left.png"} < drawn


def test_the_cache_is_shown_and_cleared_without_touching_other_files(
    vinn, manifest, tmp_path, monkeypatch
):
    monkeypatch.setenv("VINN_CACHE_DIR", str(tmp_path))
    (tmp_path / "features/mine").mkdir(parents=True)
    vinn("prepare", "data=manifest", f"data.path={manifest}")
    (line,) = vinn("cache", "--format", "json").json()
    assert line["kind"] == "features" and line["megabytes"] > 0.1
    assert vinn("cache", "--clear", "kernels", "--format", "json").json() == []
    assert "cleared" in vinn("cache", "--clear").out
    assert (tmp_path / "features/mine").exists()
    assert [path.name for path in tmp_path.glob("features/fbank-*/*")] == [".lock"]
