"""`vinn align` on transcripts as people write them. A clean transcript gives the right times."""

# IPA has letters that resemble Latin ones.
# ruff: noqa: RUF001

import functools
from pathlib import Path

import numpy as np
import pytest
import soundfile
from annotated import read, write_grid
from helpers import PROMPTS, write_audio
from praatio import textgrid as praatio
from pympi.Elan import Eaf

import vinn_cli
from vinn_cli.annotations import read_annotation, textgrid
from vinn_cli.annotations.tiers import Label, Tier
from vinn_cli.decoding.error_rate import score

RATE = 8000
WRONG, THANKS = "something-terribly-wrong", "queue-thankyou"
SAID = {WRONG: "Something is terribly wrong.", THANKS: "Thank you for your patience."}


@functools.cache
def prompt(name):
    return soundfile.read(PROMPTS / f"{name}.opus")[0]


def seconds(*names):
    return sum(len(prompt(name)) for name in names) / RATE


@functools.cache
def model():
    return vinn_cli.load("english-small")


def aligned(samples, **keys):
    return model().align(samples, RATE, **keys)


@functools.cache
def clean(name):
    return aligned(prompt(name), words=SAID[name])


def spoken(*names):
    return np.concatenate([prompt(name) for name in names])


def assert_times(words, name, start=0.0):
    found = [(w["start"], w["end"]) if isinstance(w, dict) else (w.start, w.end) for w in words]
    right = [(word.start + start, word.end + start) for word in clean(name).words]
    np.testing.assert_allclose(found, right, atol=0.06)


@pytest.fixture
def align(vinn):
    return functools.partial(vinn, "align", "english-small")


@pytest.fixture
def turns(tmp_path):
    """Ben speaks, and then Ann. Her tier comes first."""
    write_audio(tmp_path / "a.wav", spoken(THANKS, WRONG))
    middle, end = seconds(THANKS), seconds(THANKS, WRONG)
    tiers = {
        "Ann": [(middle, end, SAID[WRONG])],
        "Ben": [(0, middle, SAID[THANKS])],
        "style": [(0, end, "read passage")],
    }
    return write_grid(tmp_path / "a.TextGrid", tiers, seconds=end)


def tiers_in(path):
    return {tier.name: tier.labels for tier in read_annotation(Path(path)).tiers}


def test_an_unknown_word_gets_its_interval_and_the_phones_that_were_heard(align, tmp_path):
    write_audio(tmp_path / "a.wav", prompt(WRONG))
    command = "a.wav", "--words", "Something is Terriblé wrong"
    outcome = align(*command, "--format", "json")
    ((words, phones),) = [(one["words"], one["phones"]) for one in outcome.json()]
    assert_times(words, WRONG)
    assert [word["known"] for word in words] == [True, True, False, True]
    right, heard = [one.phone for one in clean(WRONG).phones], [one["phone"] for one in phones]
    assert score("", right, heard).errors <= 2 and "Terriblé" in outcome.err
    align(*command, "--output", ".")
    marked = ["heard" in label.text for label in tiers_in("a.TextGrid")["scores"]]
    assert marked == [False] * 8 + [True] * (len(phones) - 11) + [False] * 3


def test_notes_and_names_keep_their_place_and_have_no_phones():
    text = "DOCTOR: Something (laughs) is th- {BR} terribly wrong. [laughter]"
    found = aligned(prompt(WRONG), words=text)
    assert [word.word for word in found.words] == text.split()
    assert_times([word for word in found.words if not word.note], WRONG)
    assert [one.phone for one in found.phones] == [one.phone for one in clean(WRONG).phones]
    assert np.all(np.diff([time for word in found.words for time in word[1:3]]) >= 0)


def test_a_note_takes_the_sound_that_is_there_and_a_spoken_word_before_a_colon_is_no_name():
    found = aligned(prompt(WRONG), words="Something: is xxx wrong")
    assert_times(found.words, WRONG)
    assert [word.note for word in found.words] == [False, False, True, False]


def test_a_number_takes_the_form_that_was_said_or_else_the_phones_that_were_heard():
    year = spoken("digits-19", "digits-60", "digits-5")
    said, written = (aligned(year, words=text) for text in ("nineteen sixty five", "1965"))
    assert [one.phone for one in written.phones] == [one.phone for one in said.phones]
    assert written.words[0].known and not aligned(year, words="42").words[0].known


@pytest.mark.parametrize("order", [1, -1])
def test_the_audio_chooses_among_a_lexicons_pronunciations(order, tmp_path):
    (tmp_path / "more").write_text("\n".join(["wrong R IH1 NG", "wrong R AO1 NG"][::order]))
    found = aligned(prompt(WRONG), words=SAID[WRONG], lexicon="more")
    assert found.phones[-2].phone == "ao"


@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize("separator", ["\n", " "])
def test_speech_that_the_text_omits_is_left_out_and_listed(place, separator):
    names = [WRONG, THANKS]
    names.insert(place, "conf-onlyperson")
    text = separator.join(SAID[name].rstrip(".") for name in (WRONG, THANKS))
    found = aligned(spoken(*names), words=text)
    for name, words in {WRONG: found.words[:4], THANKS: found.words[4:]}.items():
        assert_times(words, name, seconds(*names[: names.index(name)]))
    (omitted,) = found.untranscribed
    right = seconds(*names[:place]), seconds(*names[: place + 1])
    assert omitted == pytest.approx(right, abs=0.3) and not found.misfits


def test_substitutions_are_listed_once(align, tmp_path):
    for name in "ab":
        write_audio(tmp_path / f"in/{name}.wav", prompt(WRONG))
        (tmp_path / f"in/{name}.txt").write_text("sʌmθɪŋ ɪz t͡seɾəbli ɹoŋ", encoding="utf-8")
    outcome = align("in", "--format", "json")
    assert outcome.err.count("ɾ as d") == outcome.err.count("t͡s as t+s") == 1
    assert [one["phone"] for one in outcome.json()[1]["phones"][8:11]] == ["t͡s", "e", "ɾ"]
    assert_times(outcome.json()[1]["words"], WRONG)


def test_a_tiers_name_or_a_flag_decides_between_words_and_phones(align, tmp_path):
    def phones(*flags):
        outcome = align("a.wav", *flags, "--format", "json")
        return " ".join(one["phone"] for one in outcome.json()[0]["phones"]), outcome.err

    write_audio(tmp_path / "a.wav", prompt(WRONG))
    write_grid(tmp_path / "a.TextGrid", {"words": [(0, 2, "ah")], "phones": [(0, 2, "m a n a")]})
    assert phones()[0] == "aa" and phones("--tier", "phones")[0] == "m a n a"
    (tmp_path / "a.txt").write_text("b i")
    assert phones()[0] == "b i" and "read as phones; if it is words, add --as" in phones()[1]
    assert phones("--as", "words")[0] == "b iy ay"


@pytest.mark.parametrize("form", ["textgrid", "eaf"])
def test_speakers_tiers_need_no_flag_and_the_inputs_tiers_come_first(align, turns, form):
    command = "a.wav", "--format", form, "--output", "out"
    status, out, err = align(*command)
    assert status == 0 and "did not align the tier(s) style" in err
    tiers, given = tiers_in(out.strip()), tiers_in(turns)
    ours = [f"{kind}@{name}" for name in ("Ann", "Ben") for kind in ("words", "phones", "scores")]
    assert list(tiers) == [*given, *ours, "vinn"]
    assert form == "eaf" or all(tiers[name] == labels for name, labels in given.items())
    assert_times(tiers["words@Ann"], WRONG, seconds(THANKS))
    assert_times(tiers["words@Ben"], THANKS)
    assert align(*command, "--ipa").status == 0 and list(tiers_in(out.strip())) == list(tiers)


def test_a_copied_tier_stays_a_persons_and_gives_way_only_to_force(align, turns, tmp_path):
    align("a.wav", "--output", "out")
    write_audio(tmp_path / "out/a.wav", spoken(THANKS, WRONG))
    assert [text for *_, text in read(tmp_path / "out", tier="Ben")] == [SAID[THANKS]]
    turns.write_bytes(turns.read_bytes().replace(b"read passage", b"word list"))
    assert "only --force replaces" in align("a.wav", "--output", "out").err
    align("a.wav", "--output", "out", "--force")
    assert tiers_in("out/a.TextGrid")["style"][0].text == "word list"


def test_a_models_guess_is_not_copied_as_a_persons_tier(vinn, align, tmp_path):
    write_audio(tmp_path / "a.wav", prompt(WRONG))
    vinn("transcribe", "english-small", "a.wav", "--output", ".")
    align("a.wav", "--output", "out")
    assert list(tiers_in("out/a.TextGrid")) == ["phones", "scores", "vinn"]


def test_the_mfa_layout_has_only_pairs_of_tiers_and_is_still_sealed(align, turns):
    turns.write_bytes(turns.read_bytes().replace(b"wrong.", b"wrong. [noise]"))
    command = "a.wav", "--layout", "mfa", "--output", "out"
    align(*command)
    grid = praatio.openTextgrid("out/a.TextGrid", includeEmptyIntervals=False)
    assert grid.tierNames == ("Ann - words", "Ann - phones", "Ben - words", "Ben - phones")
    words, phones = grid.tiers[0].entries, grid.tiers[1].entries
    assert [one.label for one in phones[-4:]] == ["R", "AO1", "NG", "spn"]
    assert {time for one in words for time in one[:2]} <= {t for one in phones for t in one[:2]}
    assert "kept" not in align(*command, "--whole").err
    (file := Path("out/a.TextGrid")).write_text(file.read_text().replace("AO1", "AA1"))
    assert "that a person has made or edited" in align(*command, "--force").err


@pytest.mark.parametrize("leak", [0, 0.2])
def test_each_speaker_takes_the_channel_that_fits(align, leak, tmp_path):
    """The two talk at once, or else they take turns and each microphone hears them both."""
    start = seconds(THANKS) if leak else 0
    ann, ben = np.zeros((2, 5 * RATE))
    ann[round(start * RATE) :][: len(prompt(WRONG))] = prompt(WRONG)
    ben[: len(prompt(THANKS))] = prompt(THANKS)
    write_audio(tmp_path / "a.wav", np.c_[ben + leak * ann, ann + leak * ben] / 2)
    tiers = {
        "Ann": [(start, start + seconds(WRONG), SAID[WRONG])],
        "Ben": [(0, seconds(THANKS), SAID[THANKS])],
    }
    write_grid(tmp_path / "a.TextGrid", tiers, seconds=5)
    found = {one["speaker"]: one for one in align("a.wav", "--format", "json").json()}
    assert (found["Ann"]["channel"], found["Ben"]["channel"]) == (2, 1)
    assert_times(found["Ann"]["words"], WRONG, start)


def test_faves_table_is_read_with_no_flag(align, tmp_path):
    write_audio(tmp_path / "a.wav", spoken(THANKS, WRONG))
    middle, end = seconds(THANKS), seconds(THANKS, WRONG)
    rows = f"B\tBen\t0\t{middle}\t{SAID[THANKS]}", f"A\tAnn\t{middle}\t{end}\t{SAID[WRONG]}"
    (tmp_path / "a.txt").write_text("\n".join(rows))
    ben, ann = align("a.wav", "--format", "json").json()
    assert (ben["speaker"], ann["speaker"]) == ("Ben", "Ann")
    assert_times(ann["words"], WRONG, middle)


@pytest.mark.parametrize("start", [2.44, 0.1, -1])
def test_an_excerpt_is_aligned_on_its_textgrids_clock(align, start, tmp_path):
    write_audio(tmp_path / "a.wav", prompt(WRONG))
    end = round(start + seconds(WRONG), 6)
    tier = Tier("words", [Label(start, end, SAID[WRONG])])
    (tmp_path / "a.TextGrid").write_bytes(textgrid.content([tier], end, start))
    assert_times(align("a.wav", "--format", "json").json()[0]["words"], WRONG, start)
    align("a.wav", "--output", "out")
    tiers = tiers_in("out/a.TextGrid")
    assert tiers["input (words)"] == tier.labels
    assert read_annotation(tmp_path / "out/a.TextGrid").start == start
    assert_times(tiers["words"], WRONG, start)


def test_a_textgrid_of_part_of_a_recording_has_the_recordings_clock(align, tmp_path):
    write_audio(tmp_path / "a.wav", spoken(THANKS, WRONG))
    start, end = seconds(THANKS), seconds(THANKS, WRONG)
    tier = Tier("words", [Label(start, end, SAID[WRONG])])
    (tmp_path / "a.TextGrid").write_bytes(textgrid.content([tier], end, start))
    assert_times(align("a.wav", "--format", "json").json()[0]["words"], WRONG, start)


def test_an_elan_file_keeps_its_offset(align, tmp_path):
    write_audio(tmp_path / "a.wav", np.r_[np.zeros(RATE), prompt(WRONG)])
    file = Eaf()
    file.add_linked_file("file:///a.wav", "./a.wav", time_origin=1000)
    file.add_annotation("default", 0, int(1000 * seconds(WRONG)), SAID[WRONG])
    file.to_file(tmp_path / "a.eaf")
    for form, start in {"eaf": 0, "textgrid": 1}.items():
        written = align("a.wav", "--format", form, "--output", "out").out.strip()
        assert_times(tiers_in(written)["words"], WRONG, start)
        assert tiers_in(written)["default"][0].start == start
    assert read_annotation(tmp_path / "out/a.eaf").links[0].offset == 1


def test_a_corpus_keeps_an_utterance_whose_word_its_lexicon_lacks(align, tmp_path):
    write_audio(tmp_path / "a.wav", prompt(WRONG))
    (tmp_path / "list.tsv").write_text("path\ttext\na.wav\tsomething is terriblé wrong\n", "utf-8")
    (tmp_path / "lexicon").write_text("is IH1 Z\n")
    corpus = "data=manifest", "data.path=list.tsv", "data.lexicon=lexicon"
    assert_times(align(*corpus, "--format", "json").json()[0]["words"], WRONG)
