import tracemalloc

import numpy as np
import pytest
import soundfile
from helpers import speak, write_audio

from vinn_cli.audio.reading import LONGEST_SECONDS, BadAudio, check_audio, iter_pieces, read_audio
from vinn_cli.audio.source import Source, Span

FORMATS = [
    {"format": "WAV"},
    {"format": "NIST"},
    {"format": "FLAC"},
    {"format": "AIFF"},
    {"format": "AU"},
    {"format": "CAF"},
    {"format": "RF64"},
    {"format": "W64"},
    {"format": "OGG", "subtype": "OPUS"},
    {"format": "OGG", "subtype": "VORBIS"},
]


def read_whole(path):
    """Both as a corpus is read and as a recording is transcribed."""
    check_audio(path)
    sound = read_audio(Source(path))
    pieces = [piece.samples for piece in iter_pieces(Source(path), 0.3)]
    np.testing.assert_allclose(np.concatenate(pieces), sound.samples, atol=1e-6)
    return sound


@pytest.mark.parametrize("options", FORMATS)
@pytest.mark.parametrize("kept", [0.5, 0.98])
def test_read_by_content_and_refused_when_cut_short(tmp_path, options, kept):
    samples = speak("abcd" * 5)
    path = write_audio(tmp_path / "SA1.WAV", samples, **options)
    check_audio(path)
    assert len(read_whole(path)[0]) == len(samples)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(BadAudio, match=r"SA1\.WAV.*truncated"):
        check_audio(path)


@pytest.mark.parametrize("length", [0, 2 * 10**9, 0x7FFFF000, 2**31, 2**32 - 1])
def test_a_streamed_wav_with_no_length_is_whole(tmp_path, length):
    path = write_audio(tmp_path / "piped.wav", speak("a"))
    content = path.read_bytes()
    path.write_bytes(content[:40] + length.to_bytes(4, "little") + content[44:])
    check_audio(path)
    assert len(read_whole(path)[0]) == len(speak("a"))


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
        read_whole(write_audio(tmp_path / "nan.wav", np.full(9, np.nan), subtype="FLOAT"))


def test_a_flac_from_a_pipe_is_read_whole(tmp_path):
    path = write_audio(tmp_path / "piped.flac", speak("abcd"))
    expected, content = read_whole(path).samples, bytearray(path.read_bytes())
    content[22:26] = bytes(4)  # STREAMINFO's count of samples
    path.write_bytes(content)
    np.testing.assert_array_equal(read_whole(path).samples, expected)


def test_a_real_length_of_gigabytes_is_no_placeholder(tmp_path):
    content = write_audio(path := tmp_path / "long.wav", speak("a")).read_bytes()
    path.write_bytes(content[:40] + (3_110_400_000).to_bytes(4, "little") + content[44:])
    with pytest.raises(BadAudio, match="truncated"):
        check_audio(path)


def test_a_length_just_over_the_limit_shows_it(tmp_path):
    path = write_audio(tmp_path / "long.wav", np.zeros(120_040), 1000)
    with pytest.raises(BadAudio, match=r"120\.04 seconds, and the limit is 120"):
        check_audio(path)


@pytest.mark.skipif("MP3" not in soundfile.available_formats(), reason="needs libmpg123")
@pytest.mark.parametrize("mode", ["VARIABLE", "CONSTANT"])
def test_an_mp3_without_its_xing_header_is_whole(tmp_path, mode):
    samples = np.r_[np.random.default_rng(0).uniform(-0.5, 0.5, 8000), np.zeros(64000)]
    path = write_audio(tmp_path / "a.mp3", samples, 16000, bitrate_mode=mode, compression_level=0.3)
    assert len(read_whole(path).samples) == len(samples)
    content = path.read_bytes()
    path.write_bytes(content[content.index(content[:2], 30) :])
    assert len(read_whole(path).samples) >= len(samples)


def test_a_span_of_a_long_recording_costs_only_itself(tmp_path):
    samples = np.random.default_rng(0).integers(-999, 999, 4000 * 600, np.int16)
    path = write_audio(tmp_path / "long.wav", samples, 4000).rename(tmp_path / "long.raw")
    source = Source(path, Span(500.25, 501))
    tracemalloc.start()
    check_audio(path, [source])
    sound, (_, peak) = read_audio(source), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    np.testing.assert_array_equal(sound.samples * 32768, samples[2_001_000:2_004_000])
    assert peak < samples.nbytes / 10
    for span, message in {Span(0, 200): "too long", Span(599, 601): "ends at 600.00 s"}.items():
        with pytest.raises(BadAudio, match=message):
            check_audio(path, [Source(path, span)])


@pytest.mark.parametrize(
    "tag", [b"", b"ID3\x03\0\0\0\0\x40\0" + bytes(8192)], ids=["bare", "tagged"]
)
def test_half_of_an_mp3_that_gives_its_length_is_truncated(tmp_path, tag):
    path = write_audio(tmp_path / "a.mp3", speak("abcd" * 9, 16000), 16000)
    content = path.read_bytes()
    path.write_bytes(tag + content)
    check_audio(path)
    path.write_bytes(tag + content[: len(content) // 2])
    with pytest.raises(BadAudio, match=r"a\.mp3: truncated"):
        check_audio(path)


@pytest.mark.parametrize(
    ("scale", "rate", "message"),
    [
        (32768, 8000, "a.wav has float samples far above"),
        (1e30, 8000, "a.wav: samples as large as"),
        (1, 1000, "a.wav has a rate of 1000 Hz"),
    ],
)
def test_a_wrong_scale_or_rate_is_named(vinn, trained, tmp_path, scale, rate, message):
    audio = write_audio(tmp_path / "a.wav", scale * speak("a"), rate, subtype="FLOAT")
    assert message in vinn("transcribe", trained["gauss"], audio).err
