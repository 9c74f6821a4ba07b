"""Runs whose posterior is fitted after training, and runs with noise in some blocks only."""

import shutil
import sys

import numpy as np
import pytest
import torch
from helpers import (
    fingerprint,
    only_run,
    read_history,
    read_result,
    save_listings,
    small_run,
    snapshot,
    speak,
    write_audio,
)

import vinn_cli
from vinn_cli.backends.cpu.update import FusedUpdate
from vinn_cli.backends.reference.engine import ReferenceEngine
from vinn_cli.evaluation.provenance import training_corpus
from vinn_cli.main import main
from vinn_cli.model.storage import load
from vinn_cli.runs.folder import CHECKPOINT, MODEL, RunFolder
from vinn_cli.training.dataset import build_dataset
from vinn_cli.training.post_hoc import PostHocTraining

METHODS = ("temperature", "laplace", "swag")
LENGTH = ["trainer.max_epochs=30", "trainer.schedule_epochs=30", "optimizer.lr=0.03"]


def run_of(runs, method):
    (folder,) = runs.glob(f"*-{method}*")
    return folder


def learner_and_dataset(run):
    folder = RunFolder(run)
    learner = load(folder, settings := folder.read_settings()).learner
    return learner, build_dataset(learner, training_corpus(folder, settings))


@pytest.fixture(scope="module")
def runs(trained, manifest, tmp_path_factory):
    """The three rows, beside the point estimate that was there before them."""
    runs = tmp_path_factory.mktemp("post_hoc")
    point = shutil.copytree(trained["delta"], runs / trained["delta"].name)
    before = snapshot(point)
    rows = ",".join(f"later/{method}" for method in METHODS)
    assert main(["train", "-m", *small_run(manifest, runs), *LENGTH, f"row={rows}"]) == 0
    unchanged = {path: content for path, content in before.items() if path.name != "train.log"}
    assert unchanged.items() <= snapshot(point).items() and len([*runs.glob("[!.]*")]) == 4
    return runs


@pytest.fixture
def lab(tmp_path, monkeypatch):
    for page in ("tutorial.md", "own-method.md"):
        save_listings(page, tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path / "lab"
    for name in ("blank_bias", "row_noise", "hooks", "lab"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("method", METHODS)
def test_a_row_trains_the_point_estimate_that_it_lacks(train, runs, tmp_path, method):
    assert train(*LENGTH, f"row=later/{method}").status == 0
    for name in (method, "maximum_likelihood"):
        assert fingerprint(run_of(tmp_path / "runs", name)) == fingerprint(run_of(runs, name))
    result, point = (read_result(run_of(runs, name)) for name in (method, "maximum_likelihood"))
    assert (result["row"], result["point_estimate"]) == (f"later/{method}", point["id"])
    assert result["seconds"] == pytest.approx(point["seconds"] + result["post_hoc_seconds"])
    assert "Already finished" in train(*LENGTH, f"row=later/{method}").err


def test_a_temperature_divides_the_logits_and_keeps_the_best_path(vinn, runs):
    scaled, point = run_of(runs, "temperature"), run_of(runs, "maximum_likelihood")
    assert (scaled / "test.tsv").read_bytes() == (point / "test.tsv").read_bytes()
    temperature = read_result(scaled)["fitted"]["temperature"]
    ours, theirs = (vinn_cli.load(r).log_probs(speak("cab"), whole=True) for r in (scaled, point))
    np.testing.assert_allclose(ours, torch.tensor(theirs / temperature).log_softmax(1), atol=1e-4)
    valid = [vinn("evaluate", r, "--split", "valid", "--format", "json") for r in (scaled, point)]
    assert valid[0].json()["nll"] < valid[1].json()["nll"]


def test_laplace_sums_each_utterances_squared_gradient(runs):
    learner, dataset = learner_and_dataset(run_of(runs, "laplace"))
    model, engine = learner.model(), ReferenceEngine(learner.network)
    gradients = [
        engine.loss_and_gradient(model.weights.double(), model.batch([example])).gradient
        for example in dataset.train
    ]
    fisher = torch.stack(gradients).square().sum(dim=0)
    torch.testing.assert_close(learner.posterior.fisher.double(), fisher, rtol=0.01, atol=1e-9)


def test_swag_averages_epochs_at_a_constant_rate_through_the_kernel(runs, monkeypatch):
    point = RunFolder(run_of(runs, "maximum_likelihood"))
    finished, dataset = learner_and_dataset(run_of(runs, "swag"))
    weights = torch.tensor(point.read_model().values["posterior/mean"])
    learner = type(finished)(
        finished.settings, finished.alphabet, finished.inputs.standardiser, weights
    )
    shares, begin = [], FusedUpdate.begin

    def watched(self, noise, rate_share, weight_share=None):
        if weight_share is not None:  # the kernel's self-check gives none
            shares.append(rate_share)
        begin(self, noise, rate_share)

    monkeypatch.setattr(FusedUpdate, "begin", watched)
    training = PostHocTraining(learner, dataset, point.read_history())
    path = [weights, *(learner.posterior.mean.detach().clone() for _ in training.epochs())]
    assert shares == [finished.settings.posterior.lr_share] * 10
    torch.testing.assert_close(finished.model().weights, torch.stack(path).mean(dim=0))
    history = read_history(run_of(runs, "swag"))
    assert history[:30] == read_history(point.path) and history[-1]["epoch"] == "40"


def test_swag_resumes(train, runs, tmp_path, monkeypatch):
    write = RunFolder.write_arrays

    def interrupted(self, name, arrays):
        write(self, name, arrays)
        if len(arrays.notes["history"]) == 34:
            raise OSError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "write_arrays", interrupted)
        assert train(*LENGTH, "row=later/swag").status == 1
    assert "Resuming after epoch 34" in train(*LENGTH, "row=later/swag").err
    assert fingerprint(run_of(tmp_path / "runs", "swag")) == fingerprint(run_of(runs, "swag"))


def test_a_damaged_fit_is_made_again_and_a_longer_point_estimate_gets_its_own(train, tmp_path):
    assert train("row=later/temperature").status == 0
    run = run_of(tmp_path / "runs", "temperature")
    before = fingerprint(run)
    (run / MODEL).write_bytes(b"")
    assert train("row=later/temperature").status == 0 and fingerprint(run) == before
    assert train("row=later/temperature", "trainer.max_epochs=4").status == 0
    assert len([*(tmp_path / "runs").glob("*temperature*")]) == 2 and fingerprint(run) == before


@pytest.mark.parametrize("method", METHODS)
def test_draws_pruning_and_export(vinn, runs, tmp_path, method):
    run, audio = run_of(runs, method), write_audio(tmp_path / "one.wav", speak("cab"))
    mean = vinn("evaluate", run, "--format", "json").json()
    drawn = vinn("evaluate", run, "--samples", "4", "--format", "json")
    if method == "temperature":
        assert "needs a posterior with a spread" in drawn.err
    else:
        assert drawn.json()["nll"] != mean["nll"]
    words = ["prune", run, "--format", "json", "--thresholds"]
    whole, pruned = vinn(*words, "0,0.2").json()
    assert whole["error"] == mean["error"] and pruned["share"] < 1
    assert vinn(*words, "0", "--save", "pruned").status == 0
    assert vinn("evaluate", "pruned", "--format", "json").json()["nll"] == mean["nll"]
    assert "leave out --retrain" in vinn(*words, "0", "--retrain").err
    assert vinn("export", run, "--output", "model.vinn").status == 0
    assert vinn_cli.load("model.vinn").transcribe(audio, whole=True) == ["c", "a", "b"]


def test_exported_files_keep_the_temperature(vinn, runs):
    onnxruntime = pytest.importorskip("onnxruntime")
    samples, outputs = speak("cab").astype(np.float32), {}
    for name in ("temperature", "maximum_likelihood"):
        for suffix in ("vinn", "onnx"):
            assert vinn("export", run_of(runs, name), "--output", f"{name}.{suffix}").status == 0
        session = onnxruntime.InferenceSession(f"{name}.onnx")
        outputs[name] = [
            session.run(None, {session.get_inputs()[0].name: samples})[0],
            vinn_cli.load(f"{name}.vinn").log_probs(samples, whole=True),
        ]
    temperature = read_result(run_of(runs, "temperature"))["fitted"]["temperature"]
    assert abs(temperature - 1) > 0.05
    for ours, theirs in zip(*outputs.values(), strict=True):
        expected = torch.tensor(theirs / temperature).log_softmax(-1)
        np.testing.assert_allclose(ours, expected, atol=2e-3)


@pytest.mark.parametrize("protocol", ["paper", "modern"])
def test_every_protocol_and_another_point_estimate(vinn, manifest, tmp_path, protocol):
    words = [word for word in small_run(manifest, tmp_path / "runs") if "model." not in word]
    words += [f"protocol={protocol}", "trainer.max_epochs=1", "row=l2"]
    words += ["model.size=8"] if protocol == "modern" else []
    assert vinn("train", *words).status == 0
    assert vinn("train", "-m", *words, "posterior=temperature,laplace").status == 0
    assert vinn("train", *words, "posterior=swag", "posterior.epochs=2").status == 0
    results = [read_result(run) for run in (tmp_path / "runs").glob("[!.]*")]
    point = read_result(run_of(tmp_path / "runs", "l2"))
    assert sorted(r["point_estimate"] == point["id"] for r in results) == [False, True, True, True]


def test_mistakes_are_refused_before_the_point_estimate_is_trained(train, tmp_path):
    assert "no block of weights matches x*" in train("row=later/laplace", "posterior.blocks=x*").err
    assert "has no setting posterior.blocks" in train("posterior=ivon", "posterior.blocks=x*").err
    assert "leave out posterior.blocks" in train("prior=previous", "posterior.blocks=x*").err
    assert not [*tmp_path.glob("runs/*")]
    failed = train("row=later/temperature", "optimizer=sgd", "optimizer.lr=1e38")
    assert "its point estimate failed" in failed.err


@pytest.mark.parametrize("row", ["adaptive_weight_noise", "later/dropout", "later/spike_slab"])
def test_noise_in_some_blocks(train, vinn, tmp_path, row):
    assert train(f"row={row}", "posterior.blocks=[output.*,0.0.bias]").status == 0
    run = only_run(tmp_path / "runs")
    noisy = [name for name, sigma in vinn_cli.load(run).sigma.items() if sigma.any()]
    assert set(noisy) <= {"0.0.bias", "output.weight", "output.bias"} and "output.weight" in noisy
    assert read_result(run)["ratio"] is None
    assert vinn("evaluate", run, "--samples", "2").status == 0
    assert vinn("prune", run, "--thresholds", "0.5", "--retrain", "--save", "pruned").status == 0
    assert vinn("export", run, "--output", "model.vinn").status == 0
    assert (tmp_path / "model.vinn").stat().st_size < 2 * read_result(run)["weights"] + 4000
    assert train(f"trainer.init_from={run}", runs="warm").status == 0
    if row == "adaptive_weight_noise":
        refusal = train(f"trainer.init_from={run}", "prior=previous", runs="warm").err
        assert "needs a sigma for every weight" in refusal


def test_the_manuals_posterior_has_a_sigma_for_each_row(train, lab, tmp_path):
    assert len((lab / "row_noise.py").read_text().splitlines()) < 30
    for runs, words in (("all", []), ("some", ["posterior.blocks=output.*"])):
        assert train("--config-dir", lab, "posterior=row_sigma", *words, runs=runs).status == 0
        sigma = vinn_cli.load(only_run(tmp_path / runs), trust_code=True).sigma
        by_row = sigma["output.weight"]
        assert not np.ptp(by_row, axis=1).any() and len(set(by_row[:, 0])) == len(by_row)
        assert sigma["0.0.input"].any() == (runs == "all")


def test_the_manuals_post_hoc_row(train, vinn, lab, tmp_path):
    assert ", bias " in train("--config-dir", lab, "row=blank_bias").out
    run = run_of(tmp_path / "runs", "blank_bias")
    point = read_result(run_of(tmp_path / "runs", "maximum_likelihood"))
    assert (read_result(run)["title"], point["title"]) == ("Blank bias", None)
    assert read_result(run)["fitted"]["bias"] != 0
    for name in ("model.vinn", "model.onnx"):
        refusal = vinn("export", run, "--trust-code", "--output", name).err
        assert "by more than a temperature" in refusal and not (tmp_path / name).exists()


def test_lower_limits_keep_a_fitted_run_and_its_scorings(train, vinn, tmp_path):
    assert train("row=later/temperature").status == 0
    run = run_of(tmp_path / "runs", "temperature")
    assert vinn("evaluate", run, "--save", "clean").status == 0
    before = snapshot(run)
    del before[run / "train.log"]
    assert train("row=later/temperature", "trainer.max_epochs=1").status == 0
    assert before.items() <= snapshot(run).items()


def test_laplace_leaves_a_networks_batch_statistics_alone(train, lab, tmp_path):
    assert train("--config-dir", lab, "model=conv_gru", "row=later/laplace").status == 0
    ours, theirs = (
        RunFolder(run_of(tmp_path / "runs", name)).read_model().values
        for name in ("laplace", "maximum_likelihood")
    )
    buffers = [name for name in theirs if "norm" in name]
    assert buffers and all(np.array_equal(ours[name], theirs[name]) for name in buffers)
    assert ours["posterior/fisher"].any()


def test_a_custom_posterior_gets_the_point_estimates_own_defaults(train, lab, tmp_path):
    words = ["--config-dir", lab, "protocol=modern", "row=l2", "decoding.lm_beside=false"]
    assert train(*words).status == train(*words, "posterior=blank_bias").status == 0
    results = [read_result(run) for run in (tmp_path / "runs").glob("[!.]*")]
    assert [result["settings"]["prior"]["var"] for result in results] == [0.03, 0.03]


HOOKS = """
import torch
from row_noise import RowSigma

class Counting(RowSigma):
    def __init__(self, weights, prior):
        super().__init__(weights, prior, 0.05)
        self.register_buffer("epochs", torch.zeros(()))

    def after_epoch(self):
        self.epochs += 1

    def fit(self, data):
        gradient = next(data.train[:1].gradients(self.mean))
        assert gradient.shape == self.mean.shape
        valid = len(data.valid.losses(self.mean))
        return {"epochs": self.epochs, "train": len(data.train), "valid": valid}

class Misshapen(Counting):
    def logits(self, logits):
        return logits[:, 1:]
"""


@pytest.mark.parametrize("words", [[], ["posterior.blocks=output.*"]])
def test_a_trained_posterior_gets_the_hooks_and_resumes_their_state(train, lab, tmp_path, words):
    (lab / "hooks.py").write_text(HOOKS)
    for name in ("Counting", "Misshapen"):
        (lab / f"posterior/{name.lower()}.yaml").write_text(f"_target_: hooks.{name}")
    for epochs in (2, 4):
        outcome = train(
            "--config-dir", lab, "posterior=counting", f"trainer.max_epochs={epochs}", *words
        )
        assert outcome.status == 0, outcome.err
    result = read_result(run := only_run(tmp_path / "runs"))
    assert result["fitted"] == {"epochs": result["epochs"], "train": 24, "valid": 6}
    state = RunFolder(run).read_arrays(CHECKPOINT).values
    assert state[f"posterior/{'inner.' * len(words)}epochs"] == 4
    refusal = train("--config-dir", lab, "posterior=misshapen", *words).err
    assert "logits(logits) returned Tensor of shape [3, 4]; expected" in refusal
