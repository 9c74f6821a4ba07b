import pytest
from helpers import speak, write_audio

from vinn_cli.data.corpora.an4 import read_an4
from vinn_cli.utils.errors import UserError


def write_an4(root, suffix=".wav", **options):
    (root / "etc").mkdir(parents=True)
    (root / "etc/an4.dic").write_text("A  AH\nA(2)  EY\nGO  G OW\nGO(2)  G UW\n")
    train = "".join(f"<s> A GO </s> (an1-f{name}-b)\r\n" for name in "abc")
    (root / "etc/an4_train.transcription").write_text(train)
    (root / "etc/an4_test.transcription").write_text("GO(2) (an2-md-b)\n")
    for seed, name in enumerate(["an1-fa-b", "an1-fb-b", "an1-fc-b", "an2-md-b"]):
        write_audio(root / "wav" / name[4:6] / (name + suffix), speak("ab", seed=seed), **options)


@pytest.mark.parametrize("options", [{}, {"suffix": ".flac"}, {"suffix": ".sph", "format": "NIST"}])
def test_each_release_reads_with_a_speaker_held_out(tmp_path, vinn, options):
    write_an4(tmp_path / "an4", **options)
    phones = {(u.split, u.phones) for u in read_an4(tmp_path).utterances}
    assert phones == {("train", ("ey", "g", "ow")), ("test", ("g", "uw"))}
    summary = vinn("prepare", "data=an4", f"data.root={tmp_path}", "--format", "json").json()
    assert [(line["speakers"], line["phones"]) for line in summary] == [(2, 6), (1, 3), (1, 2)]


def test_faults_are_named(tmp_path):
    with pytest.raises(UserError, match=r"an4\.dic is missing"):
        read_an4(tmp_path)
    write_an4(tmp_path)
    (tmp_path / "etc/an4_test.transcription").write_text("STOP (an2-md-b)\nGO (an3-md-b)\nGO\n")
    unknown, absent, malformed = read_an4(tmp_path).problems
    assert "STOP is not in" in unknown and "an3-md-b: no WAV" in absent and "line 3" in malformed
