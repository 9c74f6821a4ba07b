"""Runs as each released format stored them must open whole."""

import json
import shutil
from pathlib import Path

import pytest
import yaml
from helpers import read_history, read_result

from vinn_cli.runs.folder import FORMAT

STORED = sorted((Path(__file__).parent / "stored").glob("format*/*"))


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
    return words


def test_every_format_has_a_stored_run():
    assert {read_result(run)["format"] for run in STORED} == set(range(1, FORMAT + 1))


def test_a_stored_run_reports_evaluates_and_prunes(vinn, stored):
    error = read_result(stored)["error"]
    lines = vinn("report", "--format", "json").json()
    assert [line["error"] for line in lines if line["seeds"]] == [error]
    # Another processor's rounding may tip a phone or two.
    again = vinn("evaluate", stored, "--format", "json").json()["error"]
    assert again == pytest.approx(error, abs=0.3) and again < 90
    assert vinn("prune", stored, "--thresholds", "0.5").status == 0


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
