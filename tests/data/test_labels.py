"""Labels as people and programs write them."""

# ruff: noqa: RUF001

import tracemalloc

import numpy as np
import pytest
from helpers import speak, write_audio

from vinn_cli.compose.overrides import resolve
from vinn_cli.data.corpora.registry import read_corpus
from vinn_cli.decoding.beam_search import BeamSearch
from vinn_cli.decoding.ngram import NGram
from vinn_cli.utils.errors import UserError


def read(tmp_path, cells, column="phones", **keys):
    rows = [f"path\t{column}", *(f"{n}.wav\t{cell}" for n, cell in enumerate(cells))]
    (tmp_path / "a.tsv").write_text("\n".join(rows), encoding="utf-8")
    data = {f"data.{key}": str(value) for key, value in keys.items()}
    return read_corpus(resolve({"data": "manifest", "data.path": "a.tsv"} | data).data)


def labels(corpus):
    return {phone for utterance in corpus.utterances for phone in utterance.phones}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["w n", "w n\u200b", "\ufeffw \u2060 n\u200d\u00ad"], "w n"),
        (["ɡ iː t͡ʃ", "ɡ iː t͡ʃ", "g i: t͜ʃ"], "ɡ iː t͡ʃ"),
        (["ə a", "ə a", "ǝ а"], "ə a"),
        (["g i: ? ?\\ t_? ʔ"], "g i: ? ?\\ t_? ʔ"),
        (['g i: ? "? ?\\ t_?'], 'g i: ? "? ?\\ t_?'),
        (["(en) j ɛ s (fr)", "(en-us)j"], "j ɛ s"),
        (["a", "", "\u200b"], "a"),
    ],
)
def test_what_looks_the_same_is_the_same(tmp_path, cells, expected):
    corpus = read(tmp_path, cells)
    assert labels(corpus) == set(expected.split()) and not corpus.problems


def test_words_and_lexicons_are_tidied_too(tmp_path):
    (tmp_path / "words.txt").write_text("go ɡ o\nago a ɡ\u200b o\ngag g a", encoding="utf-8")
    corpus = read(tmp_path, ["go\u200b ago", "gag"], "text", lexicon=tmp_path / "words.txt")
    assert labels(corpus) == {"ɡ", "o", "a"} and len(corpus.utterances) == 2
    spelt = read(tmp_path, ["a\u00adb", "می\u200cر"], "text", units="characters")
    assert labels(spelt) == {*"abمیر\u200c"}


def test_letters_that_were_lost_in_saving_are_named_by_their_line(tmp_path):
    with pytest.raises(UserError, match=r"line 3: the phone u\? .* CSV UTF-8"):
        read(tmp_path, ["w ? n", "t u?"])
    with pytest.raises(UserError, match=r"line 2: .* CSV UTF-8"):
        read(tmp_path, ["?????? ???"], "text", units="characters")
    assert "?" in labels(read(tmp_path, ["is it?"], "text", units="characters"))
    (tmp_path / "words.txt").write_text("one w ? n\ntwo t u?")
    with pytest.raises(UserError, match=r"words\.txt, line 2: the phone u\?"):
        read(tmp_path, ["one"], "text", lexicon=tmp_path / "words.txt")


def test_one_speaker_has_one_name(tmp_path):
    corpus = read(tmp_path, ["a\tAna", "a\tAna", "a\tana", "a\tAna\u200b"], "phones\tspeaker")
    assert {utterance.speaker for utterance in corpus.utterances} == {"Ana"}


def test_a_model_knows_its_phones_under_another_spelling(vinn, trained, tmp_path):
    write_audio(tmp_path / "0.wav", speak("cab"))
    read(tmp_path, ["с а b"])  # two are Cyrillic
    scores = vinn("evaluate", trained["gauss"], "data.path=a.tsv", "--format", "json").json()
    assert (scores["error"], scores["nll_share"]) == (0, 1)


def test_common_voices_spontaneous_speech(tmp_path):
    write_audio(tmp_path / "audios/1.mp3", speak("a"))
    rows = ["client_id\taudio_file\ttranscription\tsplit", "x\t1.mp3\tab\tdev"]
    rows += ["x\t2.mp3\t\t", "x\t3.mp3\tunsure\t"]
    (tmp_path / "ss-corpus-xx.tsv").write_text("\n".join(rows))
    keys = {"data": "manifest", "data.path": str(tmp_path), "data.units": "characters"}
    (one,) = read_corpus(resolve(keys).data).utterances
    assert (one.path, one.speaker, one.split) == (tmp_path / "audios/1.mp3", "x", "valid")


def test_an_ngram_of_many_labels_takes_memory_by_what_it_has_seen():
    random = np.random.default_rng(0)
    tracemalloc.start()
    ngram = NGram.counted(random.integers(1, 4001, (100, 30)).tolist(), order=4, classes=4001)
    BeamSearch(ngram, 0.5, 4)(5 * random.standard_normal((20, 4001)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # a vector for each context would take 280 MB
