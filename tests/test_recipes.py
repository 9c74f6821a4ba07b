"""The choices that recipes make."""

import math

import pytest
from helpers import ROOT

from recipes.modern import calibration, tune
from vinn_cli.resolving.overrides import resolve
from vinn_cli.resolving.words import expand
from vinn_cli.spreadsheet import table_text


@pytest.mark.parametrize(
    ("errors", "best"),
    [
        ({"0.1": 20, "0.2": 19, "0.4": 18}, "0.4"),
        ({"0.1": 20, "0.2": 19, "0.4": math.inf}, "0.2"),
        ({"0.1": 20, "0.2": 21, "0.05": 19}, "0.05"),
        ({"0.1": 20, "0.2": 20, "0.05": 20}, "0.1"),
    ],
)
def test_a_search_steps_towards_fewer_errors_in_three_trials(errors, best):
    search, untried = tune.Search("prompts", "later/dropout", "posterior.p", 0.1, 2), dict(errors)
    chosen = search.best(lambda trial: untried.pop(trial.rpartition("=")[2]))
    assert chosen == f"data=prompts row=later/dropout seed=0 posterior.p={best}"
    assert not untried


@pytest.mark.parametrize("search", tune.SEARCHES, ids=lambda search: search.trial(0))
def test_each_step_of_a_search_is_another_run(search):
    root = {"data.root": "DIR"} if search.corpus == "an4" else {}
    trials = [expand(search.trial(steps).split())[0] for steps in (-1, 0, 1, 2)]
    assert len({resolve(tune.COMMON | values | root).model_dump_json() for values in trials}) == 4


METHOD_SEARCHES = [
    search for search in tune.SEARCHES if search.corpus == "minilibri" and not search.network
]


@pytest.mark.parametrize("search", METHOD_SEARCHES, ids=lambda search: search.row)
def test_a_methods_value_under_modern_won_its_search(search, monkeypatch):
    monkeypatch.chdir(ROOT)
    (winner,) = expand(search.best(lambda trial: float(tune.recorded()[trial])).split())
    usual = {key: value for key, value in winner.items() if key != search.key}
    assert resolve(tune.COMMON | winner) == resolve(tune.COMMON | usual)


def test_stored_calibration_is_written_back_as_it_was(tmp_path):
    text = "run,ece,drawn_confidence_correlation\nnoisy,0.05,-0.67\nplain,0.07,\n"
    (tmp_path / "calibration.csv").write_text(text)
    lines = calibration.stored_lines(tmp_path / "calibration.csv")
    assert table_text(list(lines.values()), ",") == text
