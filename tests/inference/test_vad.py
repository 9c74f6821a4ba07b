"""The voice activity detector, with the model that needs no download."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import torch
from helpers import PROMPTS, write_audio
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

import vinn_cli
from vinn_cli.audio.reading import Sound, read_audio
from vinn_cli.audio.source import Source
from vinn_cli.compose.overrides import resolve
from vinn_cli.decoding.ctc import best_path
from vinn_cli.decoding.error_rate import score
from vinn_cli.features.extractor import compute_features
from vinn_cli.inference.vad import STEP_SECONDS, Interval, SpeechSegments
from vinn_cli.inference.windows import Window, WindowReader, windows_over

RATE = 8000
SENTENCE = read_audio(Source(PROMPTS / "tt-somethingwrong.opus")).samples
SECONDS = len(SENTENCE) / RATE


@pytest.fixture(scope="module")
def model():
    return vinn_cli.load("english-small")


def rumble(seconds, level):
    noise = lfilter([1], [1, -0.95], np.random.default_rng(0).standard_normal(seconds * RATE))
    return (level * noise / noise.std()).astype(np.float32)


def test_noise_holds_no_phones_and_is_named(vinn, tmp_path):
    write_audio(tmp_path / "wind.wav", rumble(10, 0.1))
    outcome = vinn("transcribe", "english-small", "wind.wav")
    assert (outcome.status, outcome.out) == (0, "wind.wav\t\n")
    assert "no phones were recognised in wind.wav; --whole" in outcome.err
    (record,) = vinn("transcribe", "english-small", "wind.wav", "--whole", "--format=json").json()
    assert record["phones"] and record["speech"] == [{"start": 0, "end": 10}]


@pytest.mark.parametrize(("pause_level", "gain"), [(0, 1), (0.001, 1), (0.001, 0.003)])
def test_sentences_between_pauses_are_heard_as_alone(vinn, model, tmp_path, pause_level, gain):
    pause = rumble(30, pause_level)  # so the first sentence lies across two pieces
    samples = gain * np.concatenate([pause, SENTENCE, pause, SENTENCE, pause])
    write_audio(tmp_path / "two.wav", samples, subtype="FLOAT")
    (record,) = vinn("transcribe", "english-small", "two.wav", "--format", "json").json()
    starts = [30, 60 + SECONDS]
    found = [[speech["start"], speech["end"]] for speech in record["speech"]]
    np.testing.assert_allclose(found, [[start, start + SECONDS] for start in starts], atol=0.4)
    for phone in record["phones"]:
        assert any(start <= phone["start"] < phone["end"] <= end for start, end in found)
    alone = model.transcribe(SENTENCE, RATE)
    heard = [phone["phone"] for phone in record["phones"]]
    assert len(alone) > 10 and score("", 2 * alone, heard).errors <= 0.4 * len(heard)


def test_log_probs_keep_their_times_and_give_pauses_to_the_blank(model):
    samples = np.pad(SENTENCE, 5 * RATE)
    log_probs, (phones, _) = model.log_probs(samples, RATE), model.align(samples, RATE)
    assert len(log_probs) == pytest.approx((10 + SECONDS) / 0.03, abs=2)
    np.testing.assert_allclose(np.exp(log_probs).sum(axis=1), 1, atol=1e-4)
    assert [model.phones[k - 1] for k in best_path(log_probs)] == [one.phone for one in phones]
    assert phones[0].start < 0.03 * (np.flatnonzero(log_probs.argmax(1))[0] + 0.5) < phones[0].end
    assert not model.log_probs(np.zeros(3 * RATE), RATE)[:, 0].any()


def test_long_speech_is_cut_in_its_pauses():
    probabilities, pauses = np.ones(int(46 / STEP_SECONDS) + 1), [4.5, 11, 16.2]
    probabilities[[int(time / STEP_SECONDS) for time in pauses]] = 0.5
    speech = Interval(0, 46)
    windows = windows_over(
        speech, SpeechSegments(46, [speech], probabilities), resolve({}).features
    )
    expected = [(0, 5.5), (3.5, 12), (10, 17.2), (15.2, 46)]
    np.testing.assert_allclose(windows, expected, atol=STEP_SECONDS)


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(1, 60)), min_size=1), st.integers(1, 40))
def test_a_tape_gives_what_slicing_would(spans, size):
    samples = np.arange(100, dtype=np.float32)
    read = WindowReader(Sound(samples[first : first + size], 10) for first in range(0, 100, size))
    for first, count in sorted(spans):
        window = read(Interval(first / 10, (first + count) / 10))
        np.testing.assert_array_equal(window.samples, samples[first : first + count])


def test_memory_does_not_grow_with_the_speech_or_the_pause(model, tmp_path):
    peaks = []
    for seconds in (1, 140, 400):
        talk = np.resize(SENTENCE, RATE * seconds // 4)
        audio = write_audio(tmp_path / "long.wav", np.pad(talk, (RATE * seconds, 0)))
        tracemalloc.start()
        model.transcribe(audio)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


def test_the_detector_leaves_the_threads_alone_and_sends_no_reports():
    program = """
import os, numpy, torch
from vinn_cli.audio.reading import from_array
from vinn_cli.inference.vad import find_speech
del os.environ["ORT_DISABLE_TELEMETRY"]
torch.set_num_threads(2)
find_speech([from_array(numpy.zeros(999), 16000)])
print(torch.get_num_threads(), os.environ["ORT_DISABLE_TELEMETRY"])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "2 1\n", done.stderr


def test_silence_is_trimmed_where_a_pause_was_cut_and_not_at_a_recordings_own_ends(model):
    brief = np.pad(SENTENCE, RATE // 10)
    whole = model.log_probs(brief, RATE, whole=True)
    np.testing.assert_array_equal(model.log_probs(brief, RATE), whole)
    window = Window(np.array([0, 0, 1, 0, 2, 0]), rate=2, start=5).trimmed(front=True, back=False)
    assert (window.samples.tolist(), window.start) == ([1, 0, 2, 0], 6)


def test_windows_are_heard_without_the_library_that_keeps_memory_for_each_length(
    model, monkeypatch
):
    seen = []

    def noting(*arguments):
        seen.append(torch.backends.mkldnn.enabled)
        return compute_features(*arguments)

    monkeypatch.setattr("vinn_cli.inference.outputs.compute_features", noting)
    model.transcribe(SENTENCE, RATE)
    assert seen == [False] and torch.backends.mkldnn.enabled
