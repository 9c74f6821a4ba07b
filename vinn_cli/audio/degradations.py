"""Degrading an utterance before it is scored, with noise, reverberation or a telephone band."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import fft

from vinn_cli.audio.file_names import recordings_at
from vinn_cli.audio.reading import Sound, check_audio, duration, read_audio
from vinn_cli.audio.resampling import resampled
from vinn_cli.audio.source import Source, Span
from vinn_cli.config.condition import ConditionConfig, NoiseConfig, RoomConfig, TelephoneConfig
from vinn_cli.utils.errors import UserError
from vinn_cli.utils.files import file_digest

# In Hz. Noise outside the band of speech would count in the ratio, and mask nothing.
_PINK_BAND = 50, 8000
_TELEPHONE_GAINS = {200: 0, 300: 1, 3400: 1, 3700: 0}
_FILTER_SECONDS = 0.05  # seconds of padding, so that a filter's ringing does not wrap around
_TRIES = 20  # to find a stretch of noise that is not silent


class Degradation:
    """Applies a test condition. Each utterance seeds it, so all runs get the same audio."""

    def __init__(self, condition: ConditionConfig) -> None:
        self.condition = condition
        path = condition.path if isinstance(condition, NoiseConfig | RoomConfig) else None
        by_digest = {file_digest(file): file for file in recordings_at(path)} if path else {}
        self._digests = sorted(by_digest)  # so that renaming them changes nothing
        self._files = [by_digest[digest] for digest in self._digests]
        for file in self._files if isinstance(condition, RoomConfig) else []:
            check_audio(file)
        self._seconds = [duration(Source(file)) for file in self._files]

    def as_plain(self) -> dict[str, Any]:
        """Return the settings to store with an evaluation. A digest replaces the path."""
        values = self.condition.model_dump(exclude={"path"})
        if self._files:
            values.pop("seconds", None)
            values["recordings"] = hashlib.sha256("".join(self._digests).encode()).hexdigest()[:10]
        return values

    def __call__(self, sound: Sound, utterance_digest: str) -> np.ndarray:
        random = np.random.default_rng(list(hashlib.sha256(utterance_digest.encode()).digest()))
        samples = sound.samples
        match self.condition:
            case NoiseConfig(snr=snr):
                noise = self._recorded_noise(sound, random) if self._files else _pink(sound, random)
                samples = samples + _as_loud_as(noise - noise.mean(), samples) * 10 ** (-snr / 20)
            case RoomConfig(seconds=seconds):
                if self._files:
                    response = _recorded_room(self._files[random.integers(len(self._files))], sound)
                else:
                    response = _generated_room(seconds, sound.rate, random)
                samples = _as_loud_as(_echoed(samples, response), samples)
            case TelephoneConfig():
                samples = _filtered(samples, sound.rate, _telephone_gain)
        return samples.astype(np.float32)

    def _recorded_noise(self, sound: Sound, random: np.random.Generator) -> np.ndarray:
        """Return a random excerpt of one noise file, which is repeated if it is short."""
        for _ in range(_TRIES):
            number = random.integers(len(self._files))
            start = random.uniform(0, max(0, self._seconds[number] - sound.seconds))
            span = Span(start, start + max(sound.seconds, 0.01))
            noise = _at_rate(read_audio(Source(self._files[number], span)), sound.rate)
            noise = np.resize(np.roll(noise, random.integers(len(noise))), len(sound.samples))
            if np.ptp(noise) or len(noise) == 1:
                return noise
        raise UserError(f"condition.path: {self._files[number]} is silent, so it gives no noise")


def _as_loud_as(samples: np.ndarray, other: np.ndarray) -> np.ndarray:
    return samples * (other.std(dtype=np.float64) / (samples.std(dtype=np.float64) or 1))


def _at_rate(sound: Sound, rate: int) -> np.ndarray:
    return resampled(torch.from_numpy(sound.samples)[None], sound.rate, rate)[0].numpy()


def _filtered(
    samples: np.ndarray, rate: int, gain: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Return the samples filtered by `gain`, which maps frequencies in Hz to amplitudes."""
    size = fft.next_fast_len(len(samples) + round(_FILTER_SECONDS * rate), real=True)
    spectrum = fft.rfft(samples, size) * gain(fft.rfftfreq(size, 1 / rate))
    return fft.irfft(spectrum, size)[: len(samples)]


def _telephone_gain(hertz: np.ndarray) -> np.ndarray:
    return np.interp(hertz, list(_TELEPHONE_GAINS), list(_TELEPHONE_GAINS.values()))


def _pink(sound: Sound, random: np.random.Generator) -> np.ndarray:
    """Return pink noise, which has equal power in each octave."""

    def gain(hertz: np.ndarray) -> np.ndarray:
        low, high = _PINK_BAND
        return ((low <= hertz) & (hertz <= high)) / np.sqrt(hertz.clip(min=low))

    return _filtered(random.standard_normal(len(sound.samples)), sound.rate, gain)


def _generated_room(seconds: float, rate: int, random: np.random.Generator) -> np.ndarray:
    """Return a synthetic impulse response, whose reverberation time (RT60) is `seconds`.

    The direct sound and the reverberation have equal energy.
    """
    share_of_time = np.linspace(0, 1, round(seconds * rate))
    echo = random.standard_normal(len(share_of_time)) * 10 ** (-3 * share_of_time)
    return np.r_[1, echo / np.linalg.norm(echo)]


def _recorded_room(file: Path, sound: Sound) -> np.ndarray:
    """Return an impulse response's first channel, as mixing microphones would change the room."""
    response = _at_rate(read_audio(Source(file, channel=0)), sound.rate)
    if not response.any():
        raise UserError(f"condition.path: {file} is silent, so it is no room's response")
    return response


def _echoed(samples: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Convolve with the impulse response, keeping the length and removing the initial delay."""
    size = fft.next_fast_len(len(samples) + len(response), real=True)
    echoed = fft.irfft(fft.rfft(samples, size) * fft.rfft(response, size), size)
    return echoed[np.abs(response).argmax() :][: len(samples)]
