"""`vinn train --from RUN`, and the command and the code that a run's folder keeps."""

import shlex
import shutil
import subprocess
import sys

import pytest
import yaml
from helpers import ROOT, VINN, fingerprint, only_run, read_result, save_listings, snapshot

from vinn_cli.compose.words import command_line, expand
from vinn_cli.runs.folder import RunFolder

MODULES = ("lab", "noisy", "kit", "kit.prior", "kit.sizes", "far")


@pytest.fixture(autouse=True)
def own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in MODULES:
        sys.modules.pop(name, None)


def settings_of(outcome):
    assert outcome.status == 0, outcome.err
    return yaml.safe_load(outcome.out)


@pytest.mark.parametrize(
    "words",
    [
        "",
        "protocol=modern row=l2 seed=3 features=mfcc augment.warp=0 augment.frequency_masks=0",
        "posterior=delta prior=laplace prior.mean=0 prior.b=1/12 trainer.kernels=plain",
        "posterior=ivon optimizer.lr=0.05 model=rnn",
        "row=later/dropout posterior.blocks=[output.*,0.0.input] optimizer=sgd",
        "row=later/swag posterior.epochs=2",
    ],
)
def test_a_run_is_repeated_bit_for_bit_from_its_folder_and_its_command(
    train, vinn, tmp_path, words
):
    run = tmp_path / train(*words.split()).out.strip().rpartition(": ")[2]
    program, *typed = shlex.split((run / "command.txt").read_text())
    assert program == "vinn" and vinn(*typed, "runs_dir=typed").status == 0
    assert vinn("train", "--from", run, "runs_dir=again").status == 0
    for runs in ("typed", "again"):
        assert fingerprint(tmp_path / runs / run.name) == fingerprint(run)


@pytest.mark.parametrize("text", ["1", "null", "a,b", 'it\'s "so"', "$x y", "true", "*", "\\"])
def test_the_stored_command_reads_back_as_it_was_typed(text):
    overrides = {"model.name_": text, "model.list": [text, 1.5, None], "data.title": "a, 'b'"}
    assert expand(shlex.split(command_line(overrides, []))[2:]) == [overrides]


def test_the_rest_of_the_command_changes_it(train, vinn, tmp_path):
    assert train("protocol=modern", "row=weight_noise", "posterior.sigma=0.02").status == 0
    run = only_run(tmp_path / "runs")

    def changed(*words):
        return settings_of(vinn("train", "--from", run, "--cfg", "job", *words))

    same = changed("seed=5")
    assert (same["seed"], same["posterior"]["sigma"], same["model"]["size"]) == (5, 0.02, 8)
    assert (same["model"]["layers"], same["trainer"]["batch_size"]) == ("auto", 4)
    assert same["trainer"]["device"] == "cpu"
    assert changed("row=l2")["prior"]["var"] == 0.03  # the protocol's own, as in a typed command
    assert changed("posterior=dropout")["posterior"] == {"name": "dropout", "p": 0.1}
    assert changed("data=prompts")["data"] == {"name": "prompts", "sample_rate": 8000}
    assert vinn("train", "-m", "--from", run, "seed=0,1", "runs_dir=runs").status == 0
    assert len([*tmp_path.glob("runs/[!.]*")]) == 2


@pytest.mark.parametrize(
    "run", sorted((ROOT / "tests/runs/stored").glob("*/prompts-*")), ids=lambda run: run.name
)
def test_a_released_run_gives_its_own_settings(vinn, run):
    repeated = settings_of(vinn("train", "--from", run, "--cfg", "job"))
    stored = RunFolder(run).read_settings().as_plain()
    assert repeated | {"runs_dir": None} == stored | {"runs_dir": None}


def test_the_stored_code_runs_elsewhere_and_only_if_it_is_trusted(train, vinn, tmp_path):
    work = tmp_path / "work"
    for page in ("tutorial.md", "own-method.md"):
        save_listings(page, work)
    files = {
        "kit/__init__.py": "import far",
        "far.py": "SCALE = 0.1",
        "kit/sizes.py": "DF = 3",
        "kit/unused.py": "PASSWORD = 'x'",
        "kit/prior.py": "import torch, far\nfrom .sizes import DF\n"
        "def make(): return torch.distributions.StudentT(DF, 0, far.SCALE)",
        "lab/prior/kit.yaml": "_target_: kit.prior.make",
        "lab/row/mine.yaml": "# @package _global_\ndefaults: [override /prior: kit]\ntitle: My row",
    }
    for name, text in files.items():
        (work / name).parent.mkdir(exist_ok=True)
        (work / name).write_text(text)
    words = ["model=conv_gru", "augment=noisy", "row=mine"]
    outcome = train("--config-dir", work / "lab", *words)
    assert outcome.status == 0, outcome.err
    run = only_run(tmp_path / "runs")
    stored = {path.relative_to(run / "code").as_posix() for path in snapshot(run / "code")}
    assert stored == {"lab.py", "noisy.py", "far.py", *(n for n in files if n[:4] == "kit/")} - {
        "kit/unused.py"
    }
    shutil.rmtree(work)
    assert "add --trust-code" in vinn("train", "--from", run).err
    (tmp_path / "far.py").write_text("SCALE = 5")  # the stored module comes first
    subprocess.run([*VINN, "train", "--from", run, "--trust-code", "runs_dir=again"], check=True)
    again = tmp_path / "again" / run.name
    assert fingerprint(again) == fingerprint(run) and read_result(again)["title"] == "My row"
    assert (again / "code/far.py").read_text() == files["far.py"]
    for name in MODULES:
        sys.modules.pop(name, None)
    (tmp_path / "far.py").unlink()
    evaluated = vinn("evaluate", again, "--trust-code", "--format", "json")
    assert evaluated.json()["error"] == read_result(run)["error"] and "edited" not in evaluated.err


def write_prior(folder, scale):
    (folder / "prior").mkdir(parents=True, exist_ok=True)
    (folder / "prior/far.yaml").write_text("_target_: far.make")
    (folder / "far.py").write_text(
        f"import torch\ndef make(): return torch.distributions.Normal(0, {scale})"
    )


def test_each_run_is_scored_with_its_own_stored_code(train, vinn, tmp_path):
    for scale in (1, 20):
        write_prior(tmp_path / f"lab{scale}", scale)
        path = list(sys.path)
        assert train("--config-dir", tmp_path / f"lab{scale}", "prior=far").status == 0
        shutil.rmtree(tmp_path / f"lab{scale}")
        sys.path[:] = path
        del sys.modules["far"]
    outcome = vinn("evaluate", "runs", "--trust-code", "--format", "json")
    assert len(outcome.json()) == 2 and "edited" not in outcome.err


def test_an_edit_between_two_jobs_of_a_process_does_not_change_the_stored_code(train, tmp_path):
    for seed, scale in enumerate((1, 20)):
        write_prior(tmp_path / "lab", scale)
        assert train("--config-dir", "lab", "prior=far", f"seed={seed}").status == 0
    first, second = (file.read_text() for file in tmp_path.glob("runs/*/code/far.py"))
    assert first == second and "(0, 1)" in first


def test_even_a_built_in_target_needs_trust(train, vinn, tmp_path):
    (tmp_path / "lab/prior").mkdir(parents=True)
    (tmp_path / "lab/prior/flat.yaml").write_text("_target_: vinn_cli.variational.UniformPrior")
    assert train("--config-dir", "lab", "prior=flat", "posterior=delta").status == 0
    assert "add --trust-code" in vinn("train", "--from", only_run(tmp_path / "runs")).err


def test_no_value_of_the_environment_is_stored_or_read(vinn, manifest, tmp_path, monkeypatch):
    monkeypatch.setenv("TONES", str(manifest))
    (tmp_path / "lab/data").mkdir(parents=True)
    text = "defaults: [manifest]\npath: ${oc.env:TONES}\nsample_rate: 8000"
    (tmp_path / "lab/data/tones.yaml").write_text(text)
    words = ["--config-dir", "lab", "data=tones", "trainer.max_epochs=1", "runs_dir=kept"]
    assert vinn("train", *words).status == 0
    run = only_run(tmp_path / "kept")
    assert vinn("train", "--from", run, "runs_dir=again").status == 0
    for folder in (run, tmp_path / "again" / run.name):
        assert not any(str(manifest).encode() in file for file in snapshot(folder).values())
    monkeypatch.setenv("TONES", "a secret")
    refusal = vinn("train", "--from", run).err
    assert "give data.path=" in refusal and "secret" not in refusal
    assert vinn("train", "--from", run, f"data.path={manifest}", "runs_dir=again").status == 0


def test_a_run_cannot_start_a_download(vinn, trained, tmp_path, hub):
    run = shutil.copytree(trained["delta"], tmp_path / "sent")
    config = yaml.safe_load((run / "config.yaml").read_text())
    config["features"] = settings_of(vinn("train", "features=whisper", "--cfg", "job"))["features"]
    config["features"]["model"] = "someone/encoder"
    (run / "config.yaml").write_text(yaml.safe_dump(config))
    assert "features.model=" in vinn("train", "--from", run, "--cfg", "job").err
    assert (
        vinn("train", "--from", run, "--cfg", "job", "features.model=someone/encoder").status == 0
    )


def test_what_is_no_trained_run_is_refused(vinn, trained):
    assert "holds only a model" in vinn("train", "--from", "english-small").err
    assert "one run's own folder" in vinn("train", "--from", ".").err
    assert "there is none at nowhere" in vinn("train", "--from", "nowhere").err
    assert vinn("prune", trained["gauss"], "--thresholds", "1", "--save", "small").status == 0
    assert "was pruned from" in vinn("train", "--from", "small").err
