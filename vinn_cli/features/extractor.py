"""The interface that every kind of features implements, and the way to find an implementation."""

import functools
import pkgutil
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import torch

from vinn_cli.audio.resampling import resampled
from vinn_cli.config.features import FeaturesConfig, FeaturesSection, require_audio
from vinn_cli.config.trainer import ONE_CORE, Machine

SIXTEEN_BITS = 32768

Config = TypeVar("Config", bound=FeaturesSection)


class CacheKey(NamedTuple):
    """Everything but the source that decides an extractor's frames."""

    name: str  # the start of its folder's name in the cache
    values: dict[str, Any]
    code: str = ""  # stands for any code or weights outside this package


class FeatureExtractor(ABC, Generic[Config]):
    """Turns an utterance into the network's frames.

    Building one is cheap, so load anything large on first use.

    Args:
        config: Its section of the settings, whose `extractor` names the subclass.
        machine: The device, kernels and threads that it may use.
    """

    dtype: ClassVar[type[np.floating]] = np.float32  # of its frames in the cache
    # Whether a `UserError` from it is the fault of one recording, so that the others can go on.
    may_reject_a_recording: ClassVar[bool] = False

    def __init__(self, config: Config, machine: Machine) -> None:
        self.config, self.machine = config, machine

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of values in a frame."""

    @property
    @abstractmethod
    def frame_seconds(self) -> float:
        """The time from one frame to the next."""

    @abstractmethod
    def __call__(self, source: Any, /) -> np.ndarray:
        """Return [frames, width], with at least one frame.

        Args:
            source: If `config.reads_audio`, a tensor of mono samples at `config.sample_rate`, on
                the scale of 16-bit integers. Otherwise, an array of stored frames.
        """

    @property
    def stack(self) -> int:
        """The number of short frames that lie side by side in each frame."""
        return 1

    @property
    def cache_key(self) -> CacheKey:
        values = self.config.model_dump(exclude={"normalise"})
        return CacheKey(values["name"], values)

    def spectra_of(self, frames: np.ndarray) -> np.ndarray | None:
        """Return a view of unstacked frames as [time, order of delta, frequency], or None."""
        return None

    def pinned(self) -> Config:
        """Return the settings, with the digest of any pretrained weights filled in."""
        return self.config

    def probe(self) -> list[float] | None:
        """Return a summary of its frames for a fixed signal, if its settings do not decide them."""
        return None

    def start_threads(self) -> int:
        """Load what threads would share, and return how many may call it at once."""
        return self.machine.threads


def extractor_of(config: FeaturesConfig, machine: Machine = ONE_CORE) -> FeatureExtractor[Any]:
    return _class_named(config.extractor)(config, machine)


def compute_features(
    samples: np.ndarray, rate: int, config: FeaturesConfig, machine: Machine = ONE_CORE
) -> np.ndarray:
    """Return the frames of mono samples that lie within ±1, and have any sample rate."""
    own_rate = require_audio(config, "computing features")
    signal = resampled(torch.from_numpy(samples)[None] * SIXTEEN_BITS, rate, own_rate)
    return extractor_of(config, machine)(signal[0])


def stacked(frames: np.ndarray, stack: int) -> np.ndarray:
    """Put `stack` frames side by side in each. The last frame is repeated to fill its stack."""
    spare = frames[[-1] * (-len(frames) % stack)]
    return np.concatenate([frames, spare]).reshape(-1, stack * frames.shape[1])


@functools.cache
def _class_named(name: str) -> type[FeatureExtractor[Any]]:
    return pkgutil.resolve_name(name)
