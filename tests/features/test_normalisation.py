"""Normalising and augmenting."""

import numpy as np
import pytest
from helpers import speak
from hypothesis import given
from hypothesis import strategies as st

from vinn_cli.compose.overrides import resolve
from vinn_cli.features.augmentation import Augmenter, interpolated
from vinn_cli.features.extractor import compute_features
from vinn_cli.features.normalisation import normalised

MODERN = resolve({"protocol": "modern"})
NO_AUDIO = {"warp": 0, "tempo": 0, "shift": False, "frequency_masks": 0, "time_masks_per_second": 0}


def augmented(
    features, seed=0, is_long_enough=lambda frames: True, section=MODERN.features, **only
):
    settings = MODERN.augment.model_copy(update=NO_AUDIO | only) if only else MODERN.augment
    return Augmenter(settings, section, np.random.default_rng(seed))(features, is_long_enough)


@pytest.mark.parametrize("gain", [0.1, 2])
@pytest.mark.parametrize(
    ("overrides", "silence"),
    [({"features": "fbank"}, 900), ({"features": "spectrogram"}, 900), ({"features": "mfcc"}, 0)],
)
def test_the_recording_level_leaves_no_trace(overrides, silence, gain):
    settings = resolve(overrides | {"features.normalise": "utterance"}).features
    samples = np.pad(speak("abc"), (silence, 0)).astype(np.float32)
    usual, other = (compute_features(g * samples, 8000, settings) for g in (1, gain))
    assert np.abs(usual - other).max() > 1
    np.testing.assert_allclose(normalised(usual, settings), normalised(other, settings), atol=0.02)


@given(st.integers(1, 9), st.lists(st.floats(0, 12), min_size=1))
def test_interpolation_matches_numpys(count, places):
    values = np.random.default_rng(0).standard_normal(count).astype(np.float32)
    expected = np.interp(places, np.arange(count), values)
    np.testing.assert_allclose(interpolated(values, np.array(places)), expected, atol=1e-5)


@given(st.integers(0, 999))
def test_tempo_and_warp_stretch_their_own_axis_within_their_limit(seed):
    times, bins = np.mgrid[:300, :40].astype(np.float32)
    faster = augmented(times.reshape(100, 120), seed, tempo=0.15).reshape(-1, 40)
    assert 0.85 <= faster[1, 0] <= 1.15 and len(faster) == pytest.approx(300 / faster[1, 0], abs=3)
    np.testing.assert_allclose(faster[:250], times[:250] * faster[1, 0], rtol=1e-5)
    warped = augmented(bins.reshape(100, 120), seed, warp=0.12).reshape(-1, 40)
    assert 0.88 <= warped[0, 1] <= 1.12
    np.testing.assert_allclose(warped, (bins * warped[0, 1]).clip(max=39), rtol=1e-5)


def test_masks_hide_as_much_as_they_should_on_average():
    features = np.random.default_rng(0).standard_normal((100, 120), np.float32)

    def hidden(**only):
        return np.mean([augmented(features, seed, **only) != features for seed in range(300)])

    assert hidden(frequency_masks=1) == pytest.approx(0.15 / 2, rel=0.15)
    assert hidden(time_masks_per_second=1) == pytest.approx(0.08 / 2, rel=0.15)


def test_the_energy_is_no_frequency():
    section = resolve({"features.energy": True, "features.deltas": 1}).features
    features = np.random.default_rng(0).standard_normal((20, 144), np.float32)
    changed = augmented(features, section=section, warp=0.12, frequency_masks=2) != features
    assert not changed[:, ::24].any() and changed.mean() > 0.8


@given(st.integers(1, 12), st.integers(0, 99))
def test_an_utterance_never_gets_too_short_for_its_phones(frames, seed):
    features = np.ones((frames, 120), np.float32)
    features.flags.writeable = False  # as the cache is
    result = augmented(features, seed, lambda count: count >= frames)
    assert len(result) >= frames and result.dtype == np.float32


@pytest.mark.parametrize("features", ["fbank", "mfcc", "spectrogram"])
def test_the_default_protocol_hears_every_level_alike_and_the_papers_stays_literal(features):
    settings, samples = resolve({"features": features}).features, speak("cab").astype(np.float32)
    loud, soft = (
        normalised(compute_features(g * samples, 8000, settings), settings) for g in (1, 0.1)
    )
    np.testing.assert_allclose(soft, loud, atol=0.05)
    assert resolve({"features": features, "protocol": "paper"}).features.normalise == "corpus"
