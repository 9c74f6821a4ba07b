"""Our encoder against transformers', and where its files come from."""

import json
import shutil
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import speak, write_audio, write_whisper
from huggingface_hub import hf_hub_download
from hypothesis import given
from hypothesis import strategies as st

from vinn_cli.audio.source import Source
from vinn_cli.compose.overrides import resolve
from vinn_cli.features.cache import cached_recordings
from vinn_cli.features.extractor import compute_features
from vinn_cli.features.whisper.checkpoint import pinned
from vinn_cli.features.whisper.encoder import windows
from vinn_cli.features.whisper.hub import fetch_if_named
from vinn_cli.utils.errors import UserError


def features_of(model, layer="last"):
    typed = {"features": "whisper", "features.model": str(model), "features.layer": layer}
    return pinned(resolve(typed).features)


def tones(seconds):
    phones = np.random.default_rng(0).choice(list("abcd"), int(seconds / 0.18) + 1)
    return speak(phones, 16000)[: round(16000 * seconds)].astype(np.float32)


@pytest.mark.parametrize(("bins", "layer"), [(80, 1), (80, 3), (128, 2)])
def test_thirty_seconds_give_what_transformers_gives(tmp_path, bins, layer):
    from transformers import WhisperFeatureExtractor

    encoder, samples = write_whisper(tmp_path, num_mel_bins=bins), tones(30)
    log_mel = WhisperFeatureExtractor(bins)(
        0.5 * samples / np.abs(samples).max(), sampling_rate=16000, return_tensors="pt"
    )
    encoder.layers = encoder.layers[:layer]
    encoder.layer_norm = torch.nn.LayerNorm(24, elementwise_affine=False)
    with torch.no_grad():
        expected = encoder(log_mel.input_features).last_hidden_state[0]
    found = compute_features(samples, 16000, features_of(tmp_path, layer))
    np.testing.assert_allclose(found, expected, atol=3e-3)  # ours are stored in float16


@given(st.integers(1, 20_000) | st.sampled_from([1499, 1500, 1501, 2800, 2801]))
def test_windows_give_each_frame_once_and_with_context(frames):
    given_frames = []
    for first, kept in windows(frames):
        given_frames += range(first + kept.start, first + kept.stop)
        assert kept.stop <= 1500
        assert first == 0 or kept.start >= 100
        assert first + kept.stop == frames or kept.stop <= 1400
    assert given_frames == list(range(frames))


@pytest.mark.parametrize(("seconds", "frames"), [(0.001, 1), (1, 50), (30.02, 1501), (61, 3050)])
def test_no_length_is_cut_short(whisper, seconds, frames):
    assert compute_features(tones(seconds), 16000, features_of(whisper)).shape == (frames, 24)


def test_a_long_utterances_frames_lie_at_their_own_times(whisper):
    samples = tones(61)
    changed = samples.copy()
    changed[45 * 16000 : 45 * 16000 + 640] = 0.3 * np.random.default_rng(0).uniform(-1, 1, 640)
    before, after = (compute_features(s, 16000, features_of(whisper)) for s in (samples, changed))
    assert np.abs(after - before).sum(axis=1).argmax() in range(45 * 50 - 1, 45 * 50 + 3)


def test_the_level_changes_nothing_and_silence_stays_finite(whisper):
    settings = features_of(whisper)
    loud, soft, silent = (compute_features(g * tones(2), 16000, settings) for g in (1, 0.001, 0))
    np.testing.assert_allclose(soft, loud, atol=3e-3)
    assert np.isfinite(silent).all()


def test_the_cache_follows_the_weights_and_not_their_name(whisper, tmp_path, monkeypatch):
    monkeypatch.setenv("VINN_CACHE_DIR", str(tmp_path / "cache"))
    source = Source(write_audio(tmp_path / "one.wav", tones(1), 16000, subtype="FLOAT"))
    copy = shutil.copytree(whisper, tmp_path / "copy")
    for folder in (whisper, copy):
        (recording,) = cached_recordings([source], features_of(folder))
        expected = compute_features(tones(1), 16000, features_of(whisper))
        np.testing.assert_array_equal(recording.features, expected)
    (matrix,) = (tmp_path / "cache/features").glob("*/*.f*")
    assert matrix.stat().st_size == 2 * 50 * 24
    write_whisper(copy, seed=1)
    assert np.abs(cached_recordings([source], features_of(copy))[0].features - expected).max() > 1


def test_a_copy_of_the_encoder_alone_has_the_same_digest(whisper, tmp_path):
    stored = safetensors.torch.load_file(whisper / "model.safetensors")
    alone = {k.removeprefix("model."): v for k, v in stored.items() if ".decoder." not in k}
    safetensors.torch.save_file(alone, tmp_path / "model.safetensors")
    shutil.copy(whisper / "config.json", tmp_path)
    assert features_of(tmp_path).digest == features_of(whisper).digest


def with_config(**changes):
    def change(folder):
        path = folder / "config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))

    return change


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: (folder / "model.safetensors").unlink(), "pickled weights are never read"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"\0" * 99), "is damaged"),
        (lambda folder: (folder / "config.json").write_text("{"), "does not describe a Whisper"),
        (with_config(model_type="wav2vec2"), "does not describe a Whisper .model_type"),
        (with_config(encoder_attention_heads=5), "heads do not divide"),
        (with_config(d_model=10**9), r"lacks the conv1.bias of shape \[1000000000\]"),
        (with_config(encoder_layers=4), "lacks the layers.3"),
    ],
)
def test_a_folder_that_is_no_whisper_is_explained(whisper, tmp_path, spoil, message):
    spoil(copy := shutil.copytree(whisper, tmp_path / "copy"))
    with pytest.raises(UserError, match=message):
        features_of(copy)


@pytest.fixture
def downloads(hub, whisper, monkeypatch):
    """What has been asked of a Hugging Face that serves the tiny Whisper under every name."""
    asked = []

    def download(model, name):
        asked.append(f"{model}/{name}")
        repository = hub / f"models--{model.replace('/', '--')}"
        for folder in ("refs", "snapshots/abc"):
            (repository / folder).mkdir(parents=True, exist_ok=True)
        (repository / "refs/main").write_text("abc")
        return shutil.copy(whisper / name, repository / "snapshots/abc")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    return asked


def test_openais_is_downloaded_once(downloads):
    assert features_of("openai/whisper-tiny") == features_of("openai/whisper-tiny")
    assert downloads == ["openai/whisper-tiny/config.json", "openai/whisper-tiny/model.safetensors"]


@pytest.mark.parametrize("model", ["someone/whisper-base", "openai/other", "xopenai/whisper-base"])
def test_another_is_downloaded_only_when_asked_for(downloads, model):
    with pytest.raises(UserError, match="only OpenAI's are downloaded unasked"):
        features_of(model)
    assert not downloads
    fetch_if_named(model)
    assert features_of(model).digest and len(downloads) == 2


@pytest.mark.parametrize(
    ("status", "message"),
    [(429, r"limiting the requests.* in 30\d seconds"), (401, "rejects your token")],
)
def test_a_refusal_is_named_at_once(hub, monkeypatch, status, message):
    class Refusing(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(status)
            self.send_header("RateLimit", '"resolvers";r=0;t=300')
            self.send_header("X-Error-Message", "Invalid credentials in Authorization header")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        download = partial(hf_hub_download, endpoint=f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        try:
            with pytest.raises(UserError, match=message):
                features_of("openai/whisper-tiny")
        finally:
            server.shutdown()
