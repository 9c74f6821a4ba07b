"""Runs as each released format stored them must open whole."""

import json
import shutil
from pathlib import Path

import pytest
import yaml
from helpers import rate_for, read_history, read_result

from vinn_cli.resolving.overrides import resolve
from vinn_cli.resolving.words import expand
from vinn_cli.runs.folder import FORMAT
from vinn_cli.runs.identity import run_id

STORED = sorted((Path(__file__).parent / "stored").glob("format*/*"))
# Commands as typed to that release, with the folders and the hashes that it gave them.
RELEASE = json.loads((Path(__file__).parent / "stored/4ee801a.json").read_text())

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
    return [*words, AS_RELEASED]


def test_every_format_has_a_stored_run():
    assert {read_result(run)["format"] for run in STORED} == set(range(1, FORMAT + 1))


def test_a_stored_run_reports_evaluates_and_prunes(vinn, stored):
    error = read_result(stored)["error"]
    lines = vinn("report", "--format", "json").json()
    assert [line["error"] for line in lines if line["seeds"]] == [error]
    # Another processor's rounding may tip a phone or two.
    again = vinn("evaluate", stored, "--format", "json").json()["error"]
    assert again == pytest.approx(error, abs=0.3) and again < 90
    assert vinn("prune", stored, "--thresholds", "0.5", "decoding.method=best_path").status == 0


def test_a_stored_run_keeps_its_identity_and_extends(vinn, stored):
    before = read_history(stored)
    outcome = vinn("train", *as_typed(stored), f"trainer.max_epochs={len(before) + 1}")
    assert f"Resuming after epoch {len(before)}" in outcome.err
    *earlier, last = read_history(stored)
    assert earlier == before
    assert float(last["error_nats"]) == pytest.approx(float(before[-1]["error_nats"]), rel=0.1)


def test_a_newer_format_is_refused_and_left_alone(vinn, stored):
    text = json.dumps(read_result(stored) | {"format": FORMAT + 1})
    (stored / "result.json").write_text(text)
    for words in (["evaluate", stored], ["train", *as_typed(stored)]):
        outcome = vinn(*words)
        assert outcome.status == 1 and "upgrade vinn" in outcome.err
    assert (stored / "result.json").read_text() == text


@pytest.mark.parametrize(("command", "expected"), RELEASE["hashes"].items())
def test_a_released_command_resolves_to_the_values_that_it_had(command, expected):
    assert run_id(resolve(expand([*command.split(), AS_RELEASED])[0]), "corpus") == expected


@pytest.mark.parametrize(("command", "name"), RELEASE["runs"].items())
def test_a_released_command_finds_its_run(vinn, tmp_path, command, name):
    shutil.copytree(
        Path(__file__).parent / "stored/format1" / name, tmp_path / "results/runs" / name
    )
    outcome = vinn("train", *command.split(), AS_RELEASED, *rate_for(command))
    assert "Already finished" in outcome.err and outcome.out.endswith(f"{name}\n")


def test_the_two_prefix_searches_do_not_average(vinn, tmp_path):
    (name,) = (name for command, name in RELEASE["runs"].items() if "prefix_search" in command)
    for copy in ("newer", "older"):
        shutil.copytree(Path(__file__).parent / "stored/format1" / name, tmp_path / "runs" / copy)
    result = read_result(tmp_path / "runs/older") | {"seed": 1, "id": "another"}
    result["versions"]["numba"] = "0.68.1"
    (tmp_path / "runs/older/result.json").write_text(json.dumps(result))
    lines = vinn("report", "runs", "--format", "json").json()
    assert [line["name"] for line in lines if line["seeds"]] == ["L2", "L2 (decoder=older)"]
