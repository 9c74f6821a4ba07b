import csv
import math

import numpy as np
import pytest
from helpers import (
    fingerprint,
    only_run,
    rate_for,
    read_history,
    read_result,
    small_run,
    speak,
    write_audio,
    write_corpus,
)

from vinn_cli.compose.overrides import resolve
from vinn_cli.experiments import results
from vinn_cli.model.learner import Learner
from vinn_cli.model.storage import load
from vinn_cli.runs.folder import MODEL, RunFolder

TINY_PAPER = ["protocol=paper", "model.cells=[1,2,2]", "model.tanh_sizes=[2,2]"]


def paper_run(vinn, manifest, *words):
    outcome = vinn(
        *("train", *TINY_PAPER, "data=manifest", f"data.path={manifest}", "runs_dir=runs"),
        *("trainer.max_epochs=1", *words),
    )
    assert outcome.status == 0, outcome.err


@pytest.mark.parametrize("posterior", ["delta", "gauss", "spike_slab"])
def test_each_posterior_learns_the_tones(trained, posterior):
    assert float(read_history(trained[posterior])[0]["valid_error"]) > 60
    assert read_result(trained[posterior])["error"] < 15


def test_the_result_agrees_with_the_files_beside_it(trained, manifest):
    result, history = read_result(trained["gauss"]), read_history(trained["gauss"])
    with manifest.open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    phones = {
        split: sum(len(row["phones"].split()) for row in rows if row["split"] == split)
        for split in ("train", "test")
    }
    _, errors, labels, _ = RunFolder(trained["gauss"]).read_test_errors()
    assert result["error"] == pytest.approx(100 * errors.sum() / phones["test"])
    assert result["test_labels"] == labels.sum() == phones["test"]
    assert result["utterances"] == {"train": 24, "valid": 6, "test": 8}
    assert result["complexity_weight"] == pytest.approx(phones["train"] / 140_000)
    length = result["error_nats"] + result["complexity_nats"]
    assert result["ratio"] == pytest.approx(length / (phones["train"] * math.log(4)))
    best = history[result["epochs"] - 1]
    assert float(best["valid_error"]) == min(float(line["valid_error"]) for line in history)
    assert result["complexity_nats"] == pytest.approx(float(best["complexity_nats"]))
    assert {"train_seconds", "prior_mean", "prior_var", "sigma_q50"} <= best.keys()
    assert sum(result["snr_histogram"]["counts"]) == result["weights"]
    assert read_result(trained["delta"])["ratio"] is None


def test_the_best_checkpoint_is_restored_and_the_test_set_scored_once(train, tmp_path, monkeypatch):
    scored, evaluate = [], results.evaluate
    monkeypatch.setattr(results, "evaluate", lambda *a: scored.append(1) or evaluate(*a))
    unsteady = ["row=maximum_likelihood", "optimizer.lr=3", "trainer.max_epochs=99"]
    train(*unsteady, "trainer.patience=3")
    assert len(scored) == 1
    result = read_result(only_run(tmp_path / "runs"))
    assert result["epochs"] < result["epochs_run"] < 99
    train(*unsteady, f"trainer.max_epochs={result['epochs']}", runs="short")
    assert (
        fingerprint(only_run(tmp_path / "runs"))[2] == fingerprint(only_run(tmp_path / "short"))[2]
    )


def test_the_seed_decides_the_result(train, tmp_path):
    for runs, seed in (("one", 0), ("again", 0), ("other", 1)):
        train(f"seed={seed}", runs=runs)
    one, again, other = (fingerprint(only_run(tmp_path / n)) for n in ("one", "again", "other"))
    assert one == again
    assert one[1] != other[1]


@pytest.mark.parametrize("model", ["lstm", "rnn"])
def test_plain_and_compiled_training_agree(train, tmp_path, model):
    losses = []
    for kernels in ("plain", "compiled"):
        train(f"model={model}", "model.layers=2", f"trainer.kernels={kernels}", runs=kernels)
        losses.append([float(x["valid_loss"]) for x in read_history(only_run(tmp_path / kernels))])
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


def test_a_diverged_run_fails_cleanly_and_keeps_its_best_checkpoint(train, vinn, tmp_path):
    # Each step overshoots the narrow prior further, until the weights overflow.
    outcome = train(
        *("row=l2", "prior.var=1e-3", "optimizer=sgd", "optimizer.lr=0.5"),
        *("trainer.complexity_weight=1", "trainer.max_gradient_norm=null", "trainer.max_epochs=30"),
    )
    folder = RunFolder(only_run(tmp_path / "runs"))
    result = read_result(folder.path)
    assert outcome.status == 1
    assert "no longer finite" in outcome.err and "Traceback" not in outcome.err
    assert (result["status"], result["error"]) == ("failed", None)
    assert "no longer finite" in result["reason"]
    assert load(folder, folder.read_settings()).model.weights.isfinite().all()
    lines = vinn("report", "runs", "--format", "json").json()
    assert [line["status"] for line in lines if line["status"] != "missing"] == ["failed"]


def test_short_utterances_are_skipped_in_training_and_scored_in_testing(vinn, tmp_path):
    manifest = write_corpus(tmp_path)
    write_audio(tmp_path / "short.wav", speak("a")[:500])
    write_audio(tmp_path / "brief.wav", speak("b")[:500])
    with manifest.open("a") as file:
        file.write("short.wav\ta a a b\tx\ttrain\nbrief.wav\ta b c d novel\ty\ttest\n")
    outcome = vinn("train", "data=manifest", f"data.path={manifest}", "trainer.max_epochs=1")
    assert "skipped 1 of 25" in outcome.err
    assert "phones that training lacks, scored as errors: novel" in outcome.err
    folder = only_run(tmp_path / "results/runs")
    assert read_result(folder)["utterances"] == {"train": 24, "valid": 6, "test": 9}
    names, errors, labels, _ = RunFolder(folder).read_test_errors()
    assert labels[names.index("brief.wav")] == 5 and errors[names.index("brief.wav")] >= 3


def test_a_learned_sigma_under_a_uniform_prior_is_capped_with_a_warning(train, tmp_path):
    outcome = train("prior=uniform", "optimizer.sigma_lr=1", "trainer.complexity_weight=100")
    assert "grows without bound" in outcome.err
    assert float(read_history(only_run(tmp_path / "runs"))[-1]["sigma_q95"]) == 1


def test_spike_and_slabs_sigma_moves_at_its_share_of_the_rate(train, tmp_path):
    pair, rates = ["posterior=spike_slab", "prior=spike_slab"], {"a": (0.5, 0.02), "b": (1, 0.01)}
    for runs, (share, rate) in rates.items():
        train(*pair, f"posterior.sigma_lr_share={share}", f"optimizer.sigma_lr={rate}", runs=runs)
    assert fingerprint(only_run(tmp_path / "a"))[2] == fingerprint(only_run(tmp_path / "b"))[2]


def test_the_paper_protocol_has_the_papers_settings():
    settings = resolve({"protocol": "paper", "data": "timit", "data.root": "x"})
    trainer, optimizer = settings.trainer, settings.optimizer
    assert (trainer.batch_size, trainer.samples, trainer.complexity_weight) == (1, 1, 1)
    assert (trainer.patience, trainer.select, trainer.max_epochs) == (100, "loss", None)
    assert (trainer.schedule_epochs, trainer.max_gradient_norm) == (None, None)
    assert (optimizer.name, optimizer.lr, optimizer.momentum) == ("sgd", 1e-4, 0.9)
    assert (optimizer.sigma_lr, optimizer.sigma_space) == (1e-4, "linear")
    assert (settings.posterior.estimator, settings.posterior.init_sigma) == ("fisher", 0.075)
    assert (settings.features.window, settings.features.hop) == (254, 127)
    assert (settings.decoding.method, settings.decoding.blank_threshold) == ("prefix_search", 0.995)
    assert (settings.data.split, settings.model.gradient_clip) == ("graves", 1)
    weights = Learner(settings, list(map(str, range(39))), np.ones((2, 128))).model().weights
    assert (len(weights), round(weights.std().item(), 2)) == (139_536, 0.1)


@pytest.mark.parametrize(
    ("words", "sizes"),
    [
        (["posterior=gauss", "prior=gauss"], (30, 0)),
        (["row=adaptive_prior_weight_noise"], (30, 0)),
        (["row=weight_noise"], (24, 6)),
        (["posterior=spike_slab", "prior=spike_slab"], (24, 6)),
    ],
)
def test_under_the_paper_protocol_only_gauss_pairs_train_on_validation_data(
    vinn, manifest, tmp_path, words, sizes
):
    paper_run(vinn, manifest, *words)
    counts = read_result(only_run(tmp_path / "runs"))["utterances"]
    assert (counts["train"], counts["valid"]) == sizes


@pytest.mark.parametrize("method", ["posterior=dropout", "posterior=ivon", "prior.scope=layer"])
@pytest.mark.parametrize("model", ["lstm", "rnn", "mdlstm"])
def test_each_later_method_lowers_the_loss_of_each_model(vinn, manifest, tmp_path, method, model):
    size = TINY_PAPER[1:] if model == "mdlstm" else ["model.size=8"]
    words = [f"model={model}", *size, method, "data=manifest", f"data.path={manifest}"]
    words += rate_for(method)
    assert vinn("train", *words, "trainer.max_epochs=4", "runs_dir=runs").status == 0
    first, *_, last = read_history(only_run(tmp_path / "runs"))
    assert float(last["valid_loss"]) < 0.98 * float(first["valid_loss"])
    assert vinn("evaluate", only_run(tmp_path / "runs"), "--samples", "2").status == 0


def test_each_weights_cost_sums_to_the_complexity(trained):
    for posterior in ("gauss", "spike_slab"):
        costs = RunFolder(trained[posterior]).read_arrays(MODEL).values["cost_nats"]
        expected = read_result(trained[posterior])["complexity_nats"]
        assert costs.sum(dtype=np.float64) == pytest.approx(expected, rel=1e-3)


def test_a_phone_like_a_formula_stays_text(vinn, tmp_path):
    manifest = write_corpus(tmp_path)
    manifest.write_text(manifest.read_text().replace("\ta ", "\t=a ").replace("\tb ", "\t@ "))
    vinn("train", *small_run(manifest, tmp_path / "runs"))
    references = RunFolder(only_run(tmp_path / "runs")).read_columns("test.tsv")["reference"]
    assert {text[0] for text in references} <= set("'cd") and any("'=a" in t for t in references)
