import csv
import io
import json
import math
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, only_run, read_result, small_run
from matplotlib.image import imread
from scipy import stats

from vinn_cli.main import main
from vinn_cli.reporting.choosing import best_variants
from vinn_cli.reporting.comparison import compare
from vinn_cli.reporting.figures.errors import differences
from vinn_cli.reporting.figures.style import wrapped
from vinn_cli.reporting.loading import load_runs

AWN, ML = "adaptive_weight_noise", "maximum_likelihood"


@pytest.fixture(scope="module")
def sweep(manifest, tmp_path_factory):
    runs = tmp_path_factory.mktemp("sweep")
    words = ["train", "-m", *small_run(manifest, runs), "trainer.max_epochs=5", "optimizer.lr=0.03"]
    assert main([*words, f"row={ML},{AWN}", "seed=0,1,2"]) == 0
    assert main([*words, "posterior=spike_slab", "prior=spike_slab"]) == 0
    assert main([*words, "row=l2", "prior.var=1"]) == 0
    assert main([*words, "trainer.complexity_weight=1"]) == 0
    return runs


@pytest.fixture
def runs(sweep, tmp_path):
    return shutil.copytree(sweep, tmp_path / "results/runs")


def lines_of(vinn):
    return {line["name"]: line for line in vinn("report", "--format", "json").json()}


def results_of(runs, row):
    results = map(read_result, runs.glob(f"*-{row}-*"))
    return [result for result in results if result["complexity_weight"] != 1]


def test_seeds_share_a_line_and_variants_and_other_pairings_get_their_own(vinn, runs):
    lines = lines_of(vinn)
    assert lines["L2 (prior.var=1)"]["row"] is None
    assert [(name, line["seeds"]) for name, line in lines.items()][-4:] == [
        ("Adaptive prior weight noise", 0),
        ("Adaptive weight noise", 3),
        ("Adaptive weight noise (trainer.complexity_weight=1)", 1),
        ("Spike and slab", 1),
    ]
    assert (lines["L2"]["status"], lines["L2"]["error"]) == ("missing", None)


def test_a_line_holds_the_mean_its_interval_and_the_description_length(vinn, runs):
    line, results = lines_of(vinn)["Adaptive weight noise"], results_of(runs, AWN)
    errors = [result["error"] for result in results]
    assert np.std(errors) > 0
    interval = stats.ttest_1samp(errors, 0).confidence_interval()
    assert (line["error_low"], line["error_high"]) == pytest.approx(tuple(interval))
    baseline = np.mean([result["error"] for result in results_of(runs, ML)])
    assert line["difference"] == pytest.approx(np.mean(errors) - baseline)
    assert line["interval_low"] <= line["difference"] <= line["interval_high"]
    bits = np.mean([result["complexity_nats"] for result in results]) / math.log(2)
    assert line["complexity_bits"] == pytest.approx(bits)
    assert line["bits_per_weight"] == pytest.approx(bits / results[0]["weights"])
    assert lines_of(vinn)["Maximum likelihood"]["complexity_bits"] is None


def test_each_corpus_and_model_gets_a_table(train, vinn, runs):
    train("model=rnn", runs=runs)
    text = vinn("report", "--format", "markdown").out
    assert text.count("test phone error") == 2
    assert "tones, rnn, protocol quick, complexity weight 0.000" in text


@pytest.mark.parametrize("format_name", ["table", "markdown", "latex"])
def test_the_papers_figures_are_labelled_as_the_papers(vinn, runs, format_name):
    text = " ".join(vinn("report", "--format", format_name).out.split())
    for phrase in ("Paper's", "23.8", "Graves (2011)", "not comparable with the paper", "not run"):
        assert phrase in text


@pytest.fixture
def lone_run(tmp_path):
    (run,) = ROOT.glob(f"results/minilibri-modern/*-{AWN}-seed0-*")
    return shutil.copytree(run, tmp_path / "results/runs" / run.name)


def rewrite_result(run, **fields):
    (run / "result.json").write_text(json.dumps(read_result(run) | fields))


def plain_lines(outcome):
    return re.sub(r"\x1b\[\d+m", "", outcome.out).splitlines()


@pytest.mark.parametrize("name", ["paper", "modern", "whisper"])
@pytest.mark.parametrize(("columns", "is_terminal"), [(80, 0), (200, 0), (120, 1), (200, 1)])
def test_the_text_fits_120_columns_and_keeps_every_cell(
    vinn, monkeypatch, name, columns, is_terminal
):
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.setattr("rich.console.Console.is_terminal", bool(is_terminal))
    folder = ROOT / f"results/minilibri-{name}"
    lines = plain_lines(vinn("report", folder))
    assert max(map(len, lines)) <= 120
    printed = [re.split(r" {2,}", line.strip()) for line in lines]
    markdown = vinn("report", folder, "--format", "markdown").out.splitlines()
    rows = [[cell.strip() for cell in x.split("|")[1:-1]] for x in markdown if x.startswith("|")]
    assert len(rows) > 12
    for row in rows:
        if row[0] not in ("Name", "---"):
            shown = {cell for cells in printed if cells[0] == row[0] for cell in cells}
            assert set(row) - {""} <= shown


def test_a_long_name_wraps_and_no_figure_is_cut(vinn, lone_run):
    name = "_".join(["a_long_name"] * 12)
    rewrite_result(lone_run, row=name)
    lines = plain_lines(vinn("report"))
    assert max(map(len, lines)) <= 120
    assert name in "".join(line.split(" ")[0] for line in lines)
    assert f" {read_result(lone_run)['error']:.1f} " in "".join(lines)


def test_a_table_that_fits_is_not_split(vinn, lone_run):
    lines = plain_lines(vinn("report"))
    assert max(map(len, lines)) <= 120
    assert any("Posterior" in line and "Error" in line for line in lines)


@pytest.mark.parametrize("format_name", ["table", "markdown", "latex"])
def test_rows_that_were_not_run_are_listed_below_the_table(vinn, lone_run, format_name):
    names = [name for name, line in lines_of(vinn).items() if line["status"] == "missing"]
    assert len(names) == 9
    text = " ".join(vinn("report", "--format", format_name).out.split())
    above, sentence, _ = text.partition(f"rows of the paper were not run: {', '.join(names)}.")
    assert sentence and "23.8" in above
    assert "Adaptive L1" not in above and "missing" not in text
    assert vinn("report", "--format", "csv").out.count(",missing,") == 9


def test_a_whole_table_lists_no_rows_below_it(vinn):
    assert "not run" not in vinn("report", ROOT / "results/minilibri-paper").out


@pytest.mark.parametrize("format_name", ["table", "markdown", "latex"])
def test_on_timit_a_row_that_was_not_run_keeps_its_line(vinn, lone_run, format_name):
    rewrite_result(lone_run, standard_timit=True)
    text = vinn("report", "--format", format_name).out
    assert text.count("missing") == 9 and "not run" not in text
    assert any("Laplace" in line and "49.0" in line for line in text.splitlines())


def test_an_unfinished_run_is_shown_and_not_averaged(vinn, runs):
    (file,) = runs.glob(f"*-{ML}-seed0-*/result.json")
    file.write_text(json.dumps(read_result(file.parent) | {"status": "running", "error": None}))
    line = lines_of(vinn)["Maximum likelihood"]
    assert (line["seed_list"], line["unfinished"]) == ([1, 2], 1)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:40],
        lambda text: "[]",
        lambda text: text.replace('"seed": 0', '"seed": "x"'),
        lambda text: text.replace('"format": 2', '"format": 99'),
    ],
)
def test_a_damaged_folder_costs_a_warning(vinn, runs, damage):
    (file,) = runs.glob(f"*-{ML}-seed0-*/result.json")
    file.write_text(damage(file.read_text()))
    assert file.parent.name in vinn("report").err
    assert lines_of(vinn)["Maximum likelihood"]["seeds"] == 2


def test_a_copied_run_counts_once(vinn, runs):
    shutil.copytree(next(runs.glob(f"*-{ML}-*")), runs / "backup/copy")
    assert lines_of(vinn)["Maximum likelihood"]["seeds"] == 3


def test_with_no_runs_it_says_how_to_make_some(vinn):
    outcome = vinn("report", "--format", "json")
    assert outcome.json() == [] and "vinn train" in outcome.err


@pytest.mark.parametrize("format_name", ["table", "markdown", "csv"])
def test_redirected_output_is_utf8_whatever_the_code_page(runs, monkeypatch, format_name):
    monkeypatch.setattr("sys.stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["report", "--format", format_name]) == 0
    assert "μ=0".encode() in stream.buffer.getvalue()


def test_a_users_name_stays_text(train, vinn, tmp_path):
    name = "=1+[red]a|b_ & $x$ \\end \x1b[2J"
    train(f"data.title={name}")
    assert only_run(tmp_path / "runs").name.startswith("1_red_a_b")
    shown = {f: vinn("report", "runs", "--format", f).out for f in ("table", "markdown", "latex")}
    assert "=1+[red]a|b_ & $x$ \\end ?[2J" in shown["table"]
    assert r"=1+\[red\]a\|b\_ \& \$x\$ \\end" in shown["markdown"]
    assert r"a\textbar{}b\_ \& \$x\$ \textbackslash{}end" in shown["latex"]
    rows = list(csv.DictReader(io.StringIO(vinn("report", "runs", "--format", "csv").out)))
    assert rows[0]["corpus"].startswith("'=1+")
    assert vinn("report", "runs", "--format", "json").json()[0]["corpus"] == name


def test_plots_are_drawn_even_without_one_history(vinn, runs, tmp_path):
    next(runs.glob(f"*-{ML}-*/history.csv")).unlink()
    for table in runs.glob("*/test.tsv"):  # the runs may have made no substitution of their own
        pd.read_csv(table, sep="\t").assign(hypothesis="x").to_csv(table, sep="\t", index=False)
    assert "no curve" in vinn("report", "--plots", "figures").err
    figures = sorted((tmp_path / "figures").iterdir())
    kinds = [path.stem.removeprefix("tones-lstm-quick-") for path in figures]
    assert kinds == [
        *("against-trainer-complexity_weight", "confusions", "cost-in-bits", "curves"),
        *("description-length", "errors", "signal-to-noise"),
    ]
    for path in set(figures) - {figures[0], figures[2]}:
        red, _, blue, _ = imread(path).T
        assert (abs(red - blue) > 0.1).mean() > 0.001  # only data is drawn in colour


def names_in(vinn, *words):
    lines = vinn("report", "runs", "--format", "json", *words).json()
    return [line["name"] for line in lines if line["seeds"]]


def test_each_line_says_how_it_differs_however_it_was_typed(train, vinn):
    train(f"row={ML}")
    train("-m", f"row={AWN},weight_noise", "posterior.estimator=fisher")
    train("-m", "prior.var=0.01,0.1")
    train("posterior=delta", "prior=gauss", "prior.mean=0", "prior.var=0.5", "optimizer=sgd")
    train(f"row={ML}", "data.sample_rate=16000")
    train("posterior=dropout")
    train("posterior=ivon", "optimizer.lr=0.0514")
    train("prior.scope=layer")
    rate = "features.sample_rate=8000"
    assert [name.replace(rate, "8k") for name in names_in(vinn)] == [
        "L2 (prior.var=0.5 8k optimizer=sgd)",
        "Maximum likelihood",
        "Maximum likelihood (8k)",
        "Weight noise (posterior.estimator=fisher 8k)",
        "Adaptive weight noise (posterior.estimator=fisher 8k)",
        "Dropout (8k)",
        "IVON (8k)",
        "Adaptive weight noise, by layer (8k)",
        "Gauss / Gauss (prior.var=0.01 8k)",
        "Gauss / Gauss (prior.var=0.1 8k)",
    ]


def test_only_a_true_copy_is_dropped(train, vinn, tmp_path):
    train("trainer.max_epochs=2", runs="runs/a")
    train("trainer.max_epochs=4", runs="runs/b")
    other = shutil.copytree(only_run(tmp_path / "runs/b"), tmp_path / "runs/c")
    (other / "result.json").write_text(json.dumps(read_result(other) | {"error": 1.5}))
    variants = ["trainer.max_epochs=2", "trainer.max_epochs=4", "trainer.max_epochs=4 repeat=2"]
    assert names_in(vinn) == [f"Adaptive weight noise ({variant})" for variant in variants]
    assert "reached the limit on epochs" in vinn("report", "runs", "--format", "markdown").out


def test_best_chooses_on_validation_error_alone(train, vinn, tmp_path):
    train("-m", "row=l2", "prior.var=0.01,0.1,1", "seed=0,1")
    train("-m", "trainer.gauss_trains_on_valid=true", "optimizer.lr=0.01,0.02")
    figures = {0.01: (10, 40, 1), 0.1: (30, 30, 2), 1: (20, 22, 90)}
    for run in tmp_path.glob("runs/*delta_gauss*"), tmp_path.glob("runs/*-l2-*"):
        for folder in run:
            result = read_result(folder)
            own = figures[result["settings"]["prior"]["var"]]
            result |= {"valid_error": own[result["seed"]], "error": own[2]}
            (folder / "result.json").write_text(json.dumps(result))
    outcome = vinn("report", "runs", "--best", "--format", "json")
    best, *unjudged = (line for line in outcome.json() if line["seeds"])
    assert [best[key] for key in ("name", "variant", "tried", "valid_error", "error")] == [
        "L2",
        "prior.var=1",
        3,
        21,
        90,
    ]
    assert [(line["tried"], line["valid_error"]) for line in unjudged] == [(None, None)] * 2
    (comparison,) = compare(load_runs(tmp_path / "runs"))
    comparison = best_variants(comparison)
    (axes,) = differences(comparison, [line for line in comparison.lines if line.tried]).axes
    assert axes.lines[-1].get_xdata()[0] == 27.4
    assert "no validation set" in outcome.err
    assert "no validation set" in vinn("report", "runs", "--best", "--format", "markdown").out


def test_one_seed_is_drawn_without_an_interval(train, vinn, tmp_path):
    train("data.title=a_$b$ <c>")
    assert vinn("report", "runs", "--plots", "figures", "--plot-format", "svg").status == 0
    (file,) = tmp_path.glob("figures/*-errors.svg")
    assert "interval" not in file.read_text() and "a_$b$ &lt;c&gt;" in file.read_text()


def test_latex_has_rules_mathematics_and_the_best_value(vinn, runs):
    text = vinn("report", "--format", "latex").out
    best = min(line["error"] for line in lines_of(vinn).values() if line["seeds"])
    for phrase in (r"\toprule", r"$\mu=0$, $\sigma^2=1$", "$L^C$", rf"\selectfont {best:.1f}}}"):
        assert phrase in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_latex_compiles_alone_and_inside_a_paper(train, vinn, runs, tmp_path):
    train('data.title==a_b%|#{&}~^\\ "é" `中ʃ', runs=runs)
    (tmp_path / "table.tex").write_text(vinn("report", "--format", "latex").out)
    paper = (
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}x\end{document}"
    )
    (tmp_path / "paper.tex").write_text(paper)
    for name in ("table", "paper"):
        done = subprocess.run(["pdflatex", "-halt-on-error", name], capture_output=True, input=b"")
        assert done.returncode == 0, done.stdout[-900:]
        assert b"Overfull" not in done.stdout


def test_a_folder_that_links_to_its_parent_is_read_once(vinn, runs):
    for name in ("up", "up_again"):
        (runs / name).symlink_to(runs.parent)
    assert lines_of(vinn)["Maximum likelihood"]["seeds"] == 3


@pytest.mark.parametrize("width", [16, 22, 24])
def test_a_label_never_breaks_inside_a_value(width):
    lines = wrapped("L2 (pruning=threshold=0.83 optimizer.lr=1e-05)", width).splitlines()
    assert max(map(len, lines)) <= width
    assert all(any(value in line for line in lines) for value in ("0.83", "1e-05"))
