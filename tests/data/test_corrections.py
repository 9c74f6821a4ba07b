"""Which labels of a folder of annotations are read, and with which recording and speaker."""

# IPA has letters that resemble Latin ones.

import logging
import os
import re
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from annotated import read, recording, write_grid
from pympi.Elan import Eaf

from vinn_cli.annotations import elan, read_annotation, seal, textgrid
from vinn_cli.annotations.tiers import Annotation, Label, Tier
from vinn_cli.data.corpora import pairing
from vinn_cli.utils.errors import UserError

SAID = {"phones": [(0.5, 1, "a b c")]}
GUESS = [
    Label(round(0.5 + step / 10, 1), round(0.6 + step / 10, 1), "abc"[step % 3])
    for step in range(14)
]


def write_guess(path, edited=GUESS):
    """As `transcribe` seals it, and then as a person leaves it."""
    tier = Tier("phones", GUESS)
    guessed = seal.Seal(recording="", parts=[seal.Part(tiers=[seal.SealedTier.of(tier)])])
    path.write_bytes(
        seal.sealed_content(path, [tier], guessed, recording(path.with_suffix(".wav")), 3)
    )
    path.write_bytes(textgrid.content([Tier("phones", edited), read_annotation(path).tiers[1]], 3))


def test_moved_boundaries_leave_a_guess_a_guess(tmp_path):
    write_guess(tmp_path / "a.TextGrid", [GUESS[0]._replace(start=0.4), *GUESS[1:]])
    with pytest.raises(UserError, match="nobody has changed a label"):
        read(tmp_path)


def test_added_phones_leave_the_intervals_joined_and_their_share_is_told(tmp_path, caplog):
    edited = [one if n % 7 else one._replace(text=f"{one.text} d") for n, one in enumerate(GUESS)]
    write_guess(tmp_path / "a.TextGrid", edited)
    with caplog.at_level(logging.INFO, "vinn_cli"):
        assert read(tmp_path) == [("", (0.4, 2), " ".join(label.text for label in edited))]
    assert "2 of 14 labels (14.3%)" in caplog.text


def test_a_lost_recording_is_not_taken_from_another_speaker(tmp_path):
    write_grid(tmp_path / "a/item.TextGrid", SAID)
    (tmp_path / "b").mkdir()
    write_guess(tmp_path / "b/item.TextGrid")
    with pytest.raises(UserError, match=r"a.item\.TextGrid has no recording"):
        read(tmp_path)


def test_folders_of_days_do_not_pass_for_speakers(tmp_path):
    for folder in ("monday/ana", "monday/ben", "friday/ana"):
        write_grid(recording(tmp_path / folder / "a.wav").with_suffix(".TextGrid"), SAID)
    with pytest.raises(UserError, match=r"data\.speaker_folder=2 if ana is"):
        read(tmp_path)
    assert sorted(speaker for speaker, *_ in read(tmp_path, speaker_folder=2)) == [
        "ana",
        "ana",
        "ben",
    ]


@pytest.mark.parametrize("folders", [("", ""), ("audio", "grids")])
def test_pairing_looks_at_each_namesake_a_few_times(folders, monkeypatch):
    root, looks, folders_of = Path("/corpus"), [], pairing.Recordings._folders_of
    monkeypatch.setattr(
        pairing.Recordings, "_folders_of", lambda *given: looks.append(1) or folders_of(*given)
    )
    sounds = [root / folders[0] / f"s{number}/list.wav" for number in range(500)]
    grids = [root / folders[1] / f"s{number}/list.TextGrid" for number in range(500)]
    recordings = pairing.Recordings(root, sounds, grids)
    assert [recordings.of(grid, Annotation([], [])) for grid in grids] == sounds
    assert len(looks) < 10 * len(grids)


def test_trigraphs_are_the_letters_that_praat_shows(tmp_path):
    recording(tmp_path / "a.wav")
    write_grid(tmp_path / "a.TextGrid", {"phones": [(0.5, 1, r"\sw \sh ə ʃ r\ a")]})
    assert read(tmp_path)[0][2] == "ə ʃ ə ʃ r\\ a"


def test_each_linked_recording_has_its_own_offset_and_a_licence_needs_no_address(tmp_path):
    recording(tmp_path / "camera.wav")
    file = Eaf()
    file.add_linked_file("file:///gone/recorder.wav", time_origin=1000)
    file.add_linked_file("file:///gone/camera.wav", "./camera.wav", "video/mp4")
    file.add_annotation("default", 500, 900, "a b c")
    file.to_file(path := tmp_path / "a.eaf")
    path.write_text(path.read_text().replace("<HEADER", "<LICENSE>Ours</LICENSE><HEADER"))
    assert read(tmp_path) == [("", (0.5, 0.9), "a b c")]


def test_praats_chronological_form(tmp_path):
    (tmp_path / "a.TextGrid").write_text(
        '"Praat chronological TextGrid text file"\n0 3   ! Time domain.\n2   ! Number of tiers.\n'
        '"IntervalTier" "phones" 0 3\n"TextTier" "tones" 0 3\n\n'
        '! phones:\n1 0 1\n""\n\n! phones:\n1 1 3\n"a"\n\n! tones:\n2 1.5\n"H"\n'
    )
    assert read_annotation(tmp_path / "a.TextGrid").tiers[0] == Tier("phones", [Label(1, 3, "a")])


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="it needs POSIX's time zones and names")
def test_an_elan_file_is_well_formed_in_any_zone_and_under_any_name(tmp_path, monkeypatch):
    with monkeypatch.context() as in_india:
        in_india.setenv("TZ", "IST-5:30")
        time.tzset()
        content = elan.content([], tmp_path / os.fsdecode(b"day one/caf\xe9.wav"), tmp_path)
    time.tzset()
    root = ElementTree.fromstring(content)
    assert re.fullmatch(r"[\d-]{10}T[\d:]{8}\+05:30", root.get("DATE"))
    assert root.find("HEADER/MEDIA_DESCRIPTOR").get("RELATIVE_MEDIA_URL") == "./day one/caf%E9.wav"
