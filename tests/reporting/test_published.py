"""The README's figures are those in results/, and the commands that it credits train their runs."""

import csv
import itertools
import json
import re
import shlex
import shutil
import subprocess

import pytest
from helpers import ROOT, listings, read_result

from vinn_cli.compose.words import expand

HEADLINE = {"maximum_likelihood", "weight_noise", "adaptive_weight_noise"}
TARGETS = ["paper", "modern", "whisper"]  # in the order of the README's columns
RESULTS = ROOT / "results"
README = (ROOT / "README.md").read_text(encoding="utf-8")
IN_WORDS = {1: "one", 2: "two", 3: "three", 6: "six"}
# Versions, a year, a licence and the size of someone else's file.
NOT_MEASURED = r"version [\d.]+|Python [\d.]+ to [\d.]+|\(2011\)|CC BY-SA 3\.0|290 MB"


def planned_by(target):
    dry_run = ["make", "--dry-run", "--old-file=.venv/installed", target]
    lines = subprocess.run(dry_run, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    planned = set()
    for words in map(shlex.split, lines.splitlines()):
        if swept := [word for word in words if re.match("(row|seed)=", word)]:
            planned |= {(job["row"], int(job["seed"])) for job in expand(swept, multirun=True)}
    return planned


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
@pytest.mark.parametrize("target", TARGETS)
def test_a_dry_run_lists_the_published_rows_and_seeds(target):
    results = [
        read_result(file.parent) for file in ROOT.glob(f"results/minilibri-{target}/*/result.json")
    ]
    published = {(result["row"], result["seed"]) for result in results}
    assert set(itertools.product(HEADLINE, range(3))) <= planned_by(target) <= published
    if target == "paper":  # the README cites its ten rows too
        assert planned_by(target) == published


def prose_of(page):
    """On one line, without code blocks, images and the targets of links."""
    page = re.sub(r"```.*?```|<img.*?>", "", page, flags=re.S)
    return " ".join(re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", page).split())


def published_rows(target):
    rows = json.loads((RESULTS / f"minilibri-{target}/table.json").read_bytes())
    return {row["row"]: row for row in rows if row["row"] in HEADLINE}


def table_claims():
    tables = [published_rows(target) for target in TARGETS]
    for key, row in tables[0].items():
        errors = [table[key]["error"] for table in tables] + [row["paper_error"]]
        yield f"| {row['name']} | " + " | ".join(f"{error:.1f}" for error in errors) + " |"
    (seeds,) = {row["seeds"] for table in tables for row in table.values()}
    yield f"means of {IN_WORDS[seeds]} seeds"


def margin_claims():
    rows = published_rows("paper")
    ours, papers = (
        1 - rows["adaptive_weight_noise"][key] / rows["maximum_likelihood"][key]
        for key in ("error", "paper_error")
    )
    yield f"adaptive weight noise makes {ours:.0%} fewer errors than maximum likelihood"
    yield f"The paper reports {papers:.0%} fewer"


def pruning_claims():
    lines = (RESULTS / "minilibri-paper/pruning.md").read_text(encoding="utf-8").splitlines()
    header, _, *body = [[cell.strip() for cell in x.split("|")] for x in lines if x.startswith("|")]
    rows = {cells[1]: dict(zip(header, cells, strict=True)) for cells in body}
    whole, pruned = rows["0"], rows["0.83"]  # the paper's threshold
    removed = 1 - int(pruned["Weights"]) / int(whole["Weights"])
    rise = float(pruned["Test"]) - float(whole["Test"])
    yield f"removes {removed:.0%} of the weights and raises the error by only {rise:.1f} points"


def speed_claims():
    steps = json.loads((RESULTS / "speed/steps.json").read_bytes())
    paper, deep = (steps["cases"][f"{name} step"]["ms"] for name in ("paper", "deep"))
    reference = steps["ratios"]["paper step, plain / paper step"]["median"]
    peer = steps["ratios"]["deep step, nn.LSTM / deep step"]["median"]
    yield f"on one thread of an {steps['processor']}"
    yield f"paper's network takes {paper:.1f} ms. That is {reference:.0f} times as fast as our ref"
    yield f"deep LSTM takes {deep:.0f} ms. That is {peer:.1f} times as fast as PyTorch's `nn.LSTM`"


def paper_run_claims():
    folders = [file.parent for file in RESULTS.glob("minilibri-paper/*/result.json")]
    results = [read_result(folder) for folder in folders]
    hours = sum(result["seconds"] for result in results) / 3600
    threads = sorted({result["hardware"]["threads"] for result in results})
    cores = " or ".join(IN_WORDS[count] for count in threads)
    yield f"The {len(results)} runs of `make paper` took {hours:.0f} hours in all"
    yield f"each on {cores} cores"
    with (folders[0] / "test.tsv").open(encoding="utf-8", newline="") as file:
        speakers = {row["speaker"] for row in csv.DictReader(file, delimiter="\t")}
    yield f"has only {IN_WORDS[len(speakers)]} speakers"


def unsupported_in(page):
    """Return the claims of results/ that the page lacks, and the numbers that no claim covers."""
    kinds = table_claims, margin_claims, pruning_claims, speed_claims, paper_run_claims
    rest, missing = prose_of(page), []
    for claim in itertools.chain.from_iterable(kind() for kind in kinds):
        rest, found = re.subn(rf"(?<![\d.]){re.escape(claim)}", "", rest, count=1)
        if not found:
            missing.append(claim)
    return missing + re.findall(r"\S*\d\S*", re.sub(NOT_MEASURED, "", rest))


def test_every_figure_of_the_readme_is_the_one_in_results():
    assert unsupported_in(README) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("| Weight noise | ", "| Weight noise | 1"),
        ("% of the weights", ".5% of the weights"),
        ("six speakers", "ten speakers"),
        ("## Limits", "It is 99 times as small.\n\n## Limits"),
    ],
)
def test_a_changed_or_added_figure_is_noticed(old, new):
    assert unsupported_in(README.replace(old, new))


def test_the_readmes_method_is_the_one_that_the_tutorial_runs():
    files = {name: text for name, text in listings("tutorial.md").items() if "lab/" in name}
    assert files
    for name, text in files.items():
        assert f"`{name}`\n\n```yaml\n{text}```" in README
