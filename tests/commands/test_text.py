"""Users' names and labels stay text in what we print and draw."""

import csv
import io
import logging
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import only_run, small_run, speak, write_audio, write_corpus

from vinn_cli.data import look_alikes
from vinn_cli.reporting.figures.style import wrapped


def rows_of(outcome):
    return list(csv.reader(io.StringIO(outcome.out), delimiter="\t"))


@pytest.mark.skipif(sys.platform == "win32", reason="its names cannot hold these")
def test_a_tab_or_a_newline_in_a_name_breaks_no_line(vinn, trained):
    write_audio(Path(name := "a\tb\nc.wav").absolute(), speak("ab"))
    assert rows_of(vinn("transcribe", trained["delta"], name, "--whole")) == [[name, "a b"]]
    aligned = rows_of(vinn("align", trained["delta"], name, "--whole", "--phones", "a b"))
    assert [row[0] for row in aligned[-2:]] == [name, name]


def test_a_label_is_no_formula(vinn, tmp_path):
    manifest = write_corpus(tmp_path / "corpus")
    manifest.write_text(manifest.read_text().replace(" a", " =1+1"))
    vinn("train", *small_run(manifest, "runs"))
    audio, run = write_audio(tmp_path / "a.wav", speak("ab")), only_run(tmp_path / "runs")
    cells = np.concatenate(rows_of(vinn("align", run, audio, "--whole", "--phones", "=1+1 b")))
    assert "'=1+1" in cells and "=1+1" not in cells


def test_ctm_has_one_channel_after_the_other(vinn, trained, tmp_path):
    write_audio(tmp_path / "a.wav", np.stack([speak("abab"), speak("cdcd")], axis=1))
    rows = ["path,channel,start,end,phones"]
    for span in ("0,0.39", "0.39,0.78"):
        rows += [f"a.wav,1,{span},a b", f"a.wav,2,{span},c d"]
    Path("list.csv").write_text("\n".join(rows))
    words = "data=manifest", "data.path=list.csv", "--whole", "--format", "ctm"
    lines = [line.split() for line in vinn("align", trained["delta"], *words).out.splitlines()]
    places = [(channel, float(start)) for _, channel, start, *_ in lines]
    assert len(places) == 8 and places == sorted(places)


def test_a_long_setting_breaks_between_its_words():
    lines = wrapped("Dropout (trainer.complexity_weight=0.25)", 21).split("\n")
    assert lines == ["Dropout (trainer.", "complexity_weight=", "0.25)"]


def test_look_alikes_are_shown_as_letters_and_then_codes(caplog):
    with caplog.at_level(logging.WARNING):
        look_alikes._usual_spellings(["k\u02bc", "k\u02bc", "k\u2019"], lambda _: "", "labels")
    assert "k\u2019 (U+2019) as k\u02bc (U+02BC)" in caplog.text
