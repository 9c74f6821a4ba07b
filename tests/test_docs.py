import json
import re
import shlex
import shutil
import sys
import tomllib

import pytest
import yaml
from helpers import ROOT, listings, manual_page, save_listings, speak, write_audio

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
RECORDING = "vinn_cli/assets/prompts/audio/vm-tooshort.opus"


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)


def links(page):
    return [link for link in re.findall(r"\]\(([^)]+)\)", prose(page)) if "://" not in link]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_resolves(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) <= {ROOT / link.partition("#")[0] for link in links(PAGES[0])}


def test_the_citation_has_the_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == project["version"]


@pytest.mark.parametrize(
    ("results", "shown_in"),
    [
        ("minilibri-modern", "comparison.md"),
        ("an4-modern", "comparison.md"),
        ("prompts-modern", "comparison.md"),
        ("minilibri-whisper", "whisper.md"),
    ],
)
def test_a_page_shows_each_kept_row_as_its_report_does(results, shown_in):
    page = prose(manual_page(shown_in))
    for row in json.loads((ROOT / "results" / results / "table.json").read_bytes()):
        errors = " | ".join(f"{row[name]:.1f}" for name in ("valid_error", "error", "ngram_error"))
        assert f"| {row['name']} | {row['seeds']} | {errors} |" in page


def test_the_encoder_on_the_page_is_the_one_that_was_measured():
    shown = listings("adapting.md")
    assert "lab/encoder.py" in shown
    for name, text in shown.items():
        assert (ROOT / "recipes/adapting" / name).read_text() == text


def test_the_tutorial_runs(vinn, tmp_path, monkeypatch, whisper, hub):
    monkeypatch.setattr(sys, "path", list(sys.path))
    save_listings("tutorial.md", tmp_path)
    (tmp_path / RECORDING).parent.mkdir(parents=True)
    shutil.copy(ROOT / RECORDING, RECORDING)
    for name, tones in {"one": "abcd", "two": "bcda", "ten": "cdab"}.items():
        write_audio(tmp_path / f"speech/{name}.wav", speak(tones, rate=16000), rate=16000)

    page = (ROOT / "docs/start/tutorial.md").read_text(encoding="utf-8")
    commands = "".join(re.findall(r"```sh\n(.*?)```", page, re.S)).splitlines()
    run = None
    for command in commands:
        program, *words = [run if word == "RUN" else word for word in shlex.split(command)]
        words = ["english-small" if word == "english" else word for word in words]  # no download
        words += [f"features.model={whisper}"] if "features=whisper" in words else []
        is_training = words[0] == "train"
        outcome = vinn(*words, *["trainer.max_epochs=1"] * is_training)
        assert (program, outcome.status) == ("vinn", 0), (command, outcome.err)
        if is_training:
            run = outcome.out.strip().rpartition(": ")[2]

    assert (tmp_path / "prompts.vinn").exists() and any(tmp_path.glob("figures/*-errors.png"))
    lines = vinn("report", "--format", "json").json()
    table = {line["name"]: line["status"] for line in lines if line["corpus"] == "prompts"}
    assert list(table.values()) == ["finished"] * 11 and list(table)[-1] == "heavy_tails"


def test_the_post_hoc_page_gives_the_table_of_methods_against_metrics(vinn):
    page = manual_page("post-hoc.md").read_text(encoding="utf-8")
    sweep, *scorings, report = (
        shlex.split(line)[1:] for line in re.findall(r"```sh\n(.*?)```", page, re.S)[0].splitlines()
    )
    assert vinn(*sweep, "seed=0,1", "trainer.schedule_epochs=6", "model.size=16").status == 0
    assert [vinn(*words, "--samples", "2").status for words in scorings] == [0, 0]
    lines = vinn(*report, "--format", "json").json()
    methods = ["Maximum likelihood", "Adaptive weight noise", "Temperature scaling"]
    methods += ["Laplace approximation", "SWAG"]
    for scored in ("clean", "noise"):
        table = {line["name"]: line for line in lines if line["scored"] == scored}
        assert list(table) == [m + end for m in methods for end in ("", ", ensemble of 2")]
        assert table["Temperature scaling"]["error"] == table["Maximum likelihood"]["error"]
        for line in table.values():
            assert all(line[metric] is not None for metric in ("error", "nll", "ece", "aurc"))
            assert (line["auroc"] is None) == (scored == "clean")


@pytest.mark.parametrize("features", ["whisper", "fbank"])
def test_the_comparison_shows_each_line_of_the_uncertainty_table(features):
    page = prose(manual_page("comparison.md"))
    table = json.loads((ROOT / f"results/uncertainty-{features}/table.json").read_bytes())
    for name in {line["name"] for line in table}:
        clean, noisy, learners, tusom = (line for line in table if line["name"] == name)
        cells = [
            f"{clean['passes']} | {clean['error']:.1f} | {clean['nll']:.3f} | {clean['ece']:.3f}",
            f"{clean['aurc']:.2f} | {noisy['error']:.1f} | {noisy['nll']:.3f}",
            f"{learners['auroc']:.3f} | {tusom['auroc']:.3f}",
        ]
        assert re.search(rf"\| {name} \| [\d.]+ \| {re.escape(' | '.join(cells))} \|", page), name
