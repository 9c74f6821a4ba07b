"""Runs as each released format stored them must open whole."""

import json
import shutil
from pathlib import Path

import pytest
import yaml
from helpers import rate_for, read_history, read_result, snapshot

from vinn_cli.compose.overrides import resolve
from vinn_cli.compose.words import expand
from vinn_cli.runs import migrate
from vinn_cli.runs.folder import FORMAT
from vinn_cli.runs.identity import LIMITS, deciding_settings, short_digest

FOLDER = Path(__file__).parent / "stored"
STORED = sorted(
    [*FOLDER.glob("format*/*"), *FOLDER.glob("fdc0f3b/*adaptive*"), *FOLDER.glob("cdf88a6/*seed0*")]
)
# Commands as typed to each release, with the folders and the hashes that it gave them.
EARLIER, LATEST = (json.loads((FOLDER / f"{n}.json").read_text()) for n in ("4ee801a", "fdc0f3b"))

# The changelog's step for commands from before quick normalised by utterance.
AS_RELEASED = "features.normalise=corpus"


@pytest.fixture(params=STORED, ids=lambda path: path.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "results/runs" / request.param.name)


def as_typed(run):
    config = yaml.safe_load((run / "config.yaml").read_text())
    words = [f"{key}={config.pop(key)}" for key in ("seed", "runs_dir")]
    for section, values in config.items():
        for key, value in values.items():
            words.append(
                f"{section}={value}" if key == "name" else f"{section}.{key}={json.dumps(value)}"
            )
    return [AS_RELEASED, *words]


def test_a_stored_run_reports_evaluates_and_prunes(vinn, stored):
    error = read_result(stored)["error"]
    lines = vinn("report", "--format", "json").json()
    inside = [read_result(run)["error"] for run in stored.glob("decoded/*")]
    assert [line["error"] for line in lines if line["seeds"]] == [error, *inside]
    # Another processor's rounding may tip a phone or two.
    again = vinn("evaluate", stored, "--format", "json").json()["error"]
    assert again == pytest.approx(error, abs=0.3) and again < 90
    assert vinn("prune", stored, "--thresholds", "0.5", "decoding.method=best_path").status == 0


def test_a_stored_run_keeps_its_identity_and_extends(vinn, stored):
    before = read_history(stored)
    outcome = vinn("train", *as_typed(stored), f"trainer.max_epochs={len(before) + 1}")
    assert f"Resuming after epoch {len(before)}" in outcome.err
    *earlier, last = read_history(stored)
    assert earlier == before and not (stored / "decoded").exists()
    assert float(last["error_nats"]) == pytest.approx(float(before[-1]["error_nats"]), rel=0.1)


def test_a_newer_format_is_refused_and_left_alone(vinn, stored):
    text = json.dumps(read_result(stored) | {"format": FORMAT + 1})
    (stored / "result.json").write_text(text)
    for words in (["evaluate", stored], ["train", *as_typed(stored)]):
        outcome = vinn(*words)
        assert outcome.status == 1 and "upgrade vinn" in outcome.err
    assert (stored / "result.json").read_text() == text


def released_hash(settings):
    """Of the values that differed from the first release's behaviour, with a usual decoder."""
    values = deciding_settings(settings)
    for section, own in list(values.items()):
        if isinstance(own, dict):
            old = migrate._BY_CHOICE.get((section, own.get("name")), {})
            old = old | migrate._BY_SECTION.get(section, {})
            values[section] = {
                k: v for k, v in own.items() if k not in LIMITS and old.get(k, ...) != v
            }
    usual = "prefix_search" if values["protocol"] == "paper" else "best_path"
    values["decoding"] = {"method": usual, "blank_threshold": 0.995}
    return short_digest([1, "corpus", {key: own for key, own in values.items() if own != {}}])


@pytest.mark.parametrize(("command", "expected"), (EARLIER["hashes"] | LATEST["hashes"]).items())
def test_a_released_command_resolves_to_the_values_that_it_had(command, expected):
    step = [] if "protocol=modern" in command else [AS_RELEASED]
    assert released_hash(resolve(expand([*command.split(), *step])[0])) == expected


def restored(name):
    (run,) = FOLDER.glob(f"*/{name}")
    return shutil.copytree(run, Path("results/runs", name).absolute())


@pytest.mark.parametrize(("command", "name"), (EARLIER["runs"] | LATEST["runs"]).items())
def test_a_released_command_finds_its_run_and_not_a_copy(vinn, command, name):
    shutil.copytree(run := restored(name), f"results/runs/a-backup-of-{name}")
    before, step = snapshot(run), [] if "protocol=modern" in command else [AS_RELEASED]
    outcome = vinn("train", *command.split(), *step, *rate_for(command))
    assert "Already finished" in outcome.err and outcome.out.endswith(f"{run}\n")
    assert all(path.read_bytes() == before[path] for path in before if path.name != "train.log")


def test_a_run_that_a_release_left_unfinished_resumes(vinn):
    ((command, name),) = LATEST["interrupted"].items()
    run = restored(name)
    assert "Resuming after epoch 9" in vinn("train", *command.split(), AS_RELEASED).err
    assert read_result(run)["epochs_run"] == 12 and name.endswith(read_result(run)["id"])


def test_a_decoded_folder_is_still_a_run(vinn):
    (decoded,) = restored(*LATEST["runs"].values()).glob("decoded/*")
    again = vinn("evaluate", decoded, "--format", "json").json()["error"]
    assert again == pytest.approx(read_result(decoded)["error"], abs=0.3)


def test_an_ensemble_that_a_release_saved_over_its_members_is_shown_as_one(vinn):
    shutil.copytree(FOLDER / "cdf88a6", "runs")
    (line,) = vinn("report", "runs", "--scored", "clean", "--format", "json").json()
    assert line["name"] == "Maximum likelihood, ensemble of 2"
    assert "add --force" in vinn("evaluate", "runs", "--save", "clean").err
