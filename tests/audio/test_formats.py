"""What phones, browsers and cameras save, and recordings that were joined."""

import tracemalloc

import numpy as np
import pytest
import soundfile
from helpers import encode, speak, write_audio
from scipy.signal import resample_poly

import vinn_cli
from vinn_cli.audio import formats
from vinn_cli.audio.reading import BadAudio, SpanReader, check_audio, iter_pieces, read_audio
from vinn_cli.audio.source import Source, Span

RATE = 16000
FIRST, SECOND = speak("abcd" * 3, RATE), speak("ddca" * 2, RATE)
LOSSY = {"a.mp3": {}, "a.ogg": {}, "a.opus": {"format": "OGG", "subtype": "OPUS"}}


def holds(sound, samples):
    """Whether these samples are in it, at some delay."""
    heard = resample_poly(sound.samples, RATE, sound.rate)
    size = len(heard) + len(samples)
    overlaps = np.fft.irfft(np.fft.rfft(heard, size) * np.fft.rfft(samples[::-1], size))
    return overlaps.max() > 0.85 * np.square(samples).sum()


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("memo.m4a", "aac", {}),
        ("lossless.m4a", "alac", {}),
        ("browser.webm", "libopus", {"live": "1"}),
        ("raw.aac", "aac", {}),
        ("film.mp4", "aac", {"video": True}),
        ("film.mkv", "aac", {"video": True}),
        ("camera.mts", "ac3", {}),
    ],
)
def test_ordinary_recordings_are_read_whatever_their_name(tmp_path, name, codec, options):
    rate = 48000 if codec in ("libopus", "ac3") else RATE
    path = encode(tmp_path / name, resample_poly(FIRST, rate, RATE), rate, codec, **options)
    path = path.rename(tmp_path / "a,b %d é.wav")
    check_audio(path)
    sound = read_audio(Source(path))
    assert holds(sound, FIRST) and sound.seconds == pytest.approx(len(FIRST) / RATE, abs=0.15)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp3", "libmp3lame"), ("a.m4a", "aac"), ("a.webm", "libopus")]
)
def test_tags_need_not_be_utf8(tmp_path, name, codec):
    path = encode(tmp_path / name, resample_poly(FIRST, 3, 1), 3 * RATE, codec, title="caf# noir")
    content = path.read_bytes()
    assert b"caf# noir" in content
    path.write_bytes(content.replace(b"caf# noir", "café noir".encode("latin-1")))
    check_audio(path)
    assert holds(read_audio(Source(path)), FIRST)


@pytest.mark.parametrize(
    ("name", "options"), [("a.m4a", {}), ("a.m4a", {"movflags": "faststart"}), ("a.mka", {})]
)
def test_one_that_is_shorter_than_it_states_is_refused(tmp_path, name, options):
    content = encode(path := tmp_path / name, FIRST, RATE, "aac", **options).read_bytes()
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(BadAudio, match=f"{name}.*truncated"):
        check_audio(path)


@pytest.mark.parametrize("name", LOSSY)
@pytest.mark.parametrize("is_alike", [True, False])
def test_joined_recordings_are_read_whole(tmp_path, name, is_alike):
    path, tag = tmp_path / name, b"ID3\x03\0\0\0\0\x01\0" + bytes(128)
    first = write_audio(path, FIRST, RATE, **LOSSY[name]).read_bytes()
    second = (SECOND, RATE) if is_alike else (resample_poly(np.c_[SECOND, SECOND], 3, 1), 3 * RATE)
    path.write_bytes(first + tag + write_audio(path, *second, **LOSSY[name]).read_bytes())
    check_audio(path)
    sound = read_audio(Source(path))
    assert holds(sound, FIRST) and holds(sound, SECOND)


def test_an_ogg_without_its_end_flag_is_whole(tmp_path):
    path = write_audio(tmp_path / "a.opus", FIRST, RATE, **LOSSY["a.opus"])
    content = path.read_bytes()
    path.write_bytes(content[: content.rindex(b"OggS")])
    assert holds(read_audio(Source(path)), FIRST[: 3 * RATE // 2])


@pytest.mark.parametrize("name", LOSSY)
def test_spans_are_the_samples_of_the_whole_and_share_one_pass(tmp_path, monkeypatch, name):
    path = write_audio(tmp_path / name, np.tile(FIRST, 12), RATE, **LOSSY[name])
    whole, rate = soundfile.read(path, dtype="float32")
    passes, read = [], SpanReader()
    monkeypatch.setattr(
        "vinn_cli.audio.reading.blocks_of", lambda file: passes.append(1) or formats.blocks_of(file)
    )
    for start, end in [(0.5, 2), (1, 1.5), (15, 18), (20, None)]:
        expected = whole[int(start * rate) : end and int(end * rate)]
        found = read(Source(path, Span(start, end))).samples
        np.testing.assert_allclose(found, expected, atol=1e-6)
    assert len(passes) == 1


def test_a_playlist_is_not_followed(tmp_path):
    encode(tmp_path / "private.aac", FIRST, RATE, "aac")
    (path := tmp_path / "a.mp3").write_text("ffconcat version 1.0\nfile private.aac\n")
    with pytest.raises(BadAudio, match="not audio"):
        check_audio(path)


def test_memory_does_not_grow_with_the_length(tmp_path):
    path = encode(tmp_path / "a.m4a", np.tile(FIRST, 100), RATE, "alac")
    tracemalloc.start()
    count = sum(len(piece.samples) for piece in iter_pieces(Source(path), 2))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 100 * len(FIRST) and peak < count


def test_a_channel_can_be_chosen(vinn, trained, tmp_path):
    both = np.c_[speak("abc"), speak("dca")]
    path = write_audio(tmp_path / "two.flac", both)
    for channel, phones in {1: "a b c", 2: "d c a"}.items():
        words = ["transcribe", trained["gauss"], path, "--whole", "--channel", channel]
        assert vinn(*words).out.endswith(f"\t{phones}\n")
    assert vinn_cli.load(trained["gauss"]).transcribe(both, whole=True, channel=2) == list("dca")
    assert "has 2 channel(s)" in vinn("transcribe", trained["gauss"], path, "--channel", 3).err
    (tmp_path / "a.csv").write_text("path,phones,channel\ntwo.flac,a b c,1\ntwo.flac,d c a,Right")
    assert (
        vinn("evaluate", trained["gauss"], "data.path=a.csv", "--format", "json").json()["error"]
        == 0
    )
    (tmp_path / "a.csv").write_text("path,phones,channel\ntwo.flac,a b c,0")
    assert "line 2: the channel is '0'" in vinn("prepare", "data=manifest", "data.path=a.csv").err


def test_a_folder_names_what_it_skips_and_ctm_gives_extents(vinn, trained, tmp_path):
    (tmp_path / "in").mkdir()
    encode(tmp_path / "in/;; my memo.M4A", speak("cab"), 8000, "alac", "mp4")
    (tmp_path / "in/notes.txt").touch()
    outcome = vinn("transcribe", trained["gauss"], "in", "--whole", "--format", "ctm")
    assert "skipped 1 file(s)" in outcome.err and "notes.txt" in outcome.err
    names, _, starts, durations, phones, _ = zip(
        *map(str.split, outcome.out.splitlines()), strict=True
    )
    assert phones == tuple("cab") and not names[0].startswith(";")
    starts, durations = np.array([starts, durations], float)
    np.testing.assert_allclose((starts + durations)[:-1], starts[1:], atol=0.002)
    assert durations.min() > 0.1


def test_shorten_compressed_sphere_is_read_exactly(tmp_path):
    def rice(value, width):
        return "0" * (value >> width) + "1" + f"{value % 2**width:0{width}b}"

    samples = np.int16(9000 * FIRST[:25600])
    # Little-endian 16 bits, one channel, blocks of 256, and no prediction, means or skipped bytes.
    bits = "".join(rice(9, 2) + rice(value, 9) for value in (5, 1, 256, 0, 0, 0))
    for block in samples.reshape(-1, 256).tolist():
        bits += rice(0, 2) + rice(10, 3) + "".join(rice(max(2 * x, -2 * x - 1), 11) for x in block)
    bits += rice(4, 2) + "0" * 64
    header = f"NIST_1A\n   1024\nchannel_count -i 1\nsample_count -i {len(samples)}\n"
    header += "sample_rate -i 16000\nsample_n_bytes -i 2\nsample_byte_format -s2 01\n"
    header += "sample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n"
    content = header.ljust(1024).encode() + b"ajkg\2" + np.packbits([*map(int, bits)]).tobytes()
    (path := tmp_path / "a.sph").write_bytes(content)
    np.testing.assert_array_equal(read_audio(Source(path)).samples * 32768, samples)
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(BadAudio, match="truncated"):
        check_audio(path)
