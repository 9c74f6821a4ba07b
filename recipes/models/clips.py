"""Transcribed clips, simulated recording conditions, and a model's errors on them."""

import itertools
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.signal import fftconvolve

from vinn_cli.api import Trained
from vinn_cli.audio.reading import read_audio
from vinn_cli.audio.source import Source
from vinn_cli.compose.overrides import resolve
from vinn_cli.config.base import Flat
from vinn_cli.data.corpus import Utterance
from vinn_cli.data.prepared import prepare
from vinn_cli.decoding.error_rate import error_rate, score

_PAUSE_SECONDS = 3
_FAINT_DECIBELS = -40  # against the speech

_TIMIT_DROPPED = ("h#", "pau", "epi", "q")
_TIMIT_RELEASES = {
    "bcl": ["b"], "dcl": ["d", "jh"], "gcl": ["g"], "pcl": ["p"], "tcl": ["t", "ch"], "kcl": ["k"],
}  # fmt: skip
_TIMIT_TO_OURS = {
    "ax": "ah", "ax-h": "ah", "axr": "er", "hv": "hh", "ix": "ih", "ux": "uw", "dx": "d",
    "el": "l", "em": "m", "en": "n", "nx": "n", "eng": "ng",
}  # fmt: skip
TIMIT_MERGERS = {"ao": "aa", "zh": "sh"}  # on both sides


class Clip(NamedTuple):
    samples: np.ndarray
    rate: int
    phones: Sequence[str]


def utterances_of(data: Flat) -> list[Utterance]:
    """Return a corpus's utterances in the order of their names."""
    settings = resolve(data)
    splits = prepare(settings.data, settings.features).splits.values()
    return sorted((utterance for split in splits for utterance, _ in split), key=lambda u: u.id)


def clips_of(utterances: Iterable[Utterance]) -> list[Clip]:
    return [Clip(*read_audio(one.source)[:2], one.phones) for one in utterances]


def timit_sample(root: Path) -> list[Clip]:
    """Return its SI and SX sentences, with the phoneticians' phones mapped to ours."""
    clips = []
    for path in sorted(root.rglob("S[IX]*.PHN")):
        phones = from_timit([line.split()[2] for line in path.read_text().splitlines()])
        clips.append(Clip(*read_audio(Source(path.with_suffix(".WAV")))[:2], phones))
    return clips


def from_timit(labels: Sequence[str]) -> list[str]:
    return [phone for phone, _ in placed_in_timit(labels)]


def placed_in_timit(labels: Sequence[str]) -> list[tuple[str, int]]:
    """Return each of our phones with the index of its first TIMIT label.

    A closure is merged with its release. Without a release, it counts as the stop itself.
    """
    places = [place for place, label in enumerate(labels) if label not in _TIMIT_DROPPED]
    phones: list[tuple[str, int]] = []
    for before, place in itertools.pairwise([-1, *places]):
        label = labels[place]
        if before >= 0 and label in _TIMIT_RELEASES.get(labels[before], ()):
            phones[-1] = label, before
        else:
            phones.append(
                (_TIMIT_RELEASES.get(label, [_TIMIT_TO_OURS.get(label, label)])[0], place)
            )
    return phones


def in_silence(clips: Sequence[Clip]) -> list[Clip]:
    return [c._replace(samples=np.pad(c.samples, _PAUSE_SECONDS * c.rate)) for c in clips]


def in_faint_noise(clips: Sequence[Clip]) -> list[Clip]:
    """Add faint white noise before and after the speech, which is unchanged."""
    random, changed = np.random.default_rng(0), []
    for clip in clips:
        level = clip.samples.std() * 10 ** (_FAINT_DECIBELS / 20)
        before, after = level * random.standard_normal((2, _PAUSE_SECONDS * clip.rate), np.float32)
        changed.append(clip._replace(samples=np.concatenate([before, clip.samples, after])))
    return changed


def under_noise(clips: Sequence[Clip], noises: Sequence[np.ndarray], decibels: float) -> list[Clip]:
    """Mix in a random stretch of each noise in turn, at this signal-to-noise ratio."""
    random, changed = np.random.default_rng(0), []
    for clip, noise in zip(clips, itertools.cycle(noises)):
        first = random.integers(len(noise) - len(clip.samples))
        part = noise[first : first + len(clip.samples)]
        gain = clip.samples.std() / part.std() * 10 ** (-decibels / 20)
        changed.append(clip._replace(samples=clip.samples + gain * part))
    return changed


def in_rooms(clips: Sequence[Clip], responses: Sequence[np.ndarray]) -> list[Clip]:
    """Convolve with each room's impulse response in turn, starting from the response's peak."""
    changed = []
    for clip, response in zip(clips, itertools.cycle(responses)):
        echoing = fftconvolve(clip.samples, response[np.abs(response).argmax() :])
        changed.append(clip._replace(samples=0.5 * echoing[: len(clip.samples)] / np.ptp(echoing)))
    return changed


def at_level(clips: Sequence[Clip], decibels: float) -> list[Clip]:
    """Apply a gain, and then round and clip to 16 bits as a recording would."""
    gain = 10 ** (decibels / 20) * 2**15
    return [
        clip._replace(samples=(gain * clip.samples).round().clip(-32768, 32767).astype(np.int16))
        for clip in clips
    ]


def joined(clips: Sequence[Clip]) -> list[Clip]:
    phones = [phone for clip in clips for phone in clip.phones]
    return [Clip(np.concatenate([clip.samples for clip in clips]), clips[0].rate, phones)]


def hypotheses(model: Trained, clips: Sequence[Clip], whole: bool = False) -> list[list[str]]:
    return [model.transcribe(clip.samples, clip.rate, whole=whole) for clip in clips]


def error_on(
    model: Trained,
    clips: Sequence[Clip],
    whole: bool = False,
    mergers: dict[str, str] | None = None,
) -> float:
    def merged(phones: Sequence[str]) -> list[str]:
        return [(mergers or {}).get(phone, phone) for phone in phones]

    pairs = zip(clips, hypotheses(model, clips, whole), strict=True)
    return error_rate([score("", merged(clip.phones), merged(found)) for clip, found in pairs])


def phones_a_minute(model: Trained, noise: Clip, whole: bool = False) -> float:
    (hypothesis,) = hypotheses(model, [noise], whole)
    return 60 * len(hypothesis) * noise.rate / len(noise.samples)


def peak_megabytes(*words: str) -> float:
    """Return the peak memory of a vinn command, on Linux."""
    # A child's peak counts its parent's size, so a small process stands between.
    program = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", program, sys.executable, "-m", "vinn_cli", *words]
    return int(subprocess.check_output(command)) * 1024 / 1e6
