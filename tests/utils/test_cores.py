import threading

import numpy as np
import pytest
from helpers import small_run, speak, write_audio

from vinn_cli.audio.source import Source
from vinn_cli.compose.overrides import resolve
from vinn_cli.config.trainer import Machine
from vinn_cli.features import cache
from vinn_cli.utils import cores


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 4)
    monkeypatch.setattr("psutil.cpu_count", lambda: 4)
    cores.free_cores.cache_clear()
    yield
    cores.free_cores.cache_clear()


@pytest.mark.parametrize(("percent", "free"), [(0, 4), (48, 2), (100, 1)])
def test_busy_cores_are_not_free(monkeypatch, percent, free):
    monkeypatch.setattr("psutil.cpu_percent", lambda _: percent)
    assert cores.free_cores() == free


def test_items_are_worked_on_together_and_come_in_order_with_few_held():
    both, taken = threading.Barrier(2, timeout=20), []

    def work(item):
        both.wait()
        return item

    for done in cores.in_parallel(work, (taken.append(n) or n for n in range(40)), threads=2):
        assert done + 1 <= len(taken) <= done + 5


def test_features_are_the_same_on_any_threads(whisper, tmp_path, monkeypatch):
    sources = [Source(write_audio(tmp_path / f"{n}.wav", speak("abcd" * n))) for n in range(1, 8)]
    settings, found = resolve({"features": "whisper", "features.model": str(whisper)}).features, []
    for threads in (1, 3):
        monkeypatch.setenv("VINN_CACHE_DIR", str(tmp_path / str(threads)))
        machine = Machine(threads=threads, device="cpu", kernels="plain")
        found.append([one.features for one in cache.cached_recordings(sources, settings, machine)])
    assert all(map(np.array_equal, *found))


def test_a_command_takes_the_free_cores_and_a_typed_number_wins(
    vinn, manifest, monkeypatch, tmp_path
):
    asked = []
    monkeypatch.setattr("psutil.cpu_percent", lambda _: 25)
    monkeypatch.setattr(cache, "in_parallel", lambda f, items, n: asked.append(n) or map(f, items))
    data = "data=manifest", f"data.path={manifest}"
    vinn("prepare", *data, "features.bins=11")
    vinn("prepare", *data, "features.bins=12", "trainer.threads=2")
    vinn("train", *small_run(manifest, tmp_path), "features.bins=13", "trainer.max_epochs=1")
    assert asked == [3, 2, 3]
