import numpy as np
import pytest
from helpers import speak, write_audio

from vinn_cli.speech.audio import LONGEST_SECONDS, BadAudio, check_audio, read_audio

FORMATS = [
    {"format": "WAV"},
    {"format": "NIST"},
    {"format": "FLAC"},
    {"format": "AIFF"},
    {"format": "OGG", "subtype": "OPUS"},
    {"format": "OGG", "subtype": "VORBIS"},
]


@pytest.mark.parametrize("options", FORMATS)
@pytest.mark.parametrize("kept", [0.5, 0.98])
def test_read_by_content_and_refused_when_cut_short(tmp_path, options, kept):
    samples = speak("abcd" * 5)
    path = write_audio(tmp_path / "SA1.WAV", samples, **options)
    check_audio(path)
    assert len(read_audio(path)[0]) == len(samples)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(BadAudio, match=r"SA1\.WAV.*truncated"):
        check_audio(path)


def test_a_streamed_wav_with_no_length_is_whole(tmp_path):
    path = write_audio(tmp_path / "piped.wav", speak("a"))
    content = path.read_bytes()
    path.write_bytes(content[:40] + b"\xff" * 4 + content[44:])
    check_audio(path)
    assert len(read_audio(path)[0]) == len(speak("a"))


def test_other_faults_are_named(tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.wav").write_text("hello")
    write_audio(tmp_path / "nothing.wav", np.zeros(0))
    write_audio(tmp_path / "long.wav", np.zeros(4000 * (LONGEST_SECONDS + 1)), 4000)
    faults = {"empty": "empty", "text": "not audio", "nothing": "empty", "long": "limit is 120"}
    for name, message in (faults | {"absent": "No such file"}).items():
        with pytest.raises(BadAudio, match=f"{name}.wav: .*{message}"):
            check_audio(tmp_path / f"{name}.wav")
    with pytest.raises(BadAudio, match="not finite"):
        read_audio(write_audio(tmp_path / "nan.wav", np.full(9, np.nan), subtype="FLOAT"))
