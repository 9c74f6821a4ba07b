import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torchaudio
from helpers import speak, write_audio
from scipy import signal

from vinn_cli.audio.reading import read_audio
from vinn_cli.audio.resampling import polyphase_resampler
from vinn_cli.audio.source import Source
from vinn_cli.compose.overrides import resolve
from vinn_cli.features import cache
from vinn_cli.features.extractor import compute_features, extractor_of
from vinn_cli.utils.errors import UserError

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
    with pytest.raises(UserError, match=r"Keep your torch.* --no-deps .?torchaudio"):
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
    return list(map(Source, paths))


def assert_right(paths):
    for path, recording in zip(paths, cache.cached_recordings(whole(paths), MFCC), strict=True):
        expected = compute_features(*read_audio(Source(path))[:2], MFCC)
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
from vinn_cli.compose.overrides import resolve
from vinn_cli.features import cache
real, calls = cache.compute_features, []
cache.compute_features = lambda *all: os.kill(os.getpid(), 9) if len(calls) == 2 else calls.append(1) or real(*all)
cache.cached_recordings([cache.Source(pathlib.Path(p)) for p in {list(map(str, paths))}], resolve({{"features": "mfcc"}}).features)
"""  # noqa: E501
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert_right(paths)
    assert not list(tmp_path.rglob("*.draft"))


@pytest.mark.parametrize("pattern", ["*.f32", "*.json"])
@pytest.mark.parametrize(
    "damage", [lambda content: content[:-8], lambda content: content[:80] + b"0000" + content[84:]]
)
def test_a_damaged_entry_is_rebuilt(paths, tmp_path, pattern, damage):
    assert_right(paths)
    (file,) = tmp_path.rglob(pattern)
    file.write_bytes(damage(file.read_bytes()))
    assert_right(paths)


def test_only_new_recordings_are_computed(paths, computed):
    assert_right(paths[:2])
    assert_right(paths)
    assert_right(paths[1:])
    assert len(computed) == 3


def test_energy_and_deltas_give_the_123_inputs_of_the_deep_recipe():
    options = {"features.bins": 40, "features.stack": 1, "data.sample_rate": 16000}
    settings = resolve(options | {"features.energy": True, "features.deltas": 2}).features
    samples = speak("abc", 16000).astype(np.float32)
    frames = compute_features(samples, 16000, settings)
    assert frames.shape[1] == extractor_of(settings).width == 123
    np.testing.assert_array_equal(
        frames[:, 1:41], compute_features(samples, 16000, resolve(options).features)
    )
    windows = np.lib.stride_tricks.sliding_window_view(32768.0 * samples, 400)[::160]
    np.testing.assert_allclose(frames[:, 0], np.log(400 * windows.var(axis=1)), atol=1e-3)
    for first in (0, 41):
        own = np.pad(frames[:, first : first + 41], ((2, 2), (0, 0)), "edge")
        slopes = (own[3:-1] - own[1:-3] + 2 * (own[4:] - own[:-4])) / 10
        np.testing.assert_allclose(frames[:, first + 41 : first + 82], slopes, atol=1e-4)


@pytest.mark.parametrize(("up", "down"), [(160, 441), (3, 2)])
def test_both_resamplers_have_one_filter(up, down):
    samples = torch.randn(1, 3000)
    expected = torchaudio.transforms.Resample(down, up)(samples)
    torch.testing.assert_close(polyphase_resampler(up, down)(samples), expected, atol=1e-4, rtol=0)


def test_an_odd_rate_needs_little_memory(monkeypatch):
    monkeypatch.delattr(
        torchaudio.transforms, "Resample"
    )  # its table is beyond tracemalloc's sight
    tracemalloc.start()
    frames = compute_features(speak("ab", 22254).astype(np.float32), 22254, MFCC)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(frames) == len(compute_features(speak("ab").astype(np.float32), 8000, MFCC))
    assert peak < 50e6
