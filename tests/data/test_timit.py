"""Each form in which TIMIT reaches users."""

import shutil
from collections import Counter

import numpy as np
import pytest
from helpers import snapshot, write_audio

from vinn_cli.compose.overrides import resolve
from vinn_cli.data.corpora import timit_protocol as protocol
from vinn_cli.data.corpora.timit import read_timit
from vinn_cli.data.prepared import prepare
from vinn_cli.utils.errors import UserError

LABELS = "0 100 h#\n100 200 q\n200 300 ix\n300 400 pcl\n400 500 epi\n500 800 zh\n"
FOLDED = ("sil", "ih", "sil", "sil", "sh")


def samples(seed):
    return np.random.default_rng(seed).integers(-999, 999, 4000, np.int16)


def write_sphere(path, values, coding=""):
    """As on the disc, with no sample_coding."""
    header = (
        f"NIST_1A\n   1024\nchannel_count -i 1\nsample_count -i {len(values)}\n"
        f"sample_rate -i 16000\nsample_n_bytes -i 2\nsample_byte_format -s2 01\n{coding}end_head\n"
    )
    path.write_bytes(header.encode().ljust(1024) + values.astype("<i2").tobytes())


def write_copy(root, place=lambda speaker: f"TRAIN/DR1/{speaker}", case=str.upper):
    for number, speaker in enumerate(["fabc0", "mdef0", "mghi1"]):
        folder = root / case(place(speaker))
        folder.mkdir(parents=True)
        for index, sentence in enumerate(["sa1", "si10", "sx20"]):
            write_sphere(folder / case(f"{sentence}.wav"), samples(3 * number + index))
            (folder / case(f"{sentence}.phn")).write_text(LABELS)
    return root


def prepared(root):
    settings = resolve({"data": "timit", "data.root": str(root), "data.split": "speakers"})
    return prepare(settings.data, settings.features)


@pytest.fixture
def copy(tmp_path):
    return write_copy(tmp_path / "copy")


@pytest.fixture(scope="module")
def digest(tmp_path_factory):
    return prepared(write_copy(tmp_path_factory.mktemp("timit"))).digest


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """All 630 speakers. The reader does not open the audio, so it is left empty."""
    root = tmp_path_factory.mktemp("whole")
    others = [f"mx{chr(97 + i // 26)}{chr(97 + i % 26)}0" for i in range(462 + 94)]
    test = [*protocol.CORE_TEST, *protocol.KALDI_DEVELOPMENT, *others[462:]]
    for part, speakers in {"TRAIN": others[:462], "TEST": test}.items():
        for speaker in speakers:
            (folder := root / part / "DR1" / speaker.upper()).mkdir(parents=True)
            for sentence in [
                "SA1",
                "SA2",
                *(f"SX{i}" for i in range(5)),
                *(f"SI{i}" for i in range(3)),
            ]:
                (folder / f"{sentence}.WAV").touch()
                (folder / f"{sentence}.PHN").write_text(LABELS)
    return root


@pytest.mark.parametrize(
    ("split", "counts"), [("kaldi", (3696, 400, 192)), ("graves", (3512, 184, 192))]
)
def test_the_standard_splits(whole, split, counts):
    corpus = read_timit(whole, split)
    found = Counter(utterance.split for utterance in corpus.utterances)
    assert (found["train"], found["valid"], found["test"]) == counts
    assert len({utterance.id for utterance in corpus.utterances}) == sum(counts)
    assert corpus.standard_timit and not corpus.problems


def test_the_184_are_always_the_same(whole):
    valid = sorted(u.id for u in read_timit(whole, "graves").utterances if u.split == "valid")
    assert valid[:3] == ["mxae0_sx1", "mxah0_sx1", "mxai0_si2"]


def test_missing_speakers_and_sentences_are_named(whole, tmp_path):
    root = shutil.copytree(whole, tmp_path / "copy")
    shutil.rmtree(root / "TEST/DR1/FDHC0")
    for file in (root / "TRAIN/DR1/MXAA0").glob("SX1.*"):
        file.unlink()
    with pytest.raises(UserError, match=r"(?s)1 of the 24 core test speakers.*fdhc0.*MXAA0 has 7"):
        read_timit(root, "kaldi")


def test_61_labels_fold_to_39():
    assert len(protocol.FOLDING.keys() - {"sil"}) == 61
    assert set(protocol.FOLDING.values()) == {*protocol.PHONES, None} and len(protocol.PHONES) == 39


def test_sa_is_dropped_and_one_sentence_name_serves_many_speakers(copy):
    before, corpus = snapshot(copy), prepared(copy)
    assert [len(examples) for examples in corpus.splits.values()] == [2, 2, 2]
    assert len({utterance.id for utterance in corpus.corpus.utterances}) == 6
    assert {utterance.phones for utterance in corpus.corpus.utterances} == {FOLDED}
    assert snapshot(copy) == before


@pytest.mark.parametrize(
    "layout",
    [
        {"case": str.lower},
        {"place": lambda speaker: f"data/lisa/test/timit/raw/TRAIN/DR2/{speaker}"},
        {"place": lambda speaker: f"dr1-{speaker}", "case": str.lower},
    ],
)
def test_layouts_give_the_same_corpus(tmp_path, digest, layout):
    assert prepared(write_copy(tmp_path, **layout)).digest == digest


def riff_for_some(root):
    write_audio(root / "TRAIN/DR1/FABC0/SI10.WAV", samples(1), 16000, format="WAV")


def converted_twins(root):
    write_audio(root / "TRAIN/DR1/FABC0/SI10.WAV.wav", samples(1), 16000)
    (root / "train_data.csv").write_text("index,path\n")


def shorten_with_a_twin(root):
    converted_twins(root)
    write_sphere(root / "TRAIN/DR1/FABC0/SI10.WAV", samples(1)[:9], "sample_coding -s7 shorten\n")


def macos_litter(root):
    shutil.copytree(root / "TRAIN", root / "__MACOSX/TRAIN")
    for name in ("._SI10.WAV", "._SI10.PHN", ".DS_Store"):
        (root / "TRAIN/DR1/FABC0" / name).write_bytes(b"\0\5")


def crlf_and_odd_times(root):
    for file in root.rglob("*.PHN"):
        file.write_bytes(
            (LABELS.replace("500 800", "500 501") + "\n").replace("\n", "\r\n").encode()
        )


def a_link_loop(root):
    (root / "TRAIN/again").symlink_to(root)


@pytest.mark.parametrize(
    "change",
    [
        riff_for_some,
        converted_twins,
        shorten_with_a_twin,
        macos_litter,
        crlf_and_odd_times,
        a_link_loop,
    ],
)
def test_harmless_differences(copy, digest, change):
    change(copy)
    assert prepared(copy).digest == digest


@pytest.mark.parametrize("place", ["dr1-{}", "TRAIN/DR1/{}"])
def test_a_partial_copy_is_refused_with_a_way_forward(tmp_path, vinn, place):
    root = write_copy(tmp_path / "copy", place.format)
    status, _, err = vinn("prepare", "data=timit", f"data.root={root}")
    assert (
        status == 1 and "partial" in err and "24 core test" in err and "data.split=speakers" in err
    )


def test_a_run_on_held_out_speakers_is_marked(copy, vinn):
    words = ["data=timit", f"data.root={copy}", "data.split=speakers", "trainer.max_epochs=1"]
    assert vinn("train", *words).status == 0
    assert "not comparable" in vinn("report", "--format", "markdown").out
    assert not any(line["comparable"] for line in vinn("report", "--format", "json").json())


def test_bad_files_are_listed_together(copy, vinn):
    one, two, three = sorted((copy / "TRAIN/DR1").iterdir())
    (one / "SI10.WAV").write_bytes(b"")
    (one / "SX20.WAV").write_bytes((one / "SX20.WAV").read_bytes()[:3000])
    write_sphere(two / "SI10.WAV", samples(0), "sample_coding -s26 pcm,embedded-shorten-v2.00\n")
    (two / "SX20.PHN").write_text("0 9 h#\n9 20 zz\n")
    (three / "SI10.PHN").unlink()
    (three / "SX20.WAV").unlink()
    status, _, err = vinn("prepare", "data=timit", f"data.root={copy}", "data.split=speakers")
    assert status == 1 and "6 problem" in err
    for cause in (
        "empty",
        "truncated",
        "SI10.WAV: not audio",
        "line 2: unknown phone 'zz'",
        "no .PHN",
        "no .WAV",
    ):
        assert cause in err


def test_no_corpus_or_two(tmp_path):
    (tmp_path / "holiday.jpg").touch()
    with pytest.raises(UserError, match=r"no TIMIT .* holds holiday\.jpg"):
        read_timit(tmp_path, "kaldi")
    with pytest.raises(UserError, match="not a folder"):
        read_timit(tmp_path / "absent", "kaldi")
    for name in ("first", "second"):
        write_copy(tmp_path / name)
    with pytest.raises(UserError, match=r"(?s)more than one copy.*first.*second"):
        read_timit(tmp_path, "speakers")
