"""Likelihoods, confidences and times, through the commands and `vinn_cli.load`."""

import csv
import itertools
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from helpers import speak, write_audio
from scipy.special import log_softmax

import vinn_cli
from vinn_cli.decoding import calibration
from vinn_cli.decoding.ctc import collapsed
from vinn_cli.decoding.error_rate import score
from vinn_cli.decoding.label_spans import spans_of
from vinn_cli.runs.folder import MODEL, RunFolder


def test_nll_is_the_ctc_loss_of_a_delta_runs_probabilities(vinn, trained, manifest, tmp_path):
    model, nats, phones = vinn_cli.load(trained["delta"]), 0, 0
    with manifest.open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["split"] == "test"]
    for row in rows:
        log_probs = torch.tensor(model.log_probs(manifest.parent / row["path"], whole=True))
        labels = torch.tensor([model.phones.index(phone) + 1 for phone in row["phones"].split()])
        lengths = (len(log_probs),), (len(labels),)
        nats += torch.nn.functional.ctc_loss(log_probs, labels, *lengths, reduction="sum").item()
        phones += len(labels)
    record = vinn("evaluate", trained["delta"], "--format", "json", "--plots", "figures").json()
    assert record["nll"] == pytest.approx(nats / phones, rel=1e-3)
    gaps = [
        own["phones"] * abs(own["confidence"] - own["accuracy"]) for own in record["reliability"]
    ]
    decoded = phones - record["deletions"] + record["insertions"]
    assert record["ece"] == pytest.approx(sum(gaps) / decoded)
    assert {file.stem for file in tmp_path.glob("figures/*.png")} == {
        "reliability",
        "risk-coverage",
    }


def test_evaluate_gives_a_file_the_confidence_that_transcribe_does(
    vinn, trained, manifest, tmp_path
):
    vinn("export", trained["gauss"], "--output", "m.vinn")
    vinn("evaluate", "m.vinn", f"data.path={manifest}", "--output", "out.tsv")
    with (tmp_path / "out.tsv").open() as file:
        row = next(row for row in csv.DictReader(file, delimiter="\t") if "test0" in row["id"])
    audio = manifest.parent / "audio/test0.wav"
    (record,) = vinn("transcribe", "m.vinn", audio, "--format=json", "--whole").json()
    mean = np.mean([phone["confidence"] for phone in record["phones"]])
    assert [record["confidence"], mean] == pytest.approx([float(row["confidence"])] * 2, abs=1e-3)


def test_calibration_error_is_zero_when_calibrated_and_else_the_gap():
    random = np.random.default_rng(0)
    confidences = random.uniform(0.2, 1, 200_000)
    for gap in (0, 0.2):
        right = random.random(len(confidences)) < confidences - gap
        bins = calibration.reliability(calibration.tallied(confidences, right))
        assert calibration.calibration_error(bins) == pytest.approx(gap, abs=0.005)
    assert calibration.are_right(score("", "abcde", "axcdfe")).tolist() == [1, 0, 1, 1, 0, 1]


@pytest.mark.parametrize("labels", [(1,), (1, 1), (2, 1, 2), (1, 2, 2)])
def test_spans_are_those_of_the_likeliest_path(labels):
    log_probs = log_softmax(np.random.default_rng(len(labels)).normal(size=(6, 3)), axis=1)
    paths = [
        p for p in map(np.array, itertools.product(range(3), repeat=6)) if collapsed(p) == labels
    ]
    rebuilt = np.zeros(6, int)
    for label, (start, end) in zip(labels, spans_of(labels, log_probs), strict=True):
        rebuilt[start:end] = label
    assert rebuilt.tolist() == max(paths, key=lambda path: log_probs[range(6), path].sum()).tolist()


def test_json_and_ctm_give_each_phones_time_and_confidence(vinn, trained, tmp_path):
    write_audio(tmp_path / "a b.wav", speak("cab"))
    (record,) = vinn("transcribe", trained["gauss"], "a b.wav", "--format=json", "--whole").json()
    assert [own["phone"] for own in record["phones"]] == ["c", "a", "b"]
    middles = [(own["start"] + own["end"]) / 2 for own in record["phones"]]
    assert middles == pytest.approx([0.12, 0.3, 0.48], abs=0.12)
    ctm = vinn("transcribe", trained["gauss"], "a b.wav", "--format=ctm", "--whole").out
    for line, own in zip(ctm.splitlines(), record["phones"], strict=True):
        name, channel, start, length, phone, confidence = line.split()
        assert (name, channel, phone) == ("a_b", "1", own["phone"])
        expected = own["start"], own["end"] - own["start"], own["confidence"]
        assert (float(start), float(length), float(confidence)) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("loudness", [0, 0.01])
def test_silence_and_noise_are_not_sure(vinn, trained, tmp_path, loudness):
    write_audio(tmp_path / "none.wav", loudness * np.random.default_rng(0).normal(size=8000))
    outcome = vinn("transcribe", trained["gauss"], "none.wav", "--samples", "8", "--whole")
    assert float(outcome.out.split("\t")[2]) < 0.9
    assert ("digital silence" in outcome.err) == (not loudness)


def test_a_loaded_run_takes_paths_and_arrays_and_shows_its_blocks(trained, tmp_path):
    model, samples = vinn_cli.load(str(trained["gauss"])), speak("dab")
    path = write_audio(tmp_path / "one.wav", samples, subtype="FLOAT")
    transcribe, log_probs = (partial(f, whole=True) for f in (model.transcribe, model.log_probs))
    assert transcribe(path) == transcribe(speak("dab", 16000), 16000) == list("dab")
    for array in (samples, torch.tensor(samples)[None], np.c_[samples, samples]):
        np.testing.assert_allclose(log_probs(array), log_probs(path), atol=1e-4)
    assert transcribe((samples * 32767).astype(np.int16)) == list("dab")
    probabilities = np.exp(log_probs(path, samples=4))
    assert probabilities.shape[1] == 5 and probabilities.sum(axis=1) == pytest.approx(1, abs=1e-5)
    stored = RunFolder(trained["gauss"]).read_arrays(MODEL).values
    mean, sigma = (
        np.concatenate([b.ravel() for b in own.values()]) for own in (model.mean, model.sigma)
    )
    np.testing.assert_array_equal(mean, stored["posterior/mean"])
    np.testing.assert_allclose(sigma, np.exp(stored["posterior/spread"]), rtol=1e-6)
    with pytest.raises(ValueError, match="expected samples"):
        model.transcribe(np.zeros((2, 2, 2)))


def test_importing_the_package_stays_cheap():
    program = "import sys, vinn_cli; assert not {'torch', 'numpy', 'hydra'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
