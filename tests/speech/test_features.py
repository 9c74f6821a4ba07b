import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import speak, write_audio
from scipy import signal

from vinn_cli.commands.overrides import resolve
from vinn_cli.errors import UserError
from vinn_cli.speech import cache
from vinn_cli.speech.features import compute_features

MFCC = resolve({"features": "mfcc"}).features


@pytest.mark.parametrize(("name", "width"), [("mfcc", 39), ("fbank", 69), ("spectrogram", 128)])
@pytest.mark.parametrize("samples", [1, 100, 5000])
def test_silence_of_any_length_gives_finite_frames(name, width, samples):
    frames = compute_features(
        np.zeros(samples, np.float32), 8000, resolve({"features": name}).features
    )
    assert frames.shape[1] == width and len(frames) and frames.dtype == np.float32
    assert np.isfinite(frames).all()


def test_the_spectrogram_is_the_log_power_of_254_sample_windows():
    samples = speak("ab", 16000).astype(np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(32768.0 * samples, 254)[::127]
    expected = np.log(np.abs(np.fft.rfft(windows * signal.get_window("hamming", 254))) ** 2)
    frames = compute_features(samples, 16000, resolve({"protocol": "paper"}).features)
    np.testing.assert_allclose(frames, expected, atol=0.02)


def test_a_torchaudio_that_does_not_load_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "torchaudio", None)
    with pytest.raises(UserError, match=r"pip install .* torch==.* torchaudio=="):
        compute_features(np.zeros(800, np.float32), 8000, MFCC)


@pytest.fixture
def paths(tmp_path, monkeypatch):
    monkeypatch.setenv("VINN_CACHE_DIR", str(tmp_path / "cache"))
    return [write_audio(tmp_path / f"{text}.wav", speak(text)) for text in ("ab", "cab", "d")]


@pytest.fixture
def computed(monkeypatch):
    calls = []
    monkeypatch.setattr(
        cache, "compute_features", lambda *a: calls.append(1) or compute_features(*a)
    )
    return calls


def whole(paths):
    return [(path, None) for path in paths]


def assert_right(paths):
    for path, recording in zip(paths, cache.cached_recordings(whole(paths), MFCC), strict=True):
        expected = compute_features(*cache.read_audio(path)[:2], MFCC)
        np.testing.assert_array_equal(recording.features, expected)


def test_the_cache_goes_by_content_and_settings(paths, computed, tmp_path):
    assert_right(paths)
    paths[0] = paths[0].rename(tmp_path / "moved.wav")
    assert_right(paths[::-1])
    assert len(computed) == 3
    write_audio(paths[1], speak("bad"))  # the same name and size
    assert_right(paths)
    assert (
        cache.cached_recordings(whole(paths), MFCC.model_copy(update={"stack": 1}))[
            0
        ].features.shape[1]
        == 13
    )


def test_the_cache_is_memory_mapped(paths):
    array = cache.cached_recordings(whole(paths), MFCC)[0].features
    while array is not None and not isinstance(array, np.memmap):
        array = array.base
    assert array is not None and not array.flags.writeable


def test_jobs_that_start_together_fill_it_once(paths, computed):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(assert_right, [paths] * 4))
    assert len(computed) == 3


def test_a_job_killed_while_filling_does_no_harm(paths, tmp_path):
    script = f"""
import os, pathlib
from vinn_cli.commands.overrides import resolve
from vinn_cli.speech import cache
real, calls = cache.read_audio, []
cache.read_audio = lambda path, span: os.kill(os.getpid(), 9) if len(calls) == 2 else calls.append(1) or real(path)
cache.cached_recordings([(pathlib.Path(p), None) for p in {list(map(str, paths))}], resolve({{"features": "mfcc"}}).features)
"""  # noqa: E501
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert_right(paths)
    assert not list(tmp_path.rglob("*.draft"))


@pytest.mark.parametrize("name", ["features.f32", "index.json"])
def test_a_damaged_entry_is_rebuilt(paths, tmp_path, name):
    assert_right(paths)
    (file,) = tmp_path.rglob(name)
    file.write_bytes(file.read_bytes()[:-8])
    assert_right(paths)
