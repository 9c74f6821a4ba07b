import pytest
from helpers import speak, write_audio

from vinn_cli.data.corpora import test_clean as reader
from vinn_cli.utils.errors import UserError


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """Unpacked into a folder of the archive's name, with digests to match."""
    lines = ["chapter\tdigest"]
    for speaker, words in enumerate(["THE CAT", "A XQZZY CAT", "HELLO"]):
        folder = tmp_path / f"copy/test-clean/LibriSpeech/test-clean/{speaker}/7"
        write_audio(folder / f"{speaker}-7-0000.flac", speak("abcd", 16000, speaker), 16000)
        (transcript := folder / f"{speaker}-7.trans.txt").write_text(f"{speaker}-7-0000 {words}\n")
        lines.append(f"{speaker}-7\t{reader.chapter_digest(transcript)}")
    (tmp_path / "chapters.tsv").write_text("\n".join(lines))
    monkeypatch.setattr(reader, "CHAPTERS", tmp_path / "chapters.tsv")
    return tmp_path / "copy"


def test_it_is_all_for_testing_and_names_what_has_no_pronunciation(copy, vinn, trained):
    said = [
        (u.speaker, " ".join(u.phones), u.split) for u in reader.read_test_clean(copy).utterances
    ]
    assert said == [("0", "dh ah k ae t", "test"), ("2", "hh ah l ow", "test")]
    words = "data=test_clean", f"data.root={copy}"
    figures = vinn("evaluate", trained["delta"], *words, "--format", "json").json()
    assert figures["utterances"] == 2 and figures["unpronounced"] == {"1-7-0000": ["XQZZY"]}
    assert "it is for `vinn evaluate`" in vinn("train", *words).err


@pytest.mark.parametrize(
    ("pattern", "spoil", "message"),
    [
        ("1-*.flac", lambda path: path.unlink(), "flac: missing"),
        ("1-*.txt", lambda path: path.unlink(), "trans.txt: No such file"),
        ("1-*.flac", lambda path: path.write_bytes(path.read_bytes()[:-9]), "altered"),
        ("1-*.txt", lambda path: path.write_text("1-7-0000 A CAT"), "altered"),
    ],
)
def test_a_partial_or_altered_copy_is_named(copy, pattern, spoil, message):
    spoil(next(copy.rglob(pattern)))
    with pytest.raises(UserError, match=f"(?s)in 1 chapter.*{message}.*Unpack"):
        reader.read_test_clean(copy)
