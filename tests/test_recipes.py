"""The choices that recipes make, and what they publish."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT

from recipes import publish, tune
from recipes.models import clips
from recipes.trials import MODERN, STUDIES, WHISPER, Search
from vinn_cli.compose.overrides import resolve
from vinn_cli.compose.words import expand

each_study = pytest.mark.parametrize("study", STUDIES.values(), ids=STUDIES)


@pytest.fixture
def on_record(monkeypatch):
    """Read the published trials, and train none."""
    monkeypatch.chdir(ROOT)
    monkeypatch.delattr(tune, "train")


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
    search, untried = Search("prompts", "later/dropout", "posterior.p", 0.1, 2), dict(errors)
    assert search.errors(untried.pop) == errors and not untried


def trials_of(study):
    """Return the fixed trials, and those that the searches reach by the recorded errors."""
    trials = list(study.trials)
    for search in study.searches:

        def error_of(value, search=search):
            trials.append(study.trial_of(search, value))
            return tune.valid_error(study, trials[-1], corpora={})

        search.errors(error_of)
    return trials


@each_study
def test_a_study_describes_exactly_the_recorded_trials(study, on_record):
    assert set(trials_of(study)) == set(tune.recorded(study))


@pytest.mark.parametrize("search", MODERN.searches, ids=lambda search: " ".join(search[:3]))
def test_each_step_of_a_search_is_another_run(search):
    root = {"data.root": "DIR"} if search.corpus == "an4" else {}
    trials = [MODERN.trial_of(search, value) for value in search.errors(float)]
    assert len({resolve(trial.overrides() | root).model_dump_json() for trial in trials}) == 3


def test_each_fixed_trial_on_the_encoder_is_another_run():
    runs = {(t.corpus, resolve(t.overrides()).model_dump_json()) for t in WHISPER.trials}
    assert len(runs) == len(WHISPER.trials)


def is_the_default(search, value, common):
    (winner,) = expand([f"{search.key}={value}"])
    usual = {"protocol": "modern", "row": search.row} | common
    return resolve(usual | winner).as_plain() == resolve(usual).as_plain()


METHOD_SEARCHES = [one for one in MODERN.searches if one.corpus == "minilibri" and not one.network]


@pytest.mark.parametrize("search", METHOD_SEARCHES, ids=lambda search: search.row)
def test_a_methods_value_under_modern_won_its_search(search, on_record):
    assert is_the_default(search, tune.chosen_value(MODERN, search, {}), {"data": "minilibri"})


@pytest.mark.parametrize("search", WHISPER.searches, ids=lambda search: search.row)
def test_a_methods_value_on_the_encoder_won_its_search(search, on_record):
    assert is_the_default(search, tune.chosen_value(WHISPER, search, {}), {"features": "whisper"})


@each_study
def test_a_deleted_trial_is_run_again_and_recorded_as_before(study, tmp_path, monkeypatch):
    published = (ROOT / study.output).read_text()
    *kept, last = published.splitlines(keepends=True)
    *cells, error = last.strip().split(",")
    study = study._replace(output=tmp_path / "trials.csv", runs_dir=tmp_path)
    study.output.write_text("".join(kept))
    monkeypatch.setattr(tune, "train", lambda *_: error)
    tune.valid_error(study, study.trial_type(*cells), corpora={})
    assert study.output.read_text() == published


def test_a_trial_without_its_corpus_is_refused_by_name(tmp_path):
    with pytest.raises(SystemExit, match="needs the corpus an4"):
        tune.data_overrides("an4-10min", tune.corpora_of(None, None, None), tmp_path)


def test_timits_closures_join_their_releases_or_are_their_stops():
    labels = "h# dcl jh ax-h kcl pau pcl p el q tcl s dx h#"
    assert " ".join(clips.from_timit(labels.split())) == "jh ah k p l t s d"


def test_noise_lies_as_far_below_the_speech_as_was_asked():
    speech, noise = np.sin(np.arange(8000) / 5), np.random.default_rng(0).normal(size=20_000)
    (noisy,) = clips.under_noise([clips.Clip(speech, 8000, ())], [noise], decibels=10)
    assert speech.var() / (noisy.samples - speech).var() == pytest.approx(10)


def files_in(folder):
    files = filter(Path.is_file, folder.rglob("*"))
    return {file.relative_to(folder): file.read_bytes() for file in files}


@pytest.fixture
def results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(publish, "MODELS", {"english": tmp_path / "english"})
    return tmp_path / "results"


def test_the_records_alone_give_the_published_figures(results):
    published = ROOT / "results/prompts-modern"
    ignored = shutil.ignore_patterns("table.*", "runs.csv", "*.png")
    output = shutil.copytree(published, results / published.name, ignore=ignored)
    publish.main([published.name, "--no-figures"])
    assert (output / "runs.csv").read_text() == (published / "runs.csv").read_text()
    ours, theirs = (json.loads((one / "table.json").read_bytes()) for one in (output, published))
    assert [row["error"] for row in ours] == pytest.approx([row["error"] for row in theirs])
    assert "Paper's error" not in (output / "table.md").read_text(encoding="utf-8")
    assert not list(output.glob("*.png"))


def test_a_folder_without_records_keeps_its_reports(results):
    (results / "prompts").mkdir(parents=True)
    (results / "prompts/table.md").write_text("published")
    with pytest.raises(SystemExit, match="no finished run"):
        publish.main(["prompts"])
    assert files_in(results) == {Path("prompts/table.md"): b"published"}


@pytest.mark.parametrize("flags", [[], ["--no-models"]])
def test_publishing_the_run_behind_english_gives_its_record_and_its_model(
    flags, results, monkeypatch
):
    english = ROOT / "vinn_cli/assets/models/english"
    (record,) = ROOT.glob("results/minilibri-whisper/*-adaptive_weight_noise-seed0-*")
    run = shutil.copytree(english, results / "runs/minilibri-whisper" / record.name)
    shutil.copytree(record / "scorings", run / "scorings")
    config = (run / "config.yaml").read_text()
    assert "  root: null" in config
    config = config.replace("  root: null", "  root: /corpora").replace("dir: results", "dir: /x")
    (run / "config.yaml").write_text(config)
    monkeypatch.setattr(publish, "write_reports", lambda *_: None)
    publish.main(["minilibri-whisper", *flags])
    assert files_in(results / "minilibri-whisper" / record.name) == files_in(record)
    assert files_in(publish.MODELS["english"]) == ({} if flags else files_in(english))


def test_a_record_names_no_folder_of_the_machine():
    config = "data:\n  name: an4\n  root: /corpora/an4\nruns_dir: /scratch\n"
    portable = "data:\n  name: an4\n  root: DIR\nruns_dir: results/runs/an4\n"
    assert publish.portable_config(config, Path("results/runs/an4")) == portable
