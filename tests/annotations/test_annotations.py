# IPA has letters that resemble Latin ones.
# ruff: noqa: RUF001


import pytest
from annotated import read, recording, write_grid
from pympi.Elan import Eaf

from vinn_cli.annotations import elan, read_annotation, textgrid
from vinn_cli.annotations.tiers import Label, Tier
from vinn_cli.utils.errors import UserError

PHONES = [(0.5, 0.6, "w"), (0.6, 0.8, "ʌ"), (0.85, 1, "n"), (2, 2.1, "t"), (2.1, 2.4, "uː")]
ODD = [Tier('a "b" <c>', [Label(0.25, 1, '"ʃ" & item [2] ! = 3'), Label(1, 2, '""')])]


@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_single_phones_are_joined_at_pauses(form, encoding, tmp_path):
    recording(tmp_path / "ana/day 1/a.WAV")
    write_grid(
        tmp_path / "ana/day 1/a.textgrid", {"Phones": [*PHONES, (2.4, 3, "sil")]}, form, encoding
    )
    assert read(tmp_path) == [("ana", (0.4, 1.1), "w ʌ n"), ("ana", (1.9, 2.5), "t uː")]


def test_a_long_recording_with_no_pause_needs_no_cutting(tmp_path):
    recording(tmp_path / "a.wav", 200)
    labels = [(step / 10, (step + 1) / 10, "abc"[step % 3]) for step in range(2000)]
    write_grid(tmp_path / "a.TextGrid", {"any name": labels}, seconds=200)
    _, spans, texts = zip(*read(tmp_path), strict=True)
    assert " ".join(texts).split() == [text for *_, text in labels]
    assert all(5 < end - start <= 15 for start, end in spans)


def test_tiers_name_speakers_and_ipa_is_cut(tmp_path):
    recording(tmp_path / "audio/a.wav")
    tiers = {
        "ipa@A": [(0, 1, "/ˈwʌn tuː/")],
        "B - ipa": [(0.5, 2, "θɹiː fɔɹ")],
        "notes": [(0, 1, "x")],
    }
    write_grid(tmp_path / "grids/a.TextGrid", tiers)
    assert read(tmp_path, tier="ipa", units="ipa") == [
        ("A", (0, 1), "w ʌ n t uː"),
        ("B", (0.5, 2), "θ ɹ iː f ɔ ɹ"),
    ]
    with pytest.raises(UserError, match=r"add data\.units=ipa"):
        read(tmp_path, tier="ipa")
    with pytest.raises(UserError, match=r"its tiers: tones, ipa@A, B - ipa, notes\. data\.tier"):
        read(tmp_path)


def test_elan_with_a_stale_address_and_times_from_a_parent(tmp_path):
    recording(tmp_path / "media/day one.wav")
    file = Eaf()
    file.add_linked_file("file:///C:/old/day one.wav", "../media/day%20one.wav", time_origin=500)
    file.add_linguistic_type("parts", "Symbolic_Subdivision", False)
    file.add_linguistic_type("timed parts", "Time_Subdivision")
    for speaker, kind in {"A": "parts", "B": "timed parts"}.items():
        file.add_tier(f"text@{speaker}")
        file.add_annotation(f"text@{speaker}", 100, 900, "one")
        file.add_tier(f"phones@{speaker}", kind, f"text@{speaker}", part=f"Speaker {speaker}")
    file.tiers["phones@A"][1].update(
        a12=("a2", "n", "a11", None), a10=("a2", "w", None, None), a11=("a2", "ʌ", "a10", None)
    )
    file.timeslots |= {"ts90": 1000, "ts91": None, "ts92": 2000}
    file.tiers["phones@B"][0].update(
        a21=("ts91", "ts92", "uː", None), a20=("ts90", "ts91", "t", None)
    )
    (tmp_path / "elan").mkdir()
    file.to_file(tmp_path / "elan/other name.eaf")
    assert read(tmp_path) == [("Speaker A", (0.6, 1.4), "w ʌ n"), ("Speaker B", (1.5, 2.5), "t uː")]


@pytest.mark.parametrize("suffix", [".TextGrid", ".eaf"])
def test_a_truncated_file_is_refused(suffix, tmp_path):
    whole = written(tmp_path / f"a{suffix}", ODD).read_bytes()
    for size in range(0, len(whole) - 4, 17):
        (tmp_path / f"a{suffix}").write_bytes(whole[:size])
        with pytest.raises(UserError, match=f"a{suffix}"):
            read_annotation(tmp_path / f"a{suffix}")


def test_negative_times_and_exponents_keep_their_values(tmp_path):
    text = 'File type = "ooTextFile"\n"TextGrid"\n-1 2 <exists> 1 ! a "comment" 3\n'
    (tmp_path / "a.TextGrid").write_text(text + '"IntervalTier" "t" -1 2 1 -0.5 5e-05 "a"')
    assert read_annotation(tmp_path / "a.TextGrid").tiers == [Tier("t", [Label(-0.5, 5e-05, "a")])]


def written(path, tiers):
    is_elan = path.suffix == ".eaf"
    path.write_bytes(
        elan.content(tiers, path, path.parent) if is_elan else textgrid.content(tiers, 3)
    )
    return path


@pytest.mark.parametrize("suffix", [".TextGrid", ".eaf"])
def test_a_label_stays_text(suffix, tmp_path):
    assert read_annotation(written(tmp_path / f"a{suffix}", ODD)).tiers == ODD


def test_a_textgrid_in_latin_1_is_refused_with_the_way_to_save_it_again(tmp_path):
    write_grid(tmp_path / "a.TextGrid", {"notes": [(0, 1, "café")]}, encoding="latin-1")
    with pytest.raises(UserError, match=r"not Unicode text.*Text writing settings"):
        read_annotation(tmp_path / "a.TextGrid")


def test_an_excerpts_textgrid_gives_spans_in_its_recording(tmp_path):
    recording(tmp_path / "a.wav")
    tier = Tier("phones", [Label(10.5, 12, "a b c")])
    (tmp_path / "a.TextGrid").write_bytes(textgrid.content([tier], 13, start=10))
    assert [span for _, span, _ in read(tmp_path)] == [(0.5, 2)]
