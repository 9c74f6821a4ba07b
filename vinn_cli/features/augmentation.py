"""Data augmentation on cached features: tempo change, frequency warping and masking."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch

from vinn_cli.config import targets
from vinn_cli.config.augment import SpeechAugmentConfig
from vinn_cli.config.base import CustomConfig
from vinn_cli.config.features import FeaturesConfig
from vinn_cli.config.settings import Settings
from vinn_cli.features.extractor import FeatureExtractor, extractor_of, stacked
from vinn_cli.utils.errors import UserError, blaming, described


class Augment(Protocol):
    def __call__(self, features: np.ndarray, is_long_enough: Callable[[int], bool]) -> np.ndarray:
        """Return an augmented copy of an utterance's features.

        Args:
            features: The utterance's stacked frames.
            is_long_enough: Says whether a number of stacked frames can hold its phones.
        """


def augment_of(settings: Settings, random: np.random.Generator) -> Augment | None:
    if isinstance(settings.augment, CustomConfig):
        return CustomAugmenter(settings.augment, extractor_of(settings.features).stack, random)
    if isinstance(settings.augment, SpeechAugmentConfig):
        return Augmenter(settings.augment, settings.features, random)
    return None


class CustomAugmenter:
    def __init__(self, section: CustomConfig, stack: int, random: np.random.Generator) -> None:
        self._name, self._change = section.target, targets.built(section)
        self._stack, self._random = stack, random

    def __call__(self, features: np.ndarray, is_long_enough: Callable[[int], bool]) -> np.ndarray:
        frames = features.reshape(len(features) * self._stack, -1).copy()
        with blaming(call := f"{self._name}(frames{list(frames.shape)}, random)"):
            changed = self._change(frames, self._random)
        width = frames.shape[1]
        if not (isinstance(changed, np.ndarray | torch.Tensor) and changed.shape[1:] == (width,)):
            raise UserError(f"{call} returned {described(changed)}; expected [frames, {width}]")
        if not is_long_enough(math.ceil(len(changed) / self._stack)):
            return features
        return stacked(np.asarray(changed).astype(np.float32), self._stack)


@dataclass(frozen=True)
class Augmenter:
    settings: SpeechAugmentConfig
    features: FeaturesConfig
    random: np.random.Generator

    @cached_property
    def _extractor(self) -> FeatureExtractor[Any]:
        return extractor_of(self.features)

    def __call__(self, features: np.ndarray, is_long_enough: Callable[[int], bool]) -> np.ndarray:
        stack = self._extractor.stack
        frames = features.reshape(len(features) * stack, -1)
        times = self._new_times(len(frames))
        if not is_long_enough(math.ceil(len(times) / stack)):
            times = np.arange(len(frames))
        frames = interpolated(frames, times)
        if (spectra := self._extractor.spectra_of(frames)) is not None:
            self._warp(spectra)
            self._mask_frequencies(spectra)
        self._mask_times(frames)
        return stacked(frames, stack)

    def _factor(self, most_change: float) -> float:
        return self.random.uniform(1 - most_change, 1 + most_change)

    def _new_times(self, count: int) -> np.ndarray:
        """Return the times to resample at, with a random tempo and a random first frame.

        Shifting the first frame changes which frames share a stack.
        """
        first = self.random.integers(self._extractor.stack) if self.settings.shift else 0
        return np.arange(first, count, self._factor(self.settings.tempo))

    def _warp(self, spectra: np.ndarray) -> None:
        """Stretch the frequency axis, as a longer or a shorter vocal tract would."""
        places = np.arange(spectra.shape[2]) * self._factor(self.settings.warp)
        spectra[:] = interpolated(np.ascontiguousarray(spectra.T), places).T

    def _mask_frequencies(self, spectra: np.ndarray) -> None:
        bins = spectra.shape[2]
        for _ in range(self.settings.frequency_masks):
            band = spectra[:, :, self._span(bins, self.settings.frequency_mask_share * bins)]
            band[:] = band.mean(axis=0)

    def _mask_times(self, frames: np.ndarray) -> None:
        hop_seconds = self._extractor.frame_seconds / self._extractor.stack
        expected = self.settings.time_masks_per_second * len(frames) * hop_seconds
        mean = frames.mean(axis=0)
        for _ in range(int(expected + self.random.random())):
            frames[self._span(len(frames), self.settings.time_mask_seconds / hop_seconds)] = mean

    def _span(self, count: int, longest: float) -> slice:
        length = self.random.integers(min(round(longest), count) + 1)
        first = self.random.integers(count - length + 1)
        return slice(first, first + length)


def interpolated(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Interpolate linearly along the first axis. Past the end, the last value is repeated."""
    last = len(values) - 1
    before = np.minimum(places.astype(int), last)
    share = (places - before).astype(np.float32).reshape(-1, *[1] * (values.ndim - 1))
    lower, upper = values[before], values[np.minimum(before + 1, last)]
    return lower + share * (upper - lower)
