"""Each line against its baseline."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, only_run, read_result
from scipy import stats

from recipes.intervals import SEEDS, SPREADS, coverage
from vinn_cli.reporting.comparison import compare
from vinn_cli.reporting.figures import errors, weights
from vinn_cli.reporting.loading import load_runs
from vinn_cli.reporting.statistics import Estimate, crossed_interval, unit_rates

PAPER = ROOT / "results/minilibri-paper"
ML = "row=maximum_likelihood"


@pytest.fixture
def first_seeds(tmp_path):
    """The paper's ten rows on six test speakers."""
    for run in PAPER.glob("*-seed0-*"):
        shutil.copytree(run, tmp_path / "results/runs" / run.name)
    return tmp_path / "results/runs"


def lines_of(vinn, *words):
    return {line["name"]: line for line in vinn("report", "--format", "json", *words).json()}


def text_of(vinn, *words):
    return " ".join(vinn("report", *words).out.split())


def speaker_errors(runs, row):
    (file,) = runs.glob(f"*-mdlstm-{row}-*/test.tsv")
    sums = pd.read_csv(file, sep="\t").groupby("speaker")[["errors", "labels"]].sum()
    return 100 * sums["errors"] / sums["labels"]


@pytest.mark.parametrize("seeds", SEEDS[1:])
@pytest.mark.parametrize("spreads", SPREADS)
def test_with_no_true_difference_the_interval_covers_zero_95_times_in_100(seeds, spreads):
    most = 97 if min(seeds) == 3 else 100
    assert 93 <= coverage(seeds, 6, *spreads, trials=1000) <= most


def test_one_seed_on_each_side_gives_no_test_of_significance(vinn, first_seeds):
    assert coverage((1, 1), 6, 0.3, 1, trials=200) < 80
    assert "Significance is not tested. With one seed" in text_of(vinn)
    assert "Significant at 95%" not in text_of(vinn)


def test_three_seeds_show_what_is_significant(vinn):
    text = text_of(vinn, ROOT / "results/minilibri-modern")
    assert "Significant at 95%, against maximum likelihood" in text
    ahead = text.partition("fewer errors for ")[2].partition(";")[0].split(", ")
    assert "Adaptive weight noise" in ahead and "L2" not in ahead


def test_one_seed_gives_the_paired_t_and_like_speakers_give_welchs():
    ours, theirs = np.random.default_rng(0).integers(20, 40, (2, 1, 6))
    expected = stats.ttest_rel(ours[0], theirs[0]).confidence_interval()
    assert interval(ours, theirs) == pytest.approx(tuple(expected))
    expected = stats.ttest_ind(ours[0], theirs[0], equal_var=False).confidence_interval()
    by_seed = [np.tile(errors.T, 4) for errors in (ours, theirs)]
    assert interval(*by_seed) == pytest.approx(tuple(expected))


def test_the_table_shows_the_interval_over_speakers(vinn, first_seeds):
    l1, text = lines_of(vinn)["L1"], text_of(vinn)
    assert l1["speaker_low"] < l1["difference"] < 0 < l1["speaker_high"]
    assert f"({l1['speaker_low']:+.1f}, {l1['speaker_high']:+.1f})" in text
    assert "95% interval over speakers." in text


def test_a_released_run_without_speakers_still_reports(vinn, first_seeds):
    for file in first_seeds.glob("*/test.tsv"):
        pd.read_csv(file, sep="\t").drop(columns="speaker").to_csv(file, sep="\t", index=False)
    l1 = lines_of(vinn)["L1"]
    assert (l1["speaker_low"], l1["interval_over"]) == (None, "utterances")
    assert "An interval over speakers needs 3 or more" in text_of(vinn)
    assert "does not name every speaker" in vinn("report", "--by", "speaker").err


def test_another_baseline_by_speaker(vinn, first_seeds):
    words = ["--against", "weight_noise", "--by", "speaker"]
    records = vinn("report", *words, "--format", "json").json()
    assert len(records) == 10 * 6
    ours = {int(r["speaker"]): r for r in records if r["row"] == "l2"}
    l2, baseline = (speaker_errors(first_seeds, row) for row in ("l2", "weight_noise"))
    assert {s: r["error"] for s, r in ours.items()} == pytest.approx(dict(l2))
    assert {s: r["difference"] for s, r in ours.items()} == pytest.approx(dict(l2 - baseline))
    for format_name in ("table", "markdown", "latex", "csv"):
        assert "7312" in text_of(vinn, *words, "--format", format_name)
    assert "choose from adaptive_l1" in vinn("report", "--against", "later/ivon").err


def test_a_collapsed_row_does_not_flatten_the_figure_and_every_weight_is_drawn(first_seeds):
    (comparison,) = compare(load_runs(first_seeds))
    axes = errors.differences(comparison, comparison.lines).axes[0]
    assert axes.get_xlim()[1] < 12 and "51.9" in [text.get_text() for text in axes.texts]
    figure = weights.cost_in_bits(comparison.lines[-1:])
    assert sum(image.get_array().size for a in figure.axes for image in a.images) == 139_536


def test_a_fair_pair_is_known_by_its_stored_values(train, vinn):
    dropout = "posterior=dropout"
    for words in ([ML], [dropout], [dropout, "optimizer.lr=0.003"], [dropout, "features.bins=9"]):
        train(*words, runs="results/runs")
    lines = lines_of(vinn)
    assert lines["Dropout (optimizer.lr=0.003)"]["speaker_low"] is not None
    assert lines["Dropout"]["difference"] is not None  # at its own default rate
    smaller = "Dropout (features.bins=9)"
    assert lines[smaller]["difference"] is None
    assert "trained differently from the baseline (features.bins" in text_of(vinn)
    assert lines_of(vinn, "--against", "maximum_likelihood")[smaller]["difference"] is not None
    assert (
        lines_of(vinn, "--against", "later/dropout")["Maximum likelihood"]["difference"] is not None
    )


def test_equal_rows_are_said_not_to_differ(train, vinn):
    train("-m", f"{ML},l2", "seed=0,1", "optimizer.lr=1e-9", runs="results/runs")
    assert "No difference from maximum likelihood is significant at 95%." in text_of(vinn)
    assert "95% interval over speakers and seeds." in text_of(vinn)


def test_a_table_without_its_baseline_says_so(train, vinn):
    train("row=l2", runs="results/runs")
    assert "Nothing is compared, as maximum likelihood has no finished run" in text_of(vinn)
    assert "Nothing is compared" not in text_of(vinn, "--against", "l2")


def test_the_caption_gives_a_shared_complexity_weight_once(train, vinn):
    train("trainer.complexity_weight=0.25", runs="results/runs")
    assert text_of(vinn).count("0.25") == 1


@pytest.mark.parametrize("format_name", ["table", "markdown", "latex", "csv", "json"])
def test_no_paper_leaves_out_its_rows_and_its_figures(train, vinn, format_name):
    assert "[gauss/laplace, seed 0]" in train("prior=laplace", runs="results/runs").err
    text = text_of(vinn, "--no-paper", "--format", format_name)
    assert "Laplace" in text
    assert not any(word in text for word in ("not run", "Paper's", "paper_", "TIMIT", "23.8"))


def test_warm_starts_from_one_lines_seeds_are_one_line(train, vinn, tmp_path):
    for seed, source in enumerate([ML, ML, "row=l2"]):
        train(source, f"seed={seed}", runs=f"first{seed}")
        start = f"trainer.init_from={only_run(tmp_path / f'first{seed}')}"
        train(start, f"seed={seed}", runs="results/runs")
    assert sorted(line["seed_list"] for line in lines_of(vinn, "--no-paper").values()) == [
        [0, 1],
        [2],
    ]


def test_a_pruned_ratio_is_marked_as_the_papers_convention(vinn, trained):
    vinn("prune", trained["gauss"], "--thresholds", "0.5", "--save", "results/runs/pruned")
    assert "not charged for saying which weights are left" in text_of(vinn)


def test_a_released_run_is_named_by_what_was_typed(train, vinn, tmp_path):
    train(ML, runs="results/runs")
    train(
        "posterior=delta",
        "prior=laplace",
        "prior.mean=0",
        "prior.b=1/12",
        "trainer.samples=2",
        runs="results/runs",
    )
    for run in (tmp_path / "results/runs").iterdir():
        result = read_result(run)
        del result["departures"]
        result["format"] = 1
        (run / "result.json").write_text(json.dumps(result))
    assert list(lines_of(vinn, "--no-paper")) == ["Maximum likelihood", "L1 (trainer.samples=2)"]


def test_a_pruned_run_does_not_stand_beside_the_papers_unpruned_figure(vinn, trained):
    shutil.copytree(trained["gauss"], "results/runs/whole")
    vinn("prune", trained["gauss"], "--thresholds", "0.5", "--save", "results/runs/pruned")
    lines = [line for line in vinn("report", "--format", "json").json() if line["seeds"]]
    papers = {"pruning" in line["name"]: line["paper_error"] for line in lines}
    assert papers == {False: 23.8, True: None}


def interval(*errors):
    rates = (100 * unit_rates(one, np.full(one.shape[1], 100)) for one in errors)
    return crossed_interval(*map(Estimate.of_rates, rates))
