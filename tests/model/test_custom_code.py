"""The files of docs/methods/own-method.md and the tutorial, used as the former says."""

import re
import runpy
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import (
    LAUNCHERS,
    VINN,
    fingerprint,
    only_run,
    read_result,
    save_listings,
    speak,
    without_confidences,
    write_audio,
    write_corpus,
)

import vinn_cli
from vinn_cli.runs.folder import MODEL, RunFolder

OWN = ["model=conv_gru", "model.size=8", "row=heavy_tails"]


def forget_modules():
    for name in ("lab", "shared_noise", "noisy", "watchful", "notebook"):
        sys.modules.pop(name, None)


@pytest.fixture(autouse=True)
def lab(tmp_path, monkeypatch):
    for page in ("tutorial.md", "own-method.md"):
        save_listings(page, tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield tmp_path / "lab"
    forget_modules()


@pytest.fixture
def words(manifest):
    data = ["data=manifest", f"data.path={manifest}", "data.sample_rate=8000", "runs_dir=runs"]
    return ["train", "--config-dir", "lab", *data, "trainer.max_epochs=2", "trainer.device=cpu"]


def test_a_network_a_prior_and_a_row_work_like_ours(vinn, words, tmp_path):
    outcome = vinn(*words, *OWN, "trainer.max_epochs=20", "optimizer.lr=0.03")
    assert outcome.status == 0, outcome.err
    run = only_run(tmp_path / "runs")
    assert read_result(run)["error"] < 15
    forget_modules()
    line = vinn("report", "runs", "--format", "json").json()[-1]
    assert (line["name"], line["model"], line["prior"]) == (
        "heavy_tails",
        "conv_gru",
        "student df=3, scale=0.1",
    )
    audio = write_audio(tmp_path / "one.wav", speak("cab"))
    for command in (["evaluate", run], ["transcribe", run, audio], ["prune", run]):
        assert "add --trust-code" in vinn(*command).err
    with pytest.raises(ValueError, match="trust_code=True"):
        vinn_cli.load(run)
    assert "lab" not in sys.modules
    again = vinn("evaluate", run, "--trust-code", "--format", "json", "--output", "out.tsv").json()
    assert again["error"] == read_result(run)["error"]
    assert without_confidences(tmp_path / "out.tsv") == (run / "test.tsv").read_bytes()
    assert vinn_cli.load(run, trust_code=True).transcribe(audio, whole=True) == ["c", "a", "b"]
    pruned = vinn("prune", run, "--trust-code", "--thresholds", "0,1", "--format", "json").json()
    assert pruned[0]["error"] == again["error"] and pruned[1]["share"] < 1
    variance = RunFolder(run).read_arrays(MODEL).values["posterior/network.norm.running_var"]
    assert not np.allclose(variance, 1)


@pytest.mark.parametrize(
    "own",
    [
        [*OWN, "protocol=modern"],
        ["posterior=shared_sigma", "model.size=8"],
        ["optimizer=rmsprop", "augment=noisy", "model.size=8"],
    ],
)
def test_a_resumed_run_equals_a_whole_one(vinn, words, tmp_path, own):
    vinn(*words, *own)
    assert "Resuming after epoch 2" in vinn(*words, *own, "trainer.max_epochs=4").err
    vinn(*words, *own, "trainer.max_epochs=4", "runs_dir=whole")
    assert fingerprint(only_run(tmp_path / "runs")) == fingerprint(only_run(tmp_path / "whole"))


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_launcher_finds_the_code_and_a_tuned_row_keeps_its_name(vinn, words, launcher):
    sweep = ["-m", *OWN, "prior.df=3,5", f"hydra/launcher={launcher}"]
    done = subprocess.run([*VINN, *words, *sweep], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    names = [line["name"] for line in vinn("report", "runs", "--format", "json").json()]
    assert names[10:] == ["heavy_tails (prior.df=3)", "heavy_tails (prior.df=5)"]


def test_the_example_network_does_not_see_padding(lab):
    network = runpy.run_path(str(lab / "lab.py"))["ConvGru"](3, 4, 5)
    features, lengths = torch.randn(2, 6, 3), torch.tensor([4, 6])
    features[0, 4:] = 0
    padded_further = torch.nn.functional.pad(features, (0, 0, 0, 9))
    torch.testing.assert_close(network(padded_further, lengths), network(features, lengths))


def test_edited_code_is_a_new_run(vinn, words, lab, tmp_path):
    vinn(*words, *OWN)
    first = only_run(tmp_path / "runs")
    forget_modules()
    (lab / "lab.py").write_text((lab / "lab.py").read_text().replace("relu", "tanh"))
    assert str(first) not in vinn(*words, *OWN).out
    assert "has been edited" in vinn("evaluate", first, "--trust-code").err
    lines = vinn("report", "runs", "--format", "json").json()
    assert len({line["name"] for line in lines if line["seeds"]}) == 2


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("model/conv_gru.yaml", "ConvGru", "Gone", "cannot find _target_ lab.Gone"),
        (
            "lab.py",
            "super().__init__()",
            "1 / 0",
            r"lab.ConvGru.* raised ZeroDivisionError.*line 7",
        ),
        ("lab.py", "), lengths", ")", r"lab.ConvGru.forward.*expected \(logits"),
        ("lab.py", "2 * size, outputs", "2 * size, 3", r"lab.ConvGru.forward.*expected \(logits"),
        (
            "prior/student.yaml",
            "torch.distributions.StudentT",
            "builtins.dict",
            "no method log_prob",
        ),
        ("prior/student.yaml", "df: 3", "df: -3", "StudentT.* raised ValueError"),
        (
            "shared_noise.py",
            ").sum()",
            ")",
            r"SharedSigma.complexity.*expected a tensor of shape \[\]",
        ),
        ("shared_noise.py", "(Posterior)", "", "must be a subclass"),
        ("row/heavy_tails.yaml", "# @package _global_", "", "heavy_tails"),
    ],
)
def test_a_faulty_class_is_named_before_any_work(
    vinn, words, lab, tmp_path, file, old, new, message
):
    (lab / file).write_text((lab / file).read_text().replace(old, new))
    posterior = ["posterior=shared_sigma"] * file.startswith("shared")
    outcome = vinn(*words, *OWN, *posterior, "data.path=absent.tsv")
    assert outcome.status == 1 and re.search(message, outcome.err), outcome.err
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("pairing", [["row=weight_noise"], ["posterior=dropout"]])
@pytest.mark.parametrize("source", ["delta", "gauss", "spike_slab"])
def test_a_run_starts_from_anothers_means(train, trained, tmp_path, source, pairing):
    train(
        *pairing,
        f"trainer.init_from={trained[source]}",
        "optimizer.lr=1e-9",
        "trainer.max_epochs=1",
    )
    ours, theirs = (
        vinn_cli.load(run).mean for run in (only_run(tmp_path / "runs"), trained[source])
    )
    for block in theirs:
        np.testing.assert_allclose(ours[block], theirs[block], atol=1e-6)


def test_the_first_run_enters_by_content_and_a_typed_conflict_is_named(train, trained, tmp_path):
    train(f"trainer.init_from={trained['delta']}")
    (tmp_path / "link").mkdir()
    for file in trained["delta"].iterdir():
        (tmp_path / "link" / file.name).write_bytes(file.read_bytes())
    assert "Already finished" in train("trainer.init_from=link").err
    assert "Already finished" not in train(f"trainer.init_from={trained['gauss']}").err
    assert "model.size=8 there and 9 here" in train("trainer.init_from=link", "model.size=9").err


def test_a_stored_folder_joins_the_path_only_for_trusted_code(vinn, words, lab, tmp_path):
    (lab / "prior/ours.yaml").write_text("_target_: vinn_cli.variational.GaussPrior\nvar: 0.5\n")
    vinn(*words, "prior=ours", "model.size=8")
    sys.path[:] = [folder for folder in sys.path if not folder.startswith(str(tmp_path))]
    assert vinn("evaluate", only_run(tmp_path / "runs")).status == 0
    assert not any(folder.startswith(str(tmp_path)) for folder in sys.path)


def edit_network(lab, old, new):
    (lab / "lab.py").write_text(
        "import random, numpy\n" + (lab / "lab.py").read_text().replace(old, new)
    )


def test_the_seed_covers_numpys_and_pythons_generators(vinn, words, lab, tmp_path):
    edit_network(lab, ".relu()", ".relu() * (1 + random.random() + numpy.random.rand())")
    vinn(*words, *OWN, "augment=speech", "trainer.max_epochs=1")
    np.random.seed(5)
    for runs in ("runs", "whole"):
        assert vinn(*words, *OWN, "augment=speech", f"runs_dir={runs}").status == 0
    assert fingerprint(only_run(tmp_path / "runs")) == fingerprint(only_run(tmp_path / "whole"))


def test_a_short_test_utterance_that_the_network_fails_on_is_named(vinn, words, lab, tmp_path):
    edit_network(
        lab,
        "        hidden =",
        "        assert features.shape[1] > 3, 'too short'\n        hidden =",
    )
    manifest = write_corpus(tmp_path / "corpus")
    write_audio(manifest.with_name("brief.wav"), speak("b")[:500])
    manifest.write_text(manifest.read_text() + "brief.wav\tb\ty\ttest\n")
    outcome = vinn(*words, *OWN, f"data.path={manifest}")
    assert outcome.status == 0 and re.search(r"brief\.wav: .*too short", outcome.err)
    run = only_run(tmp_path / "runs")
    again = vinn("evaluate", run, "--trust-code", "--format", "json").json()
    assert again["error"] == read_result(run)["error"]
    assert (
        "too short"
        in vinn("transcribe", run, manifest.with_name("brief.wav"), "--trust-code", "--whole").err
    )


def test_a_lazy_layer_is_refused_by_name(vinn, words, lab):
    edit_network(lab, "nn.Linear(2 * size, outputs)", "nn.LazyLinear(outputs)")
    assert "output is a LazyLinear" in vinn(*words, *OWN).err


@pytest.mark.parametrize("row", ["maximum_likelihood", "adaptive_weight_noise", "later/spike_slab"])
def test_torchs_adam_as_an_own_optimiser_takes_our_adams_steps(vinn, words, lab, tmp_path, row):
    (lab / "optimizer/stock.yaml").write_text(
        "_target_: torch.optim.Adam\nlr: 0.003\nsigma_lr: 0.01"
    )
    common = [
        *words,
        f"row={row}",
        "model.size=8",
        "trainer.schedule_epochs=3",
        "trainer.max_epochs=3",
    ]
    vinn(*common, "optimizer=stock")
    vinn(*common, "trainer.kernels=plain", "runs_dir=ours")
    run = only_run(tmp_path / "runs")
    assert "add --trust-code" in vinn("evaluate", run).err
    theirs, ours = vinn_cli.load(run, trust_code=True), vinn_cli.load(only_run(tmp_path / "ours"))
    for name, block in ours.mean.items():
        np.testing.assert_allclose(theirs.mean[name], block, atol=1e-4)
        np.testing.assert_allclose(theirs.sigma[name], ours.sigma[name], atol=1e-4)
    vinn("export", run, "--trust-code", "--output", "a.vinn")
    assert vinn_cli.load("a.vinn").phones == list("abcd")


def test_an_optimiser_gets_blocks_and_an_augmentation_unstacked_frames(vinn, words, lab, tmp_path):
    (lab / "noisy.py").write_text(
        "import torch\nseen = []\n"
        "def matrices(parameters):\n"
        "    return torch.optim.Muon([p for p in parameters if p.ndim == 2], lr=0.1)\n"
        "def Noisy(level):\n"
        "    return lambda frames, random: seen.append(frames.shape[1]) or frames[:1]\n"
    )
    (lab / "optimizer/muon.yaml").write_text("_target_: noisy.matrices")
    outcome = vinn(*words, "optimizer=muon", "augment=noisy", "row=l2", "model.size=8")
    assert outcome.status == 0 and set(sys.modules["noisy"].seen) == {23}
    vinn(*words, "row=l2", "model.size=8", "optimizer.lr=1e-12", "runs_dir=still")
    moved = vinn_cli.load(only_run(tmp_path / "runs"), trust_code=True).mean
    for name, first in vinn_cli.load(only_run(tmp_path / "still")).mean.items():
        assert np.allclose(moved[name], first) == (first.ndim == 1)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("optimizer/rmsprop.yaml", "lr:", "rate:", r"RMSprop\(parameters, rate\) raised TypeError"),
        ("optimizer/rmsprop.yaml", "RMSprop", "LBFGS", r"LBFGS.step\(\) raised"),
        ("noisy.py", "return frames +", "return frames[:, :1] + 0 * len(frames) or", "raised"),
        ("noisy.py", "frames.shape)", "frames.shape)[None]", r"expected \[frames, 23\]"),
    ],
)
def test_a_faulty_optimiser_or_augmentation_is_named_before_any_work(
    vinn, words, lab, file, old, new, message
):
    (lab / file).write_text((lab / file).read_text().replace(old, new))
    outcome = vinn(*words, "optimizer=rmsprop", "augment=noisy", "data.path=absent.tsv")
    assert re.search(message, outcome.err), outcome.err


WATCHFUL = """
from notebook import seen
from vinn_cli.variational.posteriors import GaussPosterior

class Watchful(GaussPosterior):
    def draw(self, noise):
        seen.append(self.training)
        return super().draw(noise)
"""


@pytest.fixture
def watchful(lab):
    (lab / "watchful.py").write_text(WATCHFUL)
    (lab / "notebook.py").write_text("seen = []\n")
    (lab / "posterior").mkdir(exist_ok=True)
    (lab / "posterior/watchful.yaml").write_text("_target_: watchful.Watchful\nsigma: 0.05\n")
    return ["posterior=watchful", "prior=uniform"]


def test_an_edit_to_an_imported_module_makes_a_new_run(vinn, words, watchful, lab, tmp_path):
    assert vinn(*words, *watchful).status == 0
    assert "Already finished" in vinn(*words, *watchful).err
    (lab / "notebook.py").write_text("seen = list()\n")
    forget_modules()
    assert "Already finished" not in vinn(*words, *watchful).err
    assert len(list((tmp_path / "runs").glob("tones*"))) == 2


def test_a_posterior_is_in_training_only_while_it_is_updated(vinn, words, watchful, tmp_path):
    vinn(*words, *watchful)
    seen = sys.modules["notebook"].seen
    assert True in seen
    seen.clear()
    assert (
        vinn("evaluate", only_run(tmp_path / "runs"), "--trust-code", "--samples", "2").status == 0
    )
    assert seen and not any(seen)
