from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from helpers import read_result, speak, write_audio

from vinn_cli.compose.overrides import resolve
from vinn_cli.data.corpora.registry import PROMPTS, read_corpus
from vinn_cli.data.prepared import prepare
from vinn_cli.utils.errors import UserError

PLAIN = (
    "path\tphones\tspeaker\tsplit\n"
    "x/1.wav\tNA\t007\ttrain\nx/2.wav\tnan 1\t7\tvalid\nx/3 é.wav\tʃ ã\tNone\ttest\n"
)
EXPECTED = [
    ("x/1.wav", ("NA",), "007", "train"),
    ("x/2.wav", ("nan", "1"), "7", "valid"),
    ("x/3 é.wav", ("ʃ", "ã"), "None", "test"),
]
ROWS = [line.split("\t") for line in PLAIN.splitlines()]


def read(tmp_path, content):
    (path := tmp_path / "list.txt").write_bytes(
        content.encode() if isinstance(content, str) else content
    )
    return read_corpus(resolve({"data": "manifest", "data.path": str(path)}).data)


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.replace("\t", ","),
        PLAIN.replace("\t", "; "),
        "sep=;\n" + PLAIN.replace("\t", ";"),
        PLAIN.replace("path\tphones", "PATH\t Phones "),
        "\n".join("\t".join(["note", *row[::-1], ""]) for row in ROWS),
        "\n".join(",".join(f'"{cell}"' for cell in row) for row in ROWS),
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.encode("utf-16-be"),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", "\n\n\t\t\t\n"),
        'My "corpus, with path and phones;\n\n' + PLAIN,
        PLAIN.replace("valid", "Dev"),
        PLAIN.replace("valid", "val"),
        PLAIN.replace("speaker\tsplit", "Speaker ID\tset"),
        PLAIN.replace("split\n", "split\tnote\n").replace("train\n", 'train\t"two\nlines"\n'),
        PLAIN.replace("/", "\\"),
        PLAIN.replace("ã", "a\N{COMBINING TILDE}").replace("nan 1", "nan\N{NO-BREAK SPACE} 1"),
    ],
)
def test_it_reads_as_people_save_it(tmp_path, content):
    corpus = read(tmp_path, content)
    assert not corpus.problems
    assert [(u.id, u.phones, u.speaker, u.split) for u in corpus.utterances] == EXPECTED
    assert corpus.utterances[0].path == tmp_path / "x/1.wav"


def test_unpaired_quotes_are_stress_marks(tmp_path):
    corpus = read(tmp_path, 'path\tphones\n1.wav\t"a b\n2.wav\tc d"\n')
    assert [u.phones for u in corpus.utterances] == [('"a', "b"), ("c", 'd"')]
    corpus = read(tmp_path, 'path\tphones\n1.wav\t"a b"\n2.wav\t"c d\n3.wav\t"""e"\n')
    assert [u.phones for u in corpus.utterances] == [("a", "b"), ('"c', "d"), ('"e',)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "needs a header"),
        ("file,text\n", "begins with 'file,text'"),
        ("path,phones\n", "no rows"),
        ("path,phones,PATH\n", "two columns are named path"),
        ('path,phones\n1.wav,"a\n2.wav,b\n', "line 2: a quotation mark is not closed"),
        ('path,x,text\n1.wav,,"Yes he said\n2.wav,,and so on"\n', "line 2: a quotation mark"),
        ("path,text\n1.wav,hello\n", "add data.lexicon=FILE"),
        (b"PK\x03\x04\xff", "workbook"),
        pytest.param("path,phones\n1.wav," + "a " * 70_000, "line 2: too long", id="huge cell"),
        ("path,phones\né.wav,a\n".encode("latin-1"), "line 2: not Unicode"),
    ],
)
def test_unreadable_files(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)


def test_bad_rows_are_collected_with_their_lines(tmp_path):
    rows = "path,phones,split\n1.wav,,train\n,a,train\n\n3.wav,a,holdout\n4.wav,a,b,test\n"
    problems = [problem.split(", ", 1)[1] for problem in read(tmp_path, rows).problems]
    assert problems[0] == "line 3: no path"
    assert "line 5: the split is 'holdout'" in problems[1] and "line 6: 4 cells" in problems[2]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "path,phones\n1.wav,\"['y', 'eh']\"", "line 2: ['y', 'eh'] is written as a list"),
        ("a.tsv", "path\tphones\n1.wav\ty,eh", "line 2: y,eh is written as a list"),
        ("a.jsonl", '{"path": "1.wav", "text": NaN}', "line 1: no text"),
    ],
)
def test_what_pandas_writes_for_a_list_or_a_gap_is_no_label(vinn, tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    assert cause in vinn("prepare", "data=manifest", f"data.path={name}").err


def test_without_speakers_it_splits_by_transcription_and_warns(tmp_path, vinn):
    rows = [
        f"{write_audio(tmp_path / f'{t}.wav', speak(t)).name},{' '.join(t)}"
        for t in ("ab", "ba", "aab")
    ]
    read(tmp_path, "\n".join(["path,phones", *rows]))
    outcome = vinn("prepare", "data=manifest", "data.path=list.txt", "--format", "json")
    assert [line["utterances"] for line in outcome.json()] == [1, 1, 1]
    assert "shares voices" in outcome.err


def test_rates_and_channels_are_converted_and_a_shared_speaker_is_warned_of(tmp_path, vinn):
    def tone(rate):
        return np.sin(2 * np.pi * np.outer(np.arange(rate) / rate, range(100, 3900, 97))).mean(1)

    write_audio(tmp_path / "mono.wav", tone(8000))
    write_audio(tmp_path / "stereo.flac", np.c_[tone(44100) * 0.5, tone(44100) * 1.5] / 1.5, 44100)
    write_audio(tmp_path / "quiet.wav", tone(16000) / 1.5, 16000)
    read(
        tmp_path,
        "path,phones,speaker,split\nmono.wav,a,s,train\nstereo.flac,a,s,valid\nquiet.wav,a,t,test",
    )
    overrides = {
        "data": "manifest",
        "data.path": str(tmp_path / "list.txt"),
        "data.sample_rate": 8000,
    }
    settings = resolve(overrides | {"features": "fbank"})
    splits = prepare(settings.data, settings.features).splits
    mono, stereo, quiet = (examples[0].recording.features for examples in splits.values())
    assert mono.shape == stereo.shape
    assert np.median(np.abs(stereo - quiet)) < 0.05
    assert "in more than one split" in vinn("prepare", "data=manifest", "data.path=list.txt").err


def test_the_bundled_prompts():
    corpus, splits = read_corpus(resolve({}).data), defaultdict(set)
    for utterance in corpus.utterances:
        splits[utterance.phones].add(utterance.split)
    assert len(corpus.utterances) > 480 and all(u.path.is_file() for u in corpus.utterances)
    assert all(len(found) == 1 for found in splits.values())
    assert sum(file.stat().st_size for file in PROMPTS.parent.rglob("*")) < 5_000_000
    assert "Allison Smith" in (PROMPTS.parent / "LICENSE").read_text()


def test_the_bundled_prompts_keep_their_released_digest():
    (stored, *_) = (Path(__file__).parents[1] / "runs/stored/format1").iterdir()
    settings = resolve({})
    assert prepare(settings.data, settings.features).digest == read_result(stored)["corpus_digest"]


def test_prepare_names_what_would_mislead(vinn, tmp_path):
    tone = speak("abcd", 16000)
    files = {"one.wav": tone, "copy.flac": tone, "long.wav": speak("dcba" * 3, 16000)}
    files |= {"silent.wav": 0 * tone, "antiphase.wav": np.c_[tone, -tone]}
    for name, samples in files.items():
        write_audio(tmp_path / name, (32767 * samples).astype(np.int16), 16000)
    write_audio(tmp_path / "narrow.wav", speak("a"))
    rows = [
        "one.wav,a,train,,,f",
        "copy.flac,a,test",
        "long.wav,a,train,0.1,1",
        "long.wav,b,valid,0.9,2",
    ]
    rows += [f"{name}.wav,a,train" for name in ("silent", "antiphase", "narrow")]
    read(tmp_path, "\n".join(["path,phones,split,start,end,gender", *rows]))
    err = vinn("prepare", "data=manifest", "data.path=list.txt").err.replace(f"{tmp_path}/", "")
    for phrase in (
        "left unread: gender",
        "left out 2 train utterance(s) that share audio with a held-out set",
        "digital silence: silent.wav",
        "cancel each other when mixed: antiphase.wav",
        "8000 Hz, below the features' 16000 Hz: narrow.wav",
    ):
        assert phrase in err


@pytest.mark.parametrize("key", ["data.path", "data.valid_path", "data.test_path"])
def test_a_manifest_that_has_moved_is_named_with_its_key(tmp_path, key):
    overrides = {"data": "manifest", "data.path": str(PROMPTS), key: str(tmp_path / "gone.tsv")}
    with pytest.raises(UserError, match=rf"{key}: there is no manifest at .*gone\.tsv"):
        read_corpus(resolve(overrides).data)
