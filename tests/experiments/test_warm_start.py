"""Starting from a run on another corpus, and from its posterior."""

import shutil

import numpy as np
import pytest
import torch
from helpers import cost, only_run, read_history, read_result, write_corpus
from torch.distributions import Normal, kl_divergence

import vinn_cli
from vinn_cli.variational.posteriors import GaussPosterior
from vinn_cli.variational.previous import PreviousPrior

STILL = ["optimizer.lr=1e-12", "optimizer.sigma_lr=1e-12", "trainer.max_epochs=1"]


@pytest.fixture
def other(tmp_path):
    """Tone a is called ʃ, so each of the rest has another place too."""
    manifest = write_corpus(tmp_path / "other")
    rows = [line.split("\t") for line in manifest.read_text().splitlines()]
    manifest.write_text(
        "".join("\t".join([r[0], r[1].replace("a", "ʃ"), *r[2:]]) + "\n" for r in rows)
    )
    return ["data=manifest", f"data.path={manifest}", "runs_dir=runs"]


def test_shared_phones_keep_their_weights_and_the_features_come_along(
    vinn, trained, other, tmp_path
):
    outcome = vinn("train", *other, f"trainer.init_from={trained['gauss']}", *STILL)
    assert "3 of 4 phones keep their output weights; new: ʃ" in outcome.err
    ours, theirs = vinn_cli.load(only_run(tmp_path / "runs")), vinn_cli.load(trained["gauss"])
    assert (ours.phones, ours.sample_rate) == (["b", "c", "d", "ʃ"], 8000)
    for block, values in theirs.mean.items():
        shared = values[[0, 2, 3, 4]] if block.startswith("output") else values
        np.testing.assert_allclose(ours.mean[block][: len(shared)], shared, atol=1e-6)
    fresh = ours.mean["output.weight"][4]
    assert (
        0.03 < fresh.std() < 0.2 and np.abs(fresh - theirs.mean["output.weight"]).max(1).min() > 0.1
    )


def test_a_narrower_band_is_warned_of_and_a_typed_conflict_named(train, vinn, other, tmp_path):
    train("data.sample_rate=16000", runs="wide")
    start = f"trainer.init_from={only_run(tmp_path / 'wide')}"
    outcome = vinn("train", *other, start, "data.sample_rate=8000", *STILL)
    assert outcome.status == 0 and "8000 Hz, below the features' 16000 Hz" in outcome.err
    assert (
        "features.bins=23 there and 30 here" in vinn("train", *other, start, "features.bins=30").err
    )
    assert "features=fbank there and mfcc here" in vinn("train", *other, start, "features=mfcc").err


@pytest.mark.parametrize("pruned", [False, True])
def test_the_cost_and_its_gradient_are_the_closed_forms(pruned):
    old_mean, mean, spread = torch.randn(3, 40, dtype=torch.float64)
    old_sigma, is_new = torch.rand(40, dtype=torch.float64) + 0.1, torch.arange(40) < 9
    posterior = GaussPosterior(mean, PreviousPrior(40))
    posterior.prior.inherit(old_mean, old_sigma, is_new)
    posterior.spread.data = spread.clone()
    kept = (torch.arange(40) % 3 > 0) | (not pruned)
    posterior.prune(kept)
    posterior.refit_prior()
    ours = Normal(mean.requires_grad_(), spread.requires_grad_().exp())
    centre = mean[is_new & kept].mean().item()
    width = ((mean - centre).square() + ours.variance)[is_new & kept].mean().sqrt().item()
    prior = Normal(old_mean.masked_fill(is_new, centre), old_sigma.masked_fill(is_new, width))
    expected = kl_divergence(ours, prior)[kept].sum()
    torch.testing.assert_close(cost(posterior), expected)
    slopes = torch.autograd.grad(cost(posterior), [posterior.mean, posterior.spread])
    torch.testing.assert_close(slopes, torch.autograd.grad(expected, [mean, spread]))


def test_a_run_that_learns_nothing_costs_nothing(train, trained, tmp_path):
    train("prior=previous", f"trainer.init_from={trained['gauss']}", *STILL)
    run = only_run(tmp_path / "runs")
    assert abs(read_result(run)["complexity_nats"]) < 0.01
    for block, sigma in vinn_cli.load(trained["gauss"]).sigma.items():
        np.testing.assert_allclose(vinn_cli.load(run).sigma[block], sigma, rtol=1e-5)


def test_it_learns_a_new_phone_and_then_stands_alone(vinn, trained, other, tmp_path):
    source = shutil.copytree(trained["gauss"], tmp_path / "source")
    words = ["prior=previous", f"trainer.init_from={source}", "trainer.schedule_epochs=12"]
    assert vinn("train", *other, *words, "optimizer.lr=0.03").status == 0
    shutil.rmtree(source)
    run = only_run(tmp_path / "runs")
    assert read_result(run)["error"] < 15 and "prior_var" in read_history(run)[0]
    assert vinn("evaluate", run, "--format", "json").json()["error"] == read_result(run)["error"]
    assert vinn("prune", run, "--thresholds", "0", "--save", "whole").status == 0
    nats = [read_result(folder)["complexity_nats"] for folder in (run, tmp_path / "whole")]
    assert nats[0] == pytest.approx(nats[1]) and nats[0] > 0
    assert vinn("export", run, "--output", "a.vinn").status == 0


def test_what_has_no_gaussian_posterior_is_named(train, vinn, trained):
    assert "add trainer.init_from=RUN" in train("prior=previous").err
    assert "posterior=delta" in train("prior=previous", f"trainer.init_from={trained['delta']}").err
    vinn("export", trained["gauss"], "--output", "a.vinn")
    assert "a .vinn file lacks" in train("prior=previous", "trainer.init_from=a.vinn").err
