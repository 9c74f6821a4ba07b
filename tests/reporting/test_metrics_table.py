"""`vinn report --metric A,B`: the table of methods against metrics, its intervals and figures."""

import csv
import io
import json
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, read_result, small_run, speak, write_audio
from scipy import stats

from recipes.ranking_intervals import SPREADS, coverage
from vinn_cli.main import main
from vinn_cli.reporting.figures import coverage as coverage_figure
from vinn_cli.reporting.figures.style import Gallery, line_styles
from vinn_cli.reporting.scored.estimates import aurc_estimate, auroc_estimate
from vinn_cli.reporting.statistics import Estimate, crossed_interval
from vinn_cli.runs.scorings import Utterances

ML, AWN = "maximum_likelihood", "adaptive_weight_noise"
ALL = "--scored", "clean,noise", "--metric", "error,nll,ece,aurc,auroc"
LENGTH = "trainer.max_epochs=8", "optimizer.lr=0.03"
NOISE = "condition=noise", "condition.snr=0"
NAMES = [
    name + suffix
    for name in ("Maximum likelihood", "Adaptive weight noise", "Temperature scaling")
    for suffix in ("", ", ensemble of 3")
]


@pytest.fixture(scope="module")
def pristine(manifest, tmp_path_factory, private_cache):
    folder = tmp_path_factory.mktemp("metrics")
    sweep = "-m", f"row={ML},{AWN},later/temperature", "seed=0,1,2"
    assert main(["train", *sweep, *small_run(manifest, folder), *LENGTH]) == 0
    scoring = ["evaluate", str(folder), "--samples", "3", "--seed-ensembles"]
    assert main([*scoring, "--save", "clean"]) == main([*scoring, *NOISE, "--save", "noise"]) == 0
    return folder


@pytest.fixture
def runs(pristine, tmp_path):
    return shutil.copytree(pristine, tmp_path / "results/runs")


@pytest.fixture
def drawn(monkeypatch):
    """The figures that a command saves, by name."""
    figures = {}
    monkeypatch.setattr(Gallery, "save", lambda _, name, __, figure: figures.update({name: figure}))
    return figures


def of_row(runs, row):
    return sorted(runs.glob(f"*-{row}*"))


def records_of(vinn, *words):
    found = vinn("report", *words, "--format", "json").json()
    return {(record["scored"], record["name"]): record for record in found}


def text_of(vinn, *words):
    return " ".join(vinn("report", *words).out.split())


def test_one_table_for_each_scoring_has_every_method_ensemble_and_metric(vinn, runs):
    records = records_of(vinn, *ALL)
    assert list(records) == [(scored, name) for scored in ("clean", "noise") for name in NAMES]
    assert [records["clean", name]["passes"] for name in NAMES] == [1, 3, 3, 9, 1, 3]
    markdown = vinn("report", *ALL, "--format", "markdown").out.splitlines()
    rows = [[cell.strip() for cell in x.split("|")[1:-1]] for x in markdown if x.startswith("|")]
    assert [row[0] for row in rows] == ["Name", "---", *NAMES] * 2
    assert rows[0][3:] == ["Error, %", "NLL", "ECE", "AURC, %"] and rows[8][-1] == "AUROC"
    line = records["noise", NAMES[2]]
    for metric, cell in zip(ALL[-1].split(","), rows[12][3:], strict=True):
        shown = [float(number) for number in re.findall(r"[\d.]+", cell)]
        half = line[f"{metric}_value_high"] - line[metric]
        assert shown == pytest.approx([line[metric], half], abs=0.05)
        is_significant = line[f"{metric}_interval_low"] * line[f"{metric}_interval_high"] > 0
        assert ("†" in cell) == is_significant
    assert vinn("report", *ALL, "--against", AWN, "--format", "markdown").out.count("| Name") == 4
    lines = list(csv.DictReader(io.StringIO(vinn("report", *ALL, "--format", "csv").out)))
    assert [float(one["aurc"]) for one in lines] == [one["aurc"] for one in records.values()]


@pytest.mark.parametrize("metric", ["error", "nll", "ece", "aurc", "auroc"])
def test_a_metric_has_the_same_figures_alone_and_among_others(vinn, runs, metric):
    together, alone = records_of(vinn, *ALL), records_of(vinn, *ALL[:3], metric)
    for key, record in alone.items():
        for field in ("value_low", "value_high", "difference", "interval_low", "interval_over"):
            assert record[field] == together[key][f"{metric}_{field}"]
    line = alone["noise", NAMES[2]]
    assert (line["value_low"] + line["value_high"]) / 2 == pytest.approx(line[metric])
    assert line["difference"] == pytest.approx(line[metric] - alone["noise", NAMES[0]][metric])
    assert line["value_over"] == line["interval_over"] == "speakers and seeds"
    assert NAMES[3] in text_of(vinn, *ALL[:3], metric)


def test_auroc_is_the_mean_of_each_runs_mann_whitney_statistic(vinn, runs):
    by_seed = []
    for run in of_row(runs, AWN):
        tables = (pd.read_csv(run / f"scorings/{x}.tsv", sep="\t") for x in ("clean", "noise"))
        clean, noise = (table["confidence"].round(5) for table in tables)
        by_seed.append(stats.mannwhitneyu(clean, noise).statistic / len(clean) / len(noise))
    records = records_of(vinn, *ALL)
    assert records["noise", NAMES[2]]["auroc"] == pytest.approx(np.mean(by_seed))
    assert records["clean", NAMES[2]]["auroc"] is None
    turned = records_of(vinn, "--scored", "noise,clean", "--metric", "auroc")
    assert turned["clean", NAMES[2]]["auroc"] == pytest.approx(1 - np.mean(by_seed))


def test_auroc_does_not_compare_draws_with_mean_weights(vinn, runs):
    vinn("evaluate", runs, *NOISE, "--save", "mean")
    words = "--scored", "clean,mean", "--metric", "auroc"
    records = records_of(vinn, *words)
    assert [records["mean", name]["auroc"] is None for name in NAMES[::2]] == [False, True, False]
    assert "with the same draws and decoder" in text_of(vinn, *words)


def test_seed_ensembles_are_those_of_separate_commands_and_decode_once(vinn, runs, monkeypatch):
    from vinn_cli.model.model import Model

    members, calls, logits = of_row(runs, AWN), [], Model.logits
    monkeypatch.setattr(Model, "logits", lambda *given: calls.append(1) or logits(*given))
    words = "evaluate", *members, "--samples", 3, "--format", "json"
    ensemble, *singles = vinn(*words, "--seed-ensembles").json()
    assert len(calls) == 3 * 3 and singles == vinn(*words).json()
    assert (ensemble.pop("run"), ensemble.pop("members")) == (None, list(map(str, members)))
    assert ensemble == vinn(*words, "--ensemble").json()
    assert "no two of these runs" in vinn("evaluate", members[0], "--seed-ensembles").err


def test_an_ensemble_may_mix_rows_and_networks_and_have_its_own_draws(vinn, runs, train):
    train(f"row={ML}", "model=rnn", runs=runs)
    members = [*of_row(runs, f"lstm-{ML}")[:2], of_row(runs, AWN)[0], *of_row(runs, "rnn")]
    figures = vinn("evaluate", *members, "--ensemble", "--save", "clean", "--format", "json").json()
    found = vinn("report", "--scored", "clean", "--metric", "error,aurc", "--format", "json").json()
    in_lstm, in_rnn = (record for record in found if record["ensemble"] == 4)
    assert in_lstm["name"] == (
        "Maximum likelihood + Adaptive weight noise + "
        "Maximum likelihood [tones, rnn, protocol quick], ensemble of 2 + 1 + 1"
    )
    assert in_lstm["aurc"] == in_rnn["aurc"] == figures["aurc"]
    assert (in_lstm["row"], in_lstm["seeds"], in_lstm["passes"]) == (None, 1, 4)
    assert "these use mean weights instead: Maximum" in text_of(vinn, "--scored", "clean")
    vinn("evaluate", members[0], "--save", "clean", "--force")
    assert "differ in their samples" in vinn("report", "--scored", "clean").err


def test_a_post_hoc_row_is_paired_with_its_point_estimates_seed_by_seed(vinn, runs):
    lines = {line["name"]: line for line in vinn("report", "--format", "json").json()}
    assert lines[NAMES[0]]["error_std"] > 0
    line = lines["Temperature scaling"]
    assert (line["seeds"], line["interval_low"], line["interval_high"]) == (3, 0, 0)
    line = records_of(vinn, *ALL)["clean", "Temperature scaling"]
    assert (line["error_interval_low"], line["error_interval_high"]) == (0, 0)


@pytest.mark.parametrize("format_name", ["table", "markdown", "latex"])
def test_a_released_scoring_shows_a_dash_and_says_how_to_fill_it(vinn, format_name):
    folder = ROOT / "tests/runs/stored/cdf88a6"
    (name, *_) = sorted({file.stem for file in folder.glob("**/scorings/*.json")})
    words = folder, "--scored", name, "--metric", "error,aurc"
    text = text_of(vinn, *words, "--format", format_name)
    assert "\N{EN DASH}" in text and "repeat its vinn evaluate command" in text
    for record in records_of(vinn, *words).values():
        assert record["aurc"] is None and record["error"] >= 0


def test_a_title_names_its_row_and_stays_text(vinn, runs, tmp_path):
    title, (_, second, _) = "=A|b_ & $x$ [red]", of_row(runs, AWN)
    (second / "result.json").write_text(json.dumps(read_result(second) | {"title": title}))
    assert records_of(vinn, *ALL)["clean", title]["seeds"] == 3
    assert f"{title}, ensemble of 3" in text_of(vinn, *ALL)
    assert r"=A\|b\_ \& \$x\$ \[red\]" in text_of(vinn, *ALL, "--format", "markdown")
    assert r"=A\textbar{}b\_ \& \$x\$ {[}red]" in text_of(vinn, *ALL, "--format", "latex")
    assert f",'{title}," in vinn("report", *ALL, "--format", "csv").out
    vinn("report", "--scored", "clean", "--plots", "figures", "--plot-format", "svg")
    (figure,) = tmp_path.glob("figures/*-clean-risk-coverage.svg")
    assert "=A|b_ &amp; $x$ [red]" in figure.read_text()
    (second / "result.json").write_text(json.dumps(read_result(second) | {"title": NAMES[0]}))
    names = [name for scored, name in records_of(vinn, *ALL) if scored == "clean"]
    assert names[:4:2] == [f"{NAMES[0]} [{ML}]", f"{NAMES[0]} [{AWN}]"]


def test_latex_marks_the_lowest_error_and_the_highest_auroc(vinn, runs, tmp_path):
    records = [one for (scored, _), one in records_of(vinn, *ALL).items() if scored == "noise"]
    text = vinn("report", *ALL, "--against", ML, "--format", "latex").out
    assert rf"\selectfont {max(one['auroc'] for one in records):.3f}}}" in text
    assert rf"\selectfont {min(one['aurc'] for one in records):.2f}}}" in text
    if shutil.which("pdflatex"):
        (tmp_path / "table.tex").write_text(text)
        subprocess.run(["pdflatex", "-halt-on-error", "table"], check=True, input=b"")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--metric", "error,wer"], "and not 'wer'"),
        (["--scored", "clean", "--metric", "error,auroc"], "auroc needs --scored A,B"),
        (["--scored", "clean", "--metric", "aurc", "--by", "speaker"], "cannot show aurc"),
        (["empty", "--metric", "nll"], "--metric needs --scored"),
        (["english-small"], "english-small is a packaged model without the record"),
    ],
)
def test_what_cannot_be_shown_is_refused_by_its_cause(vinn, runs, words, message):
    status, _, err = vinn("report", *words)
    assert status == 1 and message in err and str(ROOT) not in err


@pytest.mark.parametrize(
    "damage",
    [
        lambda scoring: scoring["figures"].update(aurc="n/a"),
        lambda scoring: scoring["figures"].update(error=float("inf")),
        lambda scoring: scoring["utterances"]["errors"].pop(),
        lambda scoring: scoring["units"].pop(),
    ],
)
def test_a_damaged_scoring_costs_a_warning(vinn, runs, damage):
    file = of_row(runs, ML)[0] / "scorings/clean.json"
    damage(scoring := json.loads(file.read_bytes()))
    file.write_text(json.dumps(scoring))
    outcome = vinn("report", "--scored", "clean", "--metric", "aurc", "--format", "json")
    assert outcome.json()[0]["seeds"] == 2 and "clean.json is missing or damaged" in outcome.err


def test_without_scored_every_saved_scoring_is_shown(vinn, runs):
    assert {name for name, _ in records_of(vinn, "--metric", "Error, NLL")} == {"clean", "noise"}


def test_a_swept_number_gets_a_curve_of_each_metric(vinn, runs, train, drawn):
    train("-m", f"row={AWN}", "trainer.complexity_weight=0.1,1", *LENGTH, runs=runs)
    vinn("evaluate", runs, "--samples", 3, "--save", "clean")
    words = "--scored", "clean", "--metric", "nll,aurc"
    vinn("report", *words, "--plots", "figures")
    (name,) = (name for name in drawn if "against" in name)
    assert name == "tones-lstm-quick-clean-against-trainer-complexity_weight"
    variants = "", " (trainer.complexity_weight=0.1)", " (trainer.complexity_weight=1)"
    records = records_of(vinn, *words)
    points = [records["clean", NAMES[2] + variant] for variant in variants]
    weights = sorted({read_result(run)["complexity_weight"] for run in of_row(runs, AWN)})
    for axes, metric in zip(drawn[name].axes, ("nll", "aurc"), strict=True):
        (curve,), (bars,) = axes.lines, axes.collections
        assert curve.get_xdata() == pytest.approx(weights) and axes.get_xscale() == "log"
        assert curve.get_ydata().tolist() == [point[metric] for point in points]
        tops = [segment[1, 1] for segment in bars.get_segments()]
        assert tops == [point[f"{metric}_value_high"] for point in points]


def test_the_area_under_the_drawn_curve_is_the_aurc():
    random = np.random.default_rng(0)
    confidences = random.random(2000)
    errors = random.binomial(30, (1 - confidences) / 2)
    one = Utterances(
        per_unit=[1000] * 2, confidences=confidences, errors=errors, labels=[30] * 2000
    )
    (curve,) = (
        coverage_figure.risk_against_coverage([coverage_figure.Curve("a", [one])]).axes[0].lines
    )
    assert curve.get_ydata()[-1] == pytest.approx(errors.mean() / 0.3)
    assert curve.get_ydata().mean() == pytest.approx(aurc_estimate([one]).values[0], abs=0.4)


def test_an_ensemble_is_drawn_in_its_methods_colour():
    methods = [method for method in range(7) for _ in ("runs", "ensemble")]
    styles = line_styles(methods)
    runs, ensembles = styles[::2], styles[1::2]
    assert len({style["color"] for style in runs}) == 7
    assert {style["linestyle"] for style in runs} == {"-"}
    assert ensembles == [style | {"linestyle": "--"} for style in runs]


def test_the_bootstrap_of_a_mean_gives_students_interval():
    random = np.random.default_rng(0)
    sample = random.normal(size=6)
    replicates = random.choice(sample, (1, 100_000, 6)).mean(axis=2)
    found = crossed_interval(Estimate.of_bootstrap(sample.mean(keepdims=True), replicates, 6))
    assert found == pytest.approx(stats.ttest_1samp(sample, 0).confidence_interval(), abs=0.01)


def test_the_bootstrap_of_unrelated_speech_gives_delongs_variance():
    random = np.random.default_rng(0)
    ours, theirs = random.normal(1, 1, 80), random.normal(0, 1, 80)
    sets = [
        Utterances(per_unit=[1] * 80, confidences=values, errors=[0] * 80, labels=[1] * 80)
        for values in (ours, theirs)
    ]
    wins = ours[:, None] > theirs
    expected = (wins.mean(axis=0).var(ddof=1) + wins.mean(axis=1).var(ddof=1)) / 80
    found = auroc_estimate([tuple(sets)], same_units=False, resamples=5000).deviations
    assert np.square(found).sum() == pytest.approx(expected, rel=0.06)
    # Speech cannot be told from itself in any resample, if both sets are resampled together.
    assert not auroc_estimate([(sets[0], sets[0])], same_units=True).deviations.any()


@pytest.mark.parametrize(("metric", "spread"), [("aurc", SPREADS[0]), ("auroc", SPREADS[1])])
def test_the_intervals_cover_the_truth_about_95_times_in_100(metric, spread):
    for covered in coverage(metric, 3, 10, spread, trials=300):
        assert 90 <= covered <= 99


def test_a_likelihood_that_covers_few_phones_says_so(vinn, trained, tmp_path):
    run = shutil.copytree(trained["delta"], tmp_path / "runs" / trained["delta"].name)
    for name, tones in {"known": "a", "foreign": "abc"}.items():
        write_audio(tmp_path / f"{name}.wav", speak(tones, seed=99))
    (tmp_path / "new.csv").write_text("path,phones\nknown.wav,a\nforeign.wav,a b z\n")
    assert vinn("evaluate", run, "data.path=new.csv", "--save", "foreign").status == 0
    assert vinn("evaluate", run, "--save", "clean").status == 0
    for metrics in ("nll", "error,nll"):
        text = vinn("report", "runs", "--metric", metrics, "--format", "markdown").out
        assert text.count("NLL covers") == 1 and "foreign, NLL covers as little as 25%" in text
