"""The choices that recipes make."""

import math

import numpy as np
import pytest
from helpers import ROOT

from recipes.models import clips
from recipes.modern import tune
from recipes.whisper import tune as whisper_tune
from vinn_cli.compose.overrides import resolve
from vinn_cli.compose.words import expand


@pytest.mark.parametrize(
    "errors",
    [
        {"0.1": 20, "0.2": 19, "0.4": 18},
        {"0.1": 20, "0.2": 19, "0.4": math.inf},
        {"0.1": 20, "0.2": 21, "0.05": 19},
        {"0.1": 20, "0.2": 20, "0.05": 20},
    ],
)
def test_a_search_steps_towards_fewer_errors_in_three_trials(errors):
    search, untried = tune.Search("prompts", "later/dropout", "posterior.p", 0.1, 2), dict(errors)
    assert search.errors(untried.pop) == errors and not untried


@pytest.mark.parametrize("search", tune.SEARCHES, ids=lambda search: search.trial(""))
def test_each_step_of_a_search_is_another_run(search):
    root = {"data.root": "DIR"} if search.corpus == "an4" else {}
    trials = [expand(search.trial(value).split())[0] for value in search.errors(float)]
    assert len({resolve(tune.COMMON | values | root).model_dump_json() for values in trials}) == 3


METHOD_SEARCHES = [
    search for search in tune.SEARCHES if search.corpus == "minilibri" and not search.network
]


@pytest.mark.parametrize("search", METHOD_SEARCHES, ids=lambda search: search.row)
def test_a_methods_value_under_modern_won_its_search(search, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.delattr(tune, "train")  # every trial is on record
    (winner,) = expand(tune.best_trial(search, roots={}).split())
    usual = {key: value for key, value in winner.items() if key != search.key}
    assert resolve(tune.COMMON | winner) == resolve(tune.COMMON | usual)


def test_timits_closures_join_their_releases_or_are_their_stops():
    labels = "h# dcl jh ax-h kcl pau pcl p el q tcl s dx h#"
    assert " ".join(clips.from_timit(labels.split())) == "jh ah k p l t s d"


def test_noise_lies_as_far_below_the_speech_as_was_asked():
    speech, noise = np.sin(np.arange(8000) / 5), np.random.default_rng(0).normal(size=20_000)
    (noisy,) = clips.under_noise([clips.Clip(speech, 8000, ())], [noise], decibels=10)
    assert speech.var() / (noisy.samples - speech).var() == pytest.approx(10)


def test_each_trial_on_the_encoder_is_recorded_and_is_a_run_of_its_own(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert set(whisper_tune.recorded()) >= set(whisper_tune.TRIALS)
    runs = {(t.corpus, resolve(t.overrides()).model_dump_json()) for t in whisper_tune.TRIALS}
    assert len(runs) == len(whisper_tune.TRIALS)


@pytest.mark.parametrize("search", whisper_tune.SEARCHES, ids=lambda search: search.row)
def test_a_methods_value_on_the_encoder_won_its_search(search, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.delattr(whisper_tune, "run")  # every trial is on record
    (winner,) = expand(whisper_tune.chosen_by(search, data={}).split())
    common = {"protocol": "modern", "features": "whisper"}
    assert resolve(common | winner) == resolve(common | {"row": search.row})
