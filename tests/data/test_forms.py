"""One corpus in each form that users bring."""

import json
import re
import shutil
from typing import NamedTuple

import numpy as np
import pytest
import soundfile
from helpers import speak, write_audio

from vinn_cli.compose.overrides import resolve
from vinn_cli.data.corpora.kaldi_scp import file_and_channel
from vinn_cli.data.prepared import prepare
from vinn_cli.utils.errors import UserError

WORDS = {"CAB": "c a b", "BAD": "b a d", "AD": "a d"}
LEXICON = "".join(f"{word} {phones}\n" for word, phones in WORDS.items())


class Piece(NamedTuple):
    name: str
    split: str
    text: str
    start: float
    end: float

    @property
    def phones(self):
        return " ".join(WORDS[word] for word in self.text.split())

    @property
    def file(self):
        return f"libri/{self.split}-clean/{self.split}/1/{self.name}.flac"


@pytest.fixture
def pieces(tmp_path):
    """Each as a file of its own, and each split as one long recording."""
    found = []
    for split in ("train", "dev", "test"):
        whole = np.zeros(0, np.int16)
        for number, text in enumerate(("CAB", "BAD AD", "AD CAB")):
            piece = Piece(f"{split}-1-{number}", split, text, len(whole) / 8000, 0)
            samples = (32767 * speak(piece.phones.split(), seed=len(found))).astype(np.int16)
            whole = np.r_[whole, samples]
            found.append(piece._replace(end=len(whole) / 8000))
            with (
                write_audio(tmp_path / piece.file, samples)
                .with_name(f"{split}-1.trans.txt")
                .open("a") as file
            ):
                file.write(f"{piece.name} {text}\n")
        write_audio(tmp_path / f"long/{split}.wav", whole)
    (tmp_path / "lexicon.txt").write_text(LEXICON)
    return found


def content(**data):
    overrides = {"data": data.pop("name"), "data.sample_rate": 8000}
    settings = resolve(overrides | {f"data.{key}": str(value) for key, value in data.items()})
    corpus = prepare(settings.data, settings.features)
    return corpus.digest, [
        (utterance.split, utterance.speaker, utterance.phones, recording.features.tobytes())
        for examples in corpus.splits.values()
        for utterance, recording in examples
    ]


@pytest.fixture
def expected(pieces, tmp_path):
    rows = [f"{p.file}\t{p.phones}\t{p.split}\t{p.split}\n" for p in pieces]
    (tmp_path / "whole.tsv").write_text("".join(["path\tphones\tspeaker\tsplit\n", *rows]))
    return content(name="manifest", path=tmp_path / "whole.tsv")


SAVED = {
    "clean": str.encode,
    "windows": lambda text: ("\n" + text).replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
}


@pytest.mark.parametrize("decimal", [".", ","])
def test_segments_with_words(pieces, expected, tmp_path, decimal):
    times = [f"{p.start};{p.end}".replace(".", decimal) for p in pieces]
    rows = [
        f"long/{p.split}.wav;{p.text.lower()}.;{p.split};{p.split};{own}\n"
        for p, own in zip(pieces, times, strict=True)
    ]
    (tmp_path / "cut.csv").write_text("".join(["Path;Text;Speaker;Split;Start;End\n", *rows]))
    assert (
        content(name="manifest", path=tmp_path / "cut.csv", lexicon=tmp_path / "lexicon.txt")
        == expected
    )


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("cut", [False, True])
def test_json_lines(pieces, expected, tmp_path, cut, saved):
    for split in ("train", "dev", "test"):
        records = [
            {"text": p.text, "speaker": split}
            | (
                {
                    "audio_filepath": f"long/{split}.wav",
                    "offset": p.start,
                    "duration": p.end - p.start,
                }
                if cut
                else {
                    "audio_filepath": str(tmp_path / p.file),
                    "duration": round(p.end - p.start, 2) - 0.004,
                }
            )
            for p in pieces
            if p.split == split
        ]
        (tmp_path / f"{split}_manifest.json").write_bytes(
            SAVED[saved]("\n".join(map(json.dumps, records)))
        )
    common = {"name": "manifest", "lexicon": tmp_path / "lexicon.txt"}
    assert content(**common, path=tmp_path) == expected
    files = (tmp_path / f"{split}_manifest.json" for split in ("train", "dev", "test"))
    assert (
        content(**common, **dict(zip(("path", "valid_path", "test_path"), files, strict=True)))
        == expected
    )


def write_kaldi(root, pieces, entry=None, saved="clean"):
    for split in ("train", "dev", "test"):
        own = [piece for piece in pieces if piece.split == split]
        files = {
            "text": [f"{p.name}\t {p.phones}" for p in own],
            "utt2spk": [f"{p.name} {split}" for p in own],
            "wav.scp": [f"{p.name} {entry.format(p.file)}" for p in own]
            if entry
            else [f"all long/{split}.wav"],
            "segments": [f"{p.name} all {p.start} {-1 if p is own[-1] else p.end}" for p in own]
            * (not entry),
        }
        (root / split).mkdir(parents=True)
        for name, lines in files.items():
            if lines:
                (root / split / name).write_bytes(SAVED[saved]("\n".join(lines)))
    return root


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("entry", [None, "{}", "/usr/bin/flac -c -d -s {} |", "sox {} -t wav - |"])
def test_kaldi_folders(pieces, expected, tmp_path, monkeypatch, entry, saved):
    monkeypatch.chdir(tmp_path / "long")
    assert (
        content(name="kaldi", root=write_kaldi(tmp_path / "data", pieces, entry, saved)) == expected
    )


def test_a_command_in_wav_scp_is_never_run(pieces, tmp_path):
    with pytest.raises(UserError, match=r"wav\.scp, line 1: a command, which is never run"):
        content(name="kaldi", root=write_kaldi(tmp_path / "data", pieces, "touch ran; cat {} |"))
    assert not list(tmp_path.rglob("ran"))


@pytest.mark.parametrize(
    ("entry", "found"),
    [
        ("my files/a b.wav", ("my files/a b.wav", None)),
        ("flac -cds 'a b.flac'|", ("a b.flac", None)),
        ("tools/sph2pipe -f wav -p -c 2 a.sph |", ("a.sph", 1)),
        (
            "sph2pipe a.sph -f wav -c 1 -p | "
            "ffmpeg -threads 1 -i pipe:0 -ar 8000 -f wav -threads 1 pipe:1 |",
            ("a.sph", 0),
        ),
        (
            "ffmpeg -threads 1 -i a.opus -ar 16000 -map_channel 0.0.1  -f wav -threads 1 pipe:1 |",
            ("a.opus", 1),
        ),
        ("flac -c -d -s a.flac | sox -t wav - -t wav - speed 0.9 |", None),
        ("sph2pipe -f wav -t 1:2 a.sph |", None),
        ("sph2pipe -f wav a.sph -t 1:2 |", None),
        ("flac -c -d -s $(ls) |", None),
        ("sox a.flac -t wav -r 16k -b 16 -e signed -c 1 - |", ("a.flac", None)),
        ("/usr/bin/sox -t sph 'a b.sph' -r 8000 -t wav - |", ("a b.sph", None)),
        ("sox a.flac -t wav - speed 0.9 |", None),
        ("sox --vol 0.5 a.flac -t wav - |", None),
    ],
)
def test_only_commands_that_unpack_are_understood(entry, found):
    if found:
        assert file_and_channel(entry) == found
    else:
        with pytest.raises(UserError, match="never run"):
            file_and_channel(entry)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("text", "train-1-0", "other", "text: no line for train-1-0.*other is not in segments"),
        ("utt2spk", "train-1-0", "other", "train-1-0 is not in utt2spk"),
        ("segments", " all 0.0", " none 0.0", "segments, line 1: none is not in wav.scp"),
        ("segments", " 0.0 ", " 9 ", "line 1: a span cannot run from 9"),
        ("segments", " -1", " 1500", "the recording ends at"),
        ("wav.scp", "long", "gone", "wav.scp, line 1: no file gone/train.wav"),
    ],
)
def test_faults_in_kaldi_folders_are_named(pieces, tmp_path, name, old, new, message):
    file = write_kaldi(tmp_path / "data", pieces) / "train" / name
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(UserError, match=f"(?s){message}"):
        content(name="kaldi", root=tmp_path / "data")


@pytest.mark.parametrize("name", ["text", "wav.scp", "segments"])
def test_an_empty_kaldi_file_is_the_one_blamed(pieces, tmp_path, name):
    (write_kaldi(tmp_path / "data", pieces) / "train" / name).write_text("\n")
    with pytest.raises(UserError, match=f"{name}(, which would link the two,)? is .*empty"):
        content(name="kaldi", root=tmp_path / "data")


def test_librispeech_with_a_lexicon_or_characters(expected, tmp_path):
    assert content(name="librispeech", root=tmp_path, lexicon=tmp_path / "lexicon.txt") == expected
    spelt = {
        "".join(own[2]) for own in content(name="librispeech", root=tmp_path, units="characters")[1]
    }
    assert spelt == {"cab", "bad|ad", "ad|cab"}
    with pytest.raises(UserError, match=r"add data\.lexicon"):
        content(name="librispeech", root=tmp_path)
    shutil.copy(
        tmp_path / "libri/dev-clean/dev/1/dev-1-0.flac", tmp_path / "libri/dev-clean/dev/1/x.flac"
    )
    with pytest.raises(UserError, match=r"x\.flac: no line"):
        content(name="librispeech", root=tmp_path, units="characters")


@pytest.mark.usefixtures("pieces")
def test_missing_words_are_counted_and_arpabet_loses_its_stress(vinn, tmp_path):
    (lexicon := tmp_path / "cmudict").write_text("cab K AE1 B\nad AE2 D\n")
    outcome = vinn("prepare", "data=librispeech", "data.root=libri", "data.lexicon=cmudict")
    assert "lacks 1 word(s), said 3 time(s): BAD (3). 3 of 9 utterances are left out" in outcome.err
    assert {
        own[2][-3:] for own in content(name="librispeech", root=tmp_path, lexicon=lexicon)[1]
    } == {("k", "ae", "b")}
    lexicon.write_text("cab K AE1 B\nad AE2 D\n<UNK> SPN\n")
    assert ("spn", "ae", "d") in {
        own[2] for own in content(name="librispeech", root=tmp_path, lexicon=lexicon)[1]
    }


def write_tables(folder, name, header, row, pieces):
    for split in ("train", "dev", "test"):
        rows = [row(piece) for piece in pieces if piece.split == split]
        (file := folder / name.format(split)).parent.mkdir(parents=True, exist_ok=True)
        file.write_text("\n".join([header, *rows]))


def test_common_voice(pieces, expected, tmp_path, vinn):
    shutil.copytree(tmp_path / "libri", tmp_path / "cv/clips/libri")
    header = "client_id\tpath\tsentence\tup_votes"
    write_tables(
        tmp_path / "cv", "{}.tsv", header, lambda p: f"{p.split}\t{p.file}\t{p.text}.\t2", pieces
    )
    shutil.rmtree(tmp_path / "libri")
    for name in ("validated.tsv", "eval.jsonl", "test.txt"):
        (tmp_path / "cv" / name).write_text(header)
    assert content(name="manifest", path=tmp_path / "cv", lexicon="lexicon.txt") == expected
    outcome = vinn("prepare", "data=manifest", "data.path=cv", "data.lexicon=lexicon.txt")
    assert "left unread: eval.jsonl, validated.tsv, test.txt" in outcome.err
    shown = " ".join(outcome.out.split())
    assert "counts: a 5, b 3, d 3, c 2." in shown.replace("d 3, b 3", "b 3, d 3")
    assert re.search(r"says (BAD AD|AD CAB)\., and is labelled: (b a d a d|a d c a b)", shown)


@pytest.mark.parametrize("column", ["phn", "wrd"])
def test_speechbrains_tables(pieces, expected, tmp_path, column):
    def row(p):
        return (
            f"{p.name},9.9,{tmp_path / p.file},{p.split},{p.phones if column == 'phn' else p.text}"
        )

    write_tables(tmp_path / "sb", "{}.csv", f"ID,duration,wav,spk_id,{column}", row, pieces)
    lexicon = {"lexicon": "lexicon.txt"} if column == "wrd" else {}
    assert content(name="manifest", path=tmp_path / "sb", **lexicon) == expected


def test_an_audio_folder(pieces, expected, tmp_path):
    header = "file_name,transcription"
    write_tables(
        tmp_path / "hf", "{}/metadata.csv", header, lambda p: f"../../{p.file},{p.text}", pieces
    )
    assert content(name="manifest", path=tmp_path / "hf", lexicon="lexicon.txt")[0] == expected[0]
    rows = [json.dumps({"file_name": p.file, "text": p.text}) for p in pieces]
    (tmp_path / "metadata.jsonl").write_text("\n".join(rows))
    assert len(content(name="manifest", path=tmp_path, lexicon="lexicon.txt")[1]) == 9


@pytest.mark.parametrize("prefix", ["", "~/", "../"])
def test_nemos_paths(pieces, expected, tmp_path, monkeypatch, prefix):
    monkeypatch.setenv("HOME", str(tmp_path))

    def row(p):
        return json.dumps({"audio_filepath": prefix + p.file, "text": p.phones, "speaker": p.split})

    write_tables(tmp_path / "nemo", "{}.json", "", row, pieces)
    assert content(name="manifest", path=tmp_path / "nemo") == expected


def test_a_segments_channel_and_a_little_overshoot(pieces, expected, tmp_path):
    for split in ("train", "dev", "test"):
        mono, _ = soundfile.read(tmp_path / f"long/{split}.wav", dtype="int16")
        write_audio(tmp_path / f"long/{split}.wav", np.c_[mono[::-1], mono])
    for file in write_kaldi(tmp_path / "data", pieces).glob("*/segments"):
        text = file.read_text().replace(" -1", f" {pieces[-1].end + 0.45}")
        file.write_text("".join(f"{line} 1\n" for line in text.splitlines()))
    assert content(name="kaldi", root=tmp_path / "data") == expected


def test_a_tag_is_one_label_and_an_empty_text_is_left_out(pieces, tmp_path, vinn):
    file = write_kaldi(tmp_path / "data", pieces) / "train/text"
    file.write_text("train-1-0 İki <UNK>\ntrain-1-1\ntrain-1-2 Il\u0131k [noise] I\n")
    _, found = content(name="kaldi", root=tmp_path / "data", units="characters")
    assert {phones for split, _, phones, _ in found if split == "train"} == {
        (*"iki|", "<unk>"),
        (*"\u0131l\u0131k|", "[noise]", *"|i"),
    }
    assert (
        "left out 1 utterance(s) with no text"
        in vinn("prepare", "data=kaldi", "data.root=data").err
    )
