"""A file is replaced only if it is our own output for the same input, and nobody has changed it."""

import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import ROOT, snapshot, speak, write_audio
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from praatio import textgrid as praatio

from vinn_cli.annotations import SUFFIXES, read_annotation
from vinn_cli.commands.annotation_files import AnnotationFiles
from vinn_cli.utils.files import cache_root

RELEASED = ROOT / "tests/annotations/stored/cdf88a6"
KEPT = "that a person has made or edited"


@pytest.fixture
def run(vinn, trained):
    """Transcribe or align tones, into the folder `out`."""

    def command(name, *words, form="textgrid"):
        return vinn(name, trained["delta"], *words, "--whole", "--format", form, "--output", "out")

    return command


def tones(name, phones="abcd"):
    return write_audio(Path(name).absolute(), speak(phones))


def labels_in(path):
    tiers = read_annotation(Path(path)).tiers
    return {tier.name: " ".join(label.text for label in tier.labels) for tier in tiers}


def edit_textgrid(path, draw):
    grid = praatio.openTextgrid(str(path), includeEmptyIntervals=True)
    tier = draw(st.sampled_from(grid.tiers))
    entries, end = list(tier.entries), grid.maxTimestamp
    place = draw(st.integers(0, len(entries) - 1))
    start, stop, text = entries[place]
    middle = (start + stop) / 2
    kind = draw(st.sampled_from(["label", "split", "move", "rename", "add", "remove", "reorder"]))
    if kind == "label":
        entries[place] = (start, stop, text + draw(st.sampled_from(["x", "?", "ʰ"])))
    elif kind == "split" or (kind == "move" and not place):
        entries[place : place + 1] = [(start, middle, text), (middle, stop, "")]
    elif kind == "move":
        before = entries[place - 1]
        entries[place - 1 : place + 1] = [(before[0], middle, before[2]), (middle, stop, text)]
    grid.replaceTier(tier.name, tier.new(entries=entries))
    if kind == "rename":
        grid.renameTier(tier.name, f"{tier.name}2")
    elif kind == "add":
        new = draw(st.sampled_from([praatio.IntervalTier, praatio.PointTier]))
        grid.addTier(new("notes", [], 0, end))
    elif kind in ("remove", "reorder"):
        is_first = grid.tierNames[0] == tier.name
        grid.removeTier(tier.name)
        if kind == "reorder":
            grid.addTier(tier, 1 if is_first else 0)
    grid.save(str(path), "long_textgrid", includeBlankSpaces=True)


def edit_eaf(path, draw):
    tree = ElementTree.parse(path)
    root, header = tree.getroot(), tree.find("HEADER")
    tier = draw(st.sampled_from(root.findall("TIER")))
    value = draw(st.sampled_from(list(root.iter("ANNOTATION_VALUE"))))
    slot = draw(st.sampled_from(list(root.iter("TIME_SLOT"))))
    video = {"MEDIA_URL": "file:///a.mp4", "MIME_TYPE": "video/mp4"}
    edits = {
        "label": lambda: setattr(value, "text", f"{value.text}x"),
        "move": lambda: slot.set("TIME_VALUE", str(int(slot.get("TIME_VALUE")) + 1)),
        "rename": lambda: tier.set("TIER_ID", "other"),
        "participant": lambda: tier.set("PARTICIPANT", "A"),
        "annotator": lambda: tier.set("ANNOTATOR", "B"),
        "author": lambda: root.set("AUTHOR", "C"),
        "delete": lambda: tier.remove(tier[0]),
        "remove": lambda: root.remove(tier),
        "add": lambda: ElementTree.SubElement(root, "TIER", tier.attrib, TIER_ID="notes"),
        "link": lambda: ElementTree.SubElement(header, "MEDIA_DESCRIPTOR", video),
        "offset": lambda: header.find("MEDIA_DESCRIPTOR").set("TIME_ORIGIN", "40"),
        "property": lambda: ElementTree.SubElement(header, "PROPERTY", NAME="place"),
        "vocabulary": lambda: ElementTree.SubElement(root, "CONTROLLED_VOCABULARY", CV_ID="v"),
        "licence": lambda: root.insert(0, ElementTree.Element("LICENSE")),
    }
    edits[draw(st.sampled_from(sorted(edits)))]()
    tree.write(path, "UTF-8")


@pytest.mark.parametrize("form", SUFFIXES)
@given(data=st.data())
@settings(max_examples=60, phases=[Phase.generate])
def test_any_one_edit_keeps_a_file_from_every_command(run, form, data):
    commands = [("transcribe", tones("a.wav")), ("align", "a.wav", "--phones", "a b c d")]
    shutil.rmtree("out", ignore_errors=True)
    assert run(*data.draw(st.sampled_from(commands)), form=form).status == 0
    file = Path(f"out/a{SUFFIXES[form]}")
    (edit_eaf if form == "eaf" else edit_textgrid)(file, data.draw)
    edited = snapshot(Path("out"))
    for command in commands:
        assert KEPT in run(*command, "--force", form=form).err
        assert snapshot(Path("out")) == edited


def saved_by_praatio(path):
    grid = praatio.openTextgrid(str(path), includeEmptyIntervals=True)
    grid.save(str(path), "short_textgrid", includeBlankSpaces=True)


def saved_by_praat(path):
    if not shutil.which("praat"):
        pytest.skip("Praat is not installed")
    Path("script").write_text(f'Read from file: "{path}"\nSave as short text file: "{path}"\n')
    subprocess.run(["praat", "--no-pref-files", "--run", "script"], check=True)


def saved_as_elan_does(path):
    """With a new date, new numbers for its time slots, and ELAN's own properties."""
    tree = ElementTree.ElementTree(ElementTree.fromstring(path.read_text().replace('"ts', '"ts9')))
    tree.getroot().set("DATE", "2030-01-01T00:00:00+01:00")
    ElementTree.SubElement(tree.find("HEADER"), "PROPERTY", NAME="URN").text = "urn:nl-mpi:1"
    ElementTree.indent(tree)
    tree.write(path, "UTF-8")


@pytest.mark.parametrize(
    ("form", "save"),
    [("textgrid", saved_by_praatio), ("textgrid", saved_by_praat), ("eaf", saved_as_elan_does)],
)
def test_saving_a_file_unchanged_is_no_edit(run, form, save):
    run("transcribe", tones("a.wav"), form=form)
    written = (file := Path(f"out/a{SUFFIXES[form]}")).read_bytes()
    save(file)
    assert file.read_bytes() != written
    run("align", "a.wav", "--phones", "d c b a", form=form)
    assert labels_in(file)["phones"] == "d c b a"


def test_the_only_copy_of_a_transcription_gives_way_only_to_force(run):
    run("align", tones("a.wav"), "--phones", "d c b a")
    for command in (["transcribe", "a.wav"], ["align", "a.wav", "--phones", "a b"]):
        assert "only --force replaces" in run(*command).err
        assert labels_in("out/a.TextGrid")["phones"] == "d c b a"
    run("transcribe", "a.wav", "--force")
    assert labels_in("out/a.TextGrid")["phones"] == "a b c d"


def test_folders_keep_their_names_and_another_recordings_file_is_kept(run):
    tones("ana/one.wav", "ab"), tones("ben/one.wav", "cd")
    run("transcribe", "ana", "ben")
    heard = [labels_in(f"out/{name}/one.TextGrid")["phones"] for name in ("ana", "ben")]
    assert heard == ["a b", "c d"]
    run("transcribe", "ana")
    assert "for another recording" in run("transcribe", "ben").err
    assert labels_in("out/one.TextGrid")["phones"] == "a b"


@pytest.mark.parametrize("form", SUFFIXES)
def test_two_speakers_on_two_channels_share_a_file(run, form):
    write_audio(Path("a.wav").absolute(), np.stack([speak("ab"), speak("cd")], axis=1))
    grid = praatio.Textgrid()
    for name, said in {"Ann": "a b", "Ben": "c d"}.items():
        grid.addTier(praatio.IntervalTier(name, [(0, 0.42, said)]))
    grid.save("a.TextGrid", "long_textgrid", includeBlankSpaces=True)
    for name, channel in [("Ann", 1), ("Ben", 2), ("Ann", 1)]:
        assert run("align", "a.wav", "--tier", name, "--channel", channel, form=form).status == 0
    tiers = labels_in(f"out/a{SUFFIXES[form]}")
    assert [text for name, text in tiers.items() if name.startswith("phones")] == ["a b", "c d"]


@pytest.mark.parametrize("command", ["transcribe", "align"])
def test_the_same_command_continues_after_an_interruption(run, command, monkeypatch):
    for name in "123":
        tones(f"in/{name}.wav").with_suffix(".txt").write_text("a b c d")
    write, written = AnnotationFiles.write, []

    def interrupted_once(self, target, *rest):
        written.append(target.path.stem)
        if written == ["1", "2"]:
            raise KeyboardInterrupt
        write(self, target, *rest)

    monkeypatch.setattr(AnnotationFiles, "write", interrupted_once)
    assert "the same command continues" in run(command, "in").err
    assert len(run(command, "in").out.splitlines()) == 3
    assert written == ["1", "2", "2", "3"]


def test_a_name_that_is_too_long_does_not_stop_the_rest(run):
    long = "b" * 250
    for name in ("a", long, "c"):
        tones(f"in/{name}.wav")
    status, _, err = run("transcribe", "in")
    assert status == 1 and f"{long}.TextGrid" in err and "draft" not in err
    assert sorted(path.name for path in Path("out").iterdir()) == ["a.TextGrid", "c.TextGrid"]


def test_the_last_releases_guess_is_replaced_unless_anything_shows_a_change(vinn):
    shutil.copytree(RELEASED, "in")
    grid, command = Path("in/goodbye.TextGrid"), ("transcribe", "english-small", "in/goodbye.mp3")
    released = grid.read_bytes()
    grid.write_bytes(released.replace(b'"scores"', b'"mine"'))
    before = snapshot(Path("in"))
    for folder in ("in", "in/aligned"):
        assert KEPT in vinn(*command, "--output", folder).err
    assert snapshot(Path("in")) == before
    grid.write_bytes(released)
    assert KEPT not in vinn(*command, "--output", "in").err and grid.read_bytes() != released


def test_a_table_with_notes_or_of_other_settings_is_replaced_only_by_force(vinn, trained):
    command, table = ("evaluate", trained["delta"], "--output", "a.tsv"), Path("a.tsv")
    assert vinn(*command).status == vinn(*command).status == 0
    written = table.read_text()
    assert "another input" in vinn(*command, "--split", "valid").err
    table.write_text(written + "a note\n")
    assert "has been changed" in vinn(*command).err and "a note" in table.read_text()
    assert vinn(*command, "--force").status == 0 and table.read_text() == written


def test_a_file_is_kept_if_the_cache_has_forgotten_it(vinn, trained, monkeypatch, tmp_path):
    command = "evaluate", trained["delta"], "--output", "a.tsv"
    vinn(*command)
    without = shutil.ignore_patterns("outputs")
    other = shutil.copytree(cache_root(), tmp_path / "cache", ignore=without)
    monkeypatch.setenv("VINN_CACHE_DIR", str(other))
    assert "add --force" in vinn(*command).err


def test_a_scoring_of_other_settings_is_replaced_only_by_force(vinn, trained):
    shutil.copytree(trained["delta"], "run")
    vinn("evaluate", "run", "--save", "a")
    saved, noisy = snapshot(Path("run")), ("evaluate", "run", "--save", "a", "condition=noise")
    assert "add --force" in vinn(*noisy).err and snapshot(Path("run")) == saved
    assert vinn(*noisy, "--force").status == 0 and snapshot(Path("run")) != saved


def test_a_figure_that_was_touched_up_is_kept(vinn, trained):
    command = "evaluate", trained["delta"], "--plots", "figures", "--plot-format", "svg"
    assert vinn(*command).status == vinn(*command).status == 0
    figure = Path("figures/reliability.svg")
    figure.write_text(mine := figure.read_text().replace("tones", "Tones"))
    assert "add --force" in vinn(*command).err and figure.read_text() == mine
    assert vinn(*command, "--force").status == 0 and figure.read_text() != mine
