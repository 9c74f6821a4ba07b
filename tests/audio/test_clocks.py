"""A recording has one clock: its container's, as a player shows it. Praat has its own for MP3."""

import shutil
import subprocess
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
from helpers import encode, write_audio

from vinn_cli.annotations import praat, read_annotation, textgrid
from vinn_cli.annotations.tiers import Label, Tier
from vinn_cli.audio.formats import examine
from vinn_cli.audio.reading import duration, read_audio
from vinn_cli.audio.source import Source, Span
from vinn_cli.compose.overrides import resolve
from vinn_cli.data.corpora.registry import read_corpus

RATE = 48000
RELEASED = Path(__file__).parents[1] / "annotations/stored/cdf88a6"
CODECS = {"mp4": "aac", "webm": "libopus", "mkv": "flac"}


def beeps(times, seconds, rate=RATE):
    time = np.arange(seconds * rate) / rate
    sounding = sum((time >= start) & (time < start + 0.2) for start in times)
    return 0.5 * np.sin(2 * np.pi * 1000 * time) * sounding


def onsets(samples, rate=RATE):
    loud = np.flatnonzero(np.abs(samples) > 0.2) / rate
    return loud[np.diff(loud, prepend=-1) > 0.1].tolist()


def write_timed(path, samples, delay=0.0, lost=(0, 0)):
    """A video from time zero. Its sound starts after `delay`, and lacks the packets in `lost`."""
    with av.open(str(path), "w") as file:
        pictures = file.add_stream("libvpx" if path.suffix == ".webm" else "mpeg4", rate=10)
        pictures.codec_context.width = pictures.codec_context.height = 16
        sound = file.add_stream(CODECS[path.suffix[1:]], rate=RATE, layout="mono")
        black = [av.VideoFrame(16, 16, "yuv420p") for _ in range(10 * len(samples) // RATE)]
        file.mux([packet for picture in [*black, None] for packet in pictures.encode(picture)])
        frame = av.AudioFrame.from_ndarray(np.int16(32767 * samples)[None], "s16", "mono")
        frame.sample_rate, frame.time_base, frame.pts = RATE, Fraction(1, RATE), round(delay * RATE)
        for packet in [*sound.encode(frame), *sound.encode(None)]:
            if not lost[0] < packet.pts * packet.time_base < lost[1]:
                file.mux(packet)
    return path


@pytest.mark.parametrize("ending", CODECS)
def test_a_sound_that_starts_late_is_heard_late(ending, tmp_path):
    path = write_timed(tmp_path / f"a.{ending}", beeps([0.5, 2], 3), delay=1.5)
    assert onsets(read_audio(Source(path)).samples) == pytest.approx([2, 3.5], abs=0.01)
    assert duration(Source(path)) == pytest.approx(4.5, abs=0.05)


@pytest.mark.parametrize("ending", CODECS)
def test_lost_packets_are_silence_and_spans_follow_the_same_clock(ending, tmp_path):
    path = write_timed(tmp_path / f"a.{ending}", beeps([0.5, 4], 5), lost=(1, 3))
    assert onsets(read_audio(Source(path)).samples) == pytest.approx([0.5, 4], abs=0.01)
    span = read_audio(Source(path, Span(3.7, 4.7))).samples
    assert onsets(span) == pytest.approx([0.3], abs=0.01)


@pytest.mark.parametrize("ending", CODECS)
def test_a_recording_with_no_gap_is_just_its_decoded_samples(ending, tmp_path):
    path = write_timed(tmp_path / f"a.{ending}", beeps([0.5], 2))
    with av.open(str(path)) as file:
        decoded = np.concatenate([frame.to_ndarray()[0] for frame in file.decode(audio=0)])
    scale = 32768 if decoded.dtype == np.int16 else 1
    assert not examine(path).has_gaps
    np.testing.assert_array_equal(read_audio(Source(path)).samples, decoded / scale)


@pytest.mark.parametrize(
    ("rate", "has_header", "samples"),
    [(16000, True, 1056), (48000, True, 1632), (16000, False, -625)],
)
def test_praat_shows_an_mp3_later(rate, has_header, samples, tmp_path):
    path = write_audio(tmp_path / "a.mp3", beeps([0.5], 2, rate), rate)
    if not has_header:
        encode(path, beeps([0.5], 2, rate), rate, "libmp3lame", write_xing="0")
    assert praat.lead_of(path) * rate == pytest.approx(samples)
    if shutil.which("praat"):
        Path("script").write_text('Read from file: "a.mp3"\nSave as WAV file: "praat.wav"\n')
        subprocess.run(["praat", "--no-pref-files", "--run", "script"], check=True)
        (ours,) = onsets(read_audio(Source(path)).samples, rate)
        assert onsets(*soundfile.read("praat.wav")) == pytest.approx([ours + samples / rate])


def spans_in(root):
    data = resolve({"data": "annotations", "data.root": str(root), "data.aligned": True}).data
    return [tuple(utterance.span) for utterance in read_corpus(data).utterances]


def test_a_textgrid_for_an_mp3_is_read_on_praats_clock(tmp_path):
    write_audio(tmp_path / "a.mp3", beeps([1], 3, 16000), 16000)
    tier = Tier("phones", [Label(1.066, 1.866, "a b c")])
    (tmp_path / "a.TextGrid").write_bytes(textgrid.content([tier], 3))
    assert spans_in(tmp_path) == [pytest.approx((1, 1.8))]


def test_it_is_written_on_that_clock_and_an_elan_file_on_the_players(vinn, tmp_path):
    shutil.copy(RELEASED / "goodbye.mp3", tmp_path)
    starts = []
    for form, name in {"textgrid": "goodbye.TextGrid", "eaf": "goodbye.eaf"}.items():
        vinn("transcribe", "english-small", "goodbye.mp3", "--format", form, "--output", ".")
        starts.append([label.start for label in read_annotation(tmp_path / name).tiers[0].labels])
    lead = praat.lead_of(tmp_path / "goodbye.mp3")
    assert lead > 0.03 and np.subtract(*starts) == pytest.approx(lead, abs=0.001)


def test_one_that_the_last_release_sealed_keeps_its_own_clock(tmp_path):
    shutil.copy(RELEASED / "goodbye.mp3", tmp_path)
    tiers = read_annotation(RELEASED / "aligned/goodbye.TextGrid").tiers
    phones, seal = Tier("phones", [Label(0.2, 0.6, "g uh d")]), tiers[-1]
    (tmp_path / "goodbye.TextGrid").write_bytes(
        textgrid.content([phones, seal], seal.labels[0].end)
    )
    assert spans_in(tmp_path) == [(0.2, 0.6)]
