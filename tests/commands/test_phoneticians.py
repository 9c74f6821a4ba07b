"""Transcribe, correct, train and align."""

# IPA has letters that resemble Latin ones.
# ruff: noqa: RUF001

import json
import shutil

import numpy as np
import pytest
import soundfile
from helpers import PROMPTS, only_run, snapshot, write_audio

import vinn_cli
from vinn_cli.annotations import read_annotation
from vinn_cli.compose.overrides import resolve
from vinn_cli.data.corpora.registry import PROMPTS as MANIFEST
from vinn_cli.data.corpora.registry import read_corpus
from vinn_cli.phones import ipa

SAID = {"something-terribly-wrong": "Something is terribly wrong.", "vm-goodbye": "Goodbye!"}
WRONG = "s ah m th ih ng ih z t eh r ah b l iy r ao ng"


@pytest.fixture
def folder(tmp_path):
    for name, text in SAID.items():
        (tmp_path / "speech/ana").mkdir(parents=True, exist_ok=True)
        shutil.copy(PROMPTS / f"{name}.opus", tmp_path / "speech/ana")
        (tmp_path / f"speech/ana/{name}.txt").write_text(text, encoding="utf-16")
    return tmp_path / "speech"


@pytest.fixture
def audio(folder):
    return folder / "ana/something-terribly-wrong.opus"


def aligned(vinn, *words):
    return vinn("align", "english-small", *words, "--format", "json").json()


def said_in(root, **keys):
    data = resolve({"data": "annotations", "data.root": str(root)} | keys).data
    return [(u.speaker, " ".join(u.phones)) for u in read_corpus(data).utterances]


def test_words_phones_and_ipa_give_the_same_times(vinn, audio):
    (by_words,) = aligned(vinn, audio)
    assert [word["word"] for word in by_words["words"]] == SAID[audio.stem].split()
    phones, times = zip(
        *((p["phone"], (p["start"], p["end"])) for p in by_words["phones"]), strict=True
    )
    assert " ".join(phones) == WRONG and np.all(np.diff(np.ravel(times)) >= 0)
    for text in (WRONG, WRONG.upper(), "/ˈsʌmθɪŋ ɪz ˈtɛɹəbli ɹɔːŋ/"):
        (other,) = aligned(vinn, audio, "--phones", text)
        assert [(p["start"], p["end"]) for p in other["phones"]] == list(times)
    in_python = vinn_cli.load("english-small").align(audio, phones=WRONG.split())
    assert [phone._asdict() for phone in in_python.phones] == by_words["phones"]


def test_transcribe_has_the_same_boundaries(vinn, audio):
    (heard,) = vinn("transcribe", "english-small", audio, "--format", "json").json()
    (given,) = aligned(vinn, audio, "--phones", " ".join(one["phone"] for one in heard["phones"]))
    for edge in ("start", "end"):
        assert [one[edge] for one in heard["phones"]] == [one[edge] for one in given["phones"]]


def test_a_pause_is_left_empty(vinn, audio, tmp_path):
    samples, rate = soundfile.read(audio)
    for pause in (0.3, 3):
        gap = 1e-4 * np.random.default_rng(0).standard_normal(int(pause * rate))
        write_audio(tmp_path / "twice.wav", np.r_[samples, gap, samples], rate)
        (twice,) = aligned(vinn, "twice.wav", "--words", f"{SAID[audio.stem]} " * 2)
        assert twice["words"][3]["end"] < len(samples) / rate + 0.05
        assert twice["words"][4]["start"] > len(samples) / rate + pause - 0.05


def test_a_wrong_phone_scores_low_and_a_wrong_text_is_flagged(vinn, audio):
    (one,) = aligned(vinn, audio, "--phones", WRONG.replace("eh r", "eh k"))
    worst = min(one["phones"], key=lambda phone: phone["score"])
    assert (worst["phone"], worst["rival"], one["misfits"]) == ("k", "r", [])
    outcome = vinn("align", "english-small", audio, "--words", "quick judge of huge voyages")
    assert "does not fit the audio" in outcome.err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--words", "... ?"], "nothing but punctuation"),
        (["--phones", "s ah qq"], "lacks the phone(s) qq"),
        (["--phones", "ʃ Q"], "lacks the phone(s) Q"),
        (["--phones", "s@mTIN Iz"], "neither IPA nor phones of the model"),
        (["--words", "wrong", "--as", "phones"], "--as is for a transcription in a file"),
        (["--layout", "mfa", "--format", "json"], "--layout mfa writes TextGrids"),
        (["--words", "terribly " * 40], "do not fit in its"),
        (["--tier", "words"], "no .TextGrid or .eaf of its name"),
    ],
)
def test_what_cannot_be_aligned_is_named(vinn, audio, words, message):
    status, _, err = vinn("align", "english-small", audio, *words)
    assert status == 1 and message in err


def test_a_lexicon_adds_words(vinn, audio, tmp_path):
    (tmp_path / "more").write_text("xqzzy R AO1 NG\n")
    (one,) = aligned(vinn, audio, "--words", "something is terribly xqzzy", "--lexicon", "more")
    assert " ".join(phone["phone"] for phone in one["phones"]) == WRONG


@pytest.mark.parametrize("form", ["textgrid", "eaf"])
def test_guesses_are_left_out_and_an_edit_is_never_replaced(vinn, folder, form):
    command = "transcribe", "english-small", folder, "--ipa", "--format", form, "--output", folder
    first, second = vinn(*command).out.split("\n")[:2]
    prepare = "prepare", "data=annotations", f"data.root={folder}"
    assert "left out 2 file(s) that a model wrote" in vinn(*prepare).err
    file = folder / first
    file.write_bytes(file.read_bytes().replace("ŋ".encode(), "ɴ".encode(), 1))
    edited = file.read_bytes()
    status, out, err = vinn(*command)
    assert (status, out.strip(), file.read_bytes()) == (0, second, edited) and "kept 1 file" in err
    labels = [label.text for label in read_annotation(file).tiers[0].labels]
    assert said_in(folder) == [("ana", " ".join(labels))] and "ɴ" in labels


def test_aligning_a_guess_leaves_it_a_guess(vinn, folder):
    vinn("transcribe", "english-small", folder, "--output", folder)
    assert (
        vinn("align", "english-small", folder, "--tier", "phones", "--output", folder).status == 0
    )
    with pytest.raises(ValueError, match="left out 2"):
        said_in(folder, **{"data.aligned": True})


@pytest.mark.parametrize("form", ["textgrid", "eaf"])
def test_an_aligned_corpus_reads_back_as_the_same(vinn, folder, form):
    rows = [f"ana/{name}.opus\t{text}\ts{n}" for n, (name, text) in enumerate(SAID.items())]
    (folder / "list.tsv").write_text("\n".join(["path\ttext\tspeaker", *rows]))
    before, corpus = snapshot(folder), ("data=manifest", f"data.path={folder}/list.tsv")
    assert vinn("align", "english-small", *corpus, "--format", form, "--output", folder).status == 0
    assert before.items() < snapshot(folder).items()
    assert said_in(folder, **{"data.aligned": True}) == [("s0", WRONG), ("s1", "g uh d b ay")]
    assert "left out 2" in vinn("prepare", "data=annotations", f"data.root={folder}").err


def test_a_warm_start_in_ipa_begins_with_the_error_in_arpabet(vinn, tmp_path):
    utterances = read_corpus(resolve({}).data).utterances[::6]
    errors = []
    for name, spelling in {"arpabet": {}, "ipa": ipa.OF_ARPABET}.items():
        rows = ["path\tphones\tsplit"]
        for one in utterances:
            phones = ("." if spelling else " ").join(spelling.get(p, p) for p in one.phones)
            rows.append(f"{MANIFEST.parent / one.path}\t{phones}\t{one.split}")
        (tmp_path / f"{name}.tsv").write_text("\n".join(rows), encoding="utf-8")
        data = ["data=manifest", f"data.path={name}.tsv", *["data.units=ipa"] * bool(spelling)]
        still = "optimizer.lr=1e-30", "trainer.max_epochs=1", "row=maximum_likelihood"
        vinn("train", *data, *still, "trainer.init_from=english-small", f"runs_dir={name}")
        errors.append(json.loads((only_run(tmp_path / name) / "result.json").read_bytes())["error"])
        errors.append(vinn("evaluate", "english-small", *data, "--format", "json").json()["error"])
    assert errors[:2] == errors[2:] and errors[0] < 60
    across = vinn(
        "evaluate",
        only_run(tmp_path / "ipa"),
        "data=manifest",
        "data.path=arpabet.tsv",
        "--format",
        "json",
    )
    assert across.json()["error"] == errors[0]
