"""`vinn evaluate` on many runs, and `vinn report --scored`."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import read_result, small_run, snapshot
from scipy import stats

import vinn_cli
from vinn_cli.evaluation import degraded_features
from vinn_cli.inference import prediction
from vinn_cli.main import main
from vinn_cli.utils.files import cache_root

NOISE = "condition=noise", "condition.snr=0"


@pytest.fixture(scope="module")
def pristine(manifest, tmp_path_factory, private_cache):
    folder = tmp_path_factory.mktemp("many")
    sweep = "-m", "row=maximum_likelihood,adaptive_weight_noise", "seed=0,1,2"
    length = "trainer.max_epochs=8", "optimizer.lr=0.03"
    assert main(["train", *sweep, *small_run(manifest, folder), *length]) == 0
    return folder


@pytest.fixture
def runs(pristine, tmp_path):
    return shutil.copytree(pristine, tmp_path / "runs")


def of_row(runs, row):
    return sorted(runs.glob(f"*-{row}-*"))


def as_json(vinn, *words):
    return vinn(*words, "--format", "json").json()


def read_table(path):
    return pd.read_csv(path, sep="\t")


def as_released(runs):
    """Take from each scoring what release 0.3 did not store."""
    for file in runs.glob("*/scorings/*.json"):
        scoring = json.loads(file.read_bytes())
        del scoring["utterances"], scoring["figures"]["aurc"], scoring["figures"]["passes"]
        file.write_text(json.dumps(scoring))


def test_a_clean_scoring_is_the_runs_own_figure(vinn, runs):
    records = as_json(vinn, "evaluate", runs, "--save", "clean")
    assert len(records) == 6
    for record in records:
        folder = runs / record["run"]
        assert record["error"] == read_result(folder)["error"]
        assert (
            read_table(folder / "scorings/clean.tsv")
            .drop(columns="confidence")
            .equals(read_table(folder / "test.tsv"))
        )
    keys = "error", "difference", "interval_low", "interval_high", "interval_over"
    usual = as_json(vinn, "report", runs, "--no-paper")
    for line, scored in zip(usual, as_json(vinn, "report", runs, "--scored", "clean"), strict=True):
        assert [scored[key] for key in keys] == pytest.approx([line[key] for key in keys])


def test_features_are_computed_once_and_not_kept_and_what_is_done_is_skipped(
    vinn, runs, monkeypatch, tmp_path
):
    calls, compute = [], degraded_features.compute_features
    monkeypatch.setattr(
        degraded_features, "compute_features", lambda *a: calls.append(1) or compute(*a)
    )
    monkeypatch.setenv("VINN_CACHE_DIR", str(shutil.copytree(cache_root(), tmp_path / "cache")))
    cached, folders = snapshot(tmp_path / "cache/features"), set(cache_root().iterdir())
    first = as_json(vinn, "evaluate", runs, *NOISE, "--save", "n")
    assert len(calls) == 8 and snapshot(tmp_path / "cache/features") == cached
    assert set(cache_root().iterdir()) - folders <= {cache_root() / "kernels"}
    assert as_json(vinn, "evaluate", runs, *NOISE, "--save", "n") == first and len(calls) == 8
    alone = as_json(vinn, "evaluate", first[4]["run"], *NOISE)
    assert alone | {"run": first[4]["run"]} == first[4]
    louder = as_json(vinn, "evaluate", runs, *NOISE, "condition.snr=-20", "--save", "n", "--force")
    assert sum(one["nll"] for one in louder) > sum(one["nll"] for one in first)


def test_every_method_has_confidences_and_the_json_holds_them(vinn, runs):
    records = as_json(vinn, "evaluate", runs, *NOISE, "--samples", 3, "--save", "n")
    assert [record["passes"] for record in records] == [3, 3, 3, 1, 1, 1]
    for record in records:
        table = read_table(runs / record["run"] / "scorings/n.tsv").round(5)
        kept = [table[table["confidence"] >= own] for own in table["confidence"]]
        risks = [100 * rows["errors"].sum() / rows["labels"].sum() for rows in kept]
        assert record["aurc"] == pytest.approx(np.mean(risks))
        stored = json.loads((runs / record["run"] / "scorings/n.json").read_bytes())["utterances"]
        speakers = np.repeat(["test0", "test1", "test2"], stored.pop("per_unit"))
        columns = table[["speaker", "confidence", "errors", "labels"]]
        assert sorted(zip(speakers, *stored.values(), strict=True)) == sorted(
            columns.itertuples(index=False, name=None)
        )
    assert "AURC" in vinn("evaluate", records[-1]["run"]).out


def test_a_released_scoring_is_computed_again_and_its_table_keeps_its_notes(vinn, runs):
    run = of_row(runs, "maximum_likelihood")[0]
    first, whole = as_json(vinn, "evaluate", run, "--save", "a"), snapshot(run)
    as_released(runs)
    assert as_json(vinn, "evaluate", run, "--save", "a") == first and snapshot(run) == whole
    as_released(runs)
    (run / "scorings/a.tsv").write_text("notes")
    vinn("evaluate", run, "--save", "a")
    assert (run / "scorings/a.tsv").read_text() == "notes"
    assert "confidences" in (run / "scorings/a.json").read_text()


def test_results_do_not_depend_on_how_many_utterances_are_drawn_for_at_once(
    vinn, runs, monkeypatch
):
    words = "evaluate", of_row(runs, "adaptive_weight_noise")[0], "--samples", 3
    whole = as_json(vinn, *words)
    for values in (1, 5000):
        monkeypatch.setattr(prediction, "_VALUES_AT_ONCE", values)
        assert as_json(vinn, *words) == whole


def test_it_goes_on_past_damage(vinn, runs):
    first, second, third = of_row(runs, "adaptive_weight_noise")
    (first / "model.safetensors").write_bytes(b"")
    (second / "result.json").write_text("{")
    (third / "result.json").write_text(json.dumps(read_result(third) | {"status": "running"}))
    status, out, err = vinn("evaluate", runs, "--save", "a", "--format", "json")
    assert status == 1 and len(json.loads(out)) == 3 and "2 run(s) not scored" in err
    assert "model.safetensors is missing or damaged" in err and "have not finished" in err
    cut = of_row(runs, "maximum_likelihood")[0] / "scorings/a.json"
    cut.write_text((whole := cut.read_text())[:50])
    assert as_json(vinn, "report", runs, "--scored", "a")[0]["seeds"] == 2
    vinn("evaluate", runs, "--save", "a")
    assert cut.read_text() == whole


def test_an_ensemble_of_a_run_with_itself_is_that_run(vinn, runs):
    run = of_row(runs, "adaptive_weight_noise")[0]
    alone = as_json(vinn, "evaluate", run, *NOISE)
    for count in (2, 3):
        ensemble = as_json(vinn, "evaluate", *[run] * count, *NOISE, "--ensemble")
        keys = "error", "substitutions", "nll", "ece"
        assert [ensemble[key] for key in keys] == pytest.approx([alone[key] for key in keys])


def test_an_ensemble_takes_any_frames_and_the_same_phones(vinn, runs, train, tmp_path):
    train("features.stack=2", runs="other")
    (other,), run = (tmp_path / "other").glob("tones*"), of_row(runs, "maximum_likelihood")[0]
    each = [as_json(vinn, "evaluate", one)["nll"] for one in (run, other)]
    assert as_json(vinn, "evaluate", run, other, "--ensemble")["nll"] < np.mean(each)
    assert "need the same phones" in vinn("evaluate", run, "english-small", "--ensemble").err


def test_a_saved_ensemble_counts_once_and_ends_with_any_of_its_models(vinn, runs, train):
    for row in ("maximum_likelihood", "adaptive_weight_noise"):
        figures = as_json(vinn, "evaluate", *of_row(runs, row), "--ensemble", "--save", "e")
    line = as_json(vinn, "report", runs, "--scored", "e")[1]
    assert (line["seeds"], line["ensemble"], line["interval_over"]) == (1, 3, "speakers")
    assert line["error"] == figures["error"]
    train("row=adaptive_weight_noise", "seed=1", "trainer.max_epochs=9", "optimizer.lr=0.03")
    left = as_json(vinn, "report", runs, "--scored", "e")
    assert [line["row"] for line in left] == ["maximum_likelihood"]


def test_an_ensemble_has_its_own_line_and_its_members_keep_theirs(vinn, runs):
    vinn("evaluate", runs, "--save", "clean")
    before = as_json(vinn, "report", runs, "--scored", "clean")
    members = of_row(runs, "maximum_likelihood")
    figures = as_json(vinn, "evaluate", *members, "--ensemble", "--save", "clean")
    lines = {line["name"]: line for line in as_json(vinn, "report", runs, "--scored", "clean")}
    assert lines.pop("Maximum likelihood, ensemble of 3")["error"] == figures["error"]
    assert list(lines.values()) == before


def test_an_ensemble_of_two_does_not_depend_on_their_order(vinn, runs):
    good, poor, _ = of_row(runs, "maximum_likelihood")
    errors = [
        as_json(vinn, "evaluate", *pair, "--ensemble")["error"]
        for pair in [(good, poor), (poor, good)]
    ]
    assert errors[0] == errors[1] < read_result(poor)["error"]


@pytest.mark.parametrize("metric", ["error", "nll", "ece"])
def test_each_metric_is_reported_with_its_interval(vinn, runs, metric):
    from vinn_cli.reporting.scored.estimates import ratio_estimate
    from vinn_cli.reporting.scored.metrics import METRICS
    from vinn_cli.runs.scorings import Scoring

    values = [
        one[metric]
        for one in as_json(vinn, "evaluate", runs, *NOISE, "--samples", 3, "--save", "n")
    ]
    ours, theirs = values[:3], values[3:]
    _, line = as_json(vinn, "report", runs, "--scored", "n", "--metric", metric)
    assert line["difference"] == pytest.approx(np.mean(ours) - np.mean(theirs))
    assert (line["interval_low"] + line["interval_high"]) / 2 == pytest.approx(line["difference"])
    expected = stats.ttest_1samp(ours, 0).confidence_interval()
    assert (line["seed_low"], line["seed_high"]) == pytest.approx(tuple(expected))
    saved = [Scoring.model_validate_json(f.read_bytes()) for f in sorted(runs.rglob("n.json"))]
    assert ratio_estimate(saved, METRICS[metric].ratio).values == pytest.approx(values)
    by_speaker = as_json(
        vinn, "report", runs, "--scored", "n", "--metric", metric, "--by", "speaker"
    )
    assert [one["speaker"] for one in by_speaker] == ["test0", "test1", "test2"] * 2


def test_every_format_the_figure_and_python(vinn, runs, tmp_path):
    vinn("evaluate", runs, "--save", "clean")
    vinn("evaluate", runs, *NOISE, "--save", "n0")
    for name in ("table", "markdown", "latex", "csv"):
        status, out, _ = vinn("report", runs, "--scored", "clean,n0", "--format", name)
        assert status == 0 and "n0" in out and "Adaptive weight noise" in out
    vinn("report", runs, "--scored", "n0,clean", "--plots", "figures", "--plot-format", "svg")
    assert "Speech over noise" in next(tmp_path.glob("figures/*-noise.svg")).read_text()
    frame = vinn_cli.results(runs, scored=True)
    assert frame.groupby("scored").size().to_dict() == {"clean": 6, "n0": 6}
    assert set(frame.loc[frame["scored"] == "n0", "condition.snr"]) == {0}
    assert "saved: clean, n0" in vinn("report", runs, "--scored", "n1").err


def test_scorings_of_one_name_and_another_question_are_not_averaged(vinn, runs):
    vinn("evaluate", runs, "--save", "a")
    vinn("evaluate", of_row(runs, "maximum_likelihood")[0], *NOISE, "--save", "a", "--force")
    assert "differ in their condition" in vinn("report", runs, "--scored", "a").err


def test_a_map_is_applied_to_both_sides(vinn, trained, tmp_path):
    (tmp_path / "map.tsv").write_text("a\tx\nb\tx\nc\tx y\nd\n")
    for name, words in {"plain": [], "mapped": ["data.map=map.tsv"]}.items():
        figures = as_json(vinn, "evaluate", trained["delta"], *words, "--output", name)
    assert figures["nll"] is None
    table = str.maketrans({"a": "x", "b": "x", "c": "x y", "d": ""})
    plain, mapped = (
        [line.split("\t")[6:8] for line in (tmp_path / name).read_text().splitlines()[1:]]
        for name in ("plain", "mapped")
    )
    expected = [[side.translate(table).split() for side in line] for line in plain]
    assert [[side.split() for side in line] for line in mapped] == [e for e in expected if e[0]]


@pytest.mark.parametrize("name", ["english", "english-small"])
def test_nothing_is_saved_into_the_package(vinn, name):
    assert "is none of yours" in vinn("evaluate", name, "--save", "a").err
