import json
import math
import shutil

import optuna
import pytest
from helpers import read_result, small_run

from vinn_cli.sweeps.search import Interval, Search

RANGES = ["prior.var=tag(log,interval(0.001,1))", "optimizer.lr=interval(0.003,0.1)"]


@pytest.fixture
def search(vinn, manifest, tmp_path):
    return lambda *words, runs="runs": vinn(
        "search", *small_run(manifest, tmp_path / runs), "--format", "json", *words
    )


def test_the_report_shows_the_winner_and_a_repeat_trains_nothing(search, vinn, tmp_path):
    trials = search("row=l2", *RANGES, "--trials", "4", "seed=0,1").json()
    results = {path: path.read_bytes() for path in tmp_path.glob("runs/*/result.json")}
    assert len(trials) == 4 and len(results) == 8
    assert search("row=l2", *RANGES, "--trials", "4", "seed=0,1").json() == trials
    assert all(path.read_bytes() == content for path, content in results.items())
    (line,) = (
        own for own in vinn("report", "runs", "--best", "--format", "json").json() if own["seeds"]
    )
    assert (line["name"], line["tried"], line["seeds"]) == ("L2", 4, 2)
    assert line["valid_error"] == pytest.approx(min(trial["valid_error"] for trial in trials))
    assert "prior.var=" in line["variant"] and "optimizer.lr=" in line["variant"]


def test_test_errors_do_not_steer_it(search, tmp_path):
    words = ["row=l2", *RANGES, "--trials", "9", "trainer.max_epochs=2"]
    trials = search(*words).json()
    for place, run in enumerate(tmp_path.glob("runs/[!.]*")):
        (run / "result.json").write_text(json.dumps(read_result(run) | {"error": place}))
    assert search(*words).json() == trials


def test_it_resumes_under_an_optuna_that_samples_otherwise(search, tmp_path, monkeypatch):
    words = ["row=l2", *RANGES, "--trials", "9", "trainer.max_epochs=1"]
    trials = search(*words).json()
    monkeypatch.setattr(optuna.samplers, "TPESampler", lambda **_: optuna.samplers.RandomSampler(1))
    assert search(*words).json() == trials
    shutil.rmtree(tmp_path / "runs/.searches")
    assert search(*words).json()[6:] != trials[6:]


def test_an_infeasible_trial_fails_alone(search):
    trials = search("features.stack=choice(3,128)", "--trials", "4").json()
    assert {(t["settings"], t["valid_error"] is None) for t in trials} == {
        ("features.stack=3", False),
        ("features.stack=128", True),
    }


def test_it_moves_towards_a_low_validation_error():
    search = Search({"x": Interval(0.0, 1.0, False)})
    for _ in range(60):
        search.tell(abs(search.ask()["x"] - 0.3))
    errors = [trial.valid_error for trial in search.trials]
    assert sorted(errors[30:])[15] < 0.125  # half of what random trials would give


def test_the_first_six_trials_cover_each_range():
    search = Search(
        {"rate": Interval(1e-6, 1.0, True), "size": Interval(0, 60, False), "kind": list("abc")}
    )
    rates, sizes, kinds = zip(*(search.ask().values() for _ in range(6)), strict=True)
    assert sorted(math.floor(math.log10(rate)) for rate in rates) == [-6, -5, -4, -3, -2, -1]
    assert sorted(size // 10 for size in sizes) == [0, 1, 2, 3, 4, 5]
    assert sorted(kinds) == list("aabbcc")


def test_given_values_are_tried_first():
    assert Search({"x": Interval(0.0, 1.0, False)}, first={"x": 0.123}).ask() == {"x": 0.123}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["row=l2"], "give a range"),
        (["optimizer.lr=interval(-1,1)"], "optimizer.lr=-1"),
        (["prior.var=tag(log,interval(0,1))"], "above zero"),
        (["trainer.gauss_trains_on_valid=true", RANGES[1]], "nothing to choose on"),
        (["trainer.max_epochs=choice(1,3,30)"], "would be one run"),
        ([RANGES[1], "trainer.patience=1,3"], "would be one run"),
        (["decoding.lm_weight=interval(0,1)"], "validation is by the best path"),
        (["optimizer.lr=tag(LOG,interval(0.001,1))"], "the only tag is log"),
        (["prior.var=choice(null,0.1)"], "cannot hold null"),
        (["trainer.batch_size=interval(1,8)"], "int(interval(A,B))"),
        ([RANGES[1], "--trials", "99999"], "99,999 jobs"),
    ],
)
def test_mistakes_are_refused_before_any_trial(search, tmp_path, words, cause):
    outcome = search(*words)
    assert outcome.status == 1 and cause in outcome.err
    assert not (tmp_path / "runs").exists()
