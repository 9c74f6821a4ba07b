"""Features from a user-defined class, which maps samples to frames."""

import functools
import hashlib
import inspect
import json
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from vinn_cli.config import targets
from vinn_cli.config.features import CustomFeaturesConfig
from vinn_cli.features.extractor import SIXTEEN_BITS, CacheKey, FeatureExtractor
from vinn_cli.utils.errors import UserError, blaming, described
from vinn_cli.utils.random_state import seed_shared_generators, shared_generators_restored


class CustomExtractor(FeatureExtractor[CustomFeaturesConfig]):
    may_reject_a_recording = True

    @property
    def width(self) -> int:
        return self._checked.width

    @property
    def frame_seconds(self) -> float:
        return self._checked.frame_seconds

    def __call__(self, signal: torch.Tensor) -> np.ndarray:
        return self._checked(signal / SIXTEEN_BITS)

    @property
    def cache_key(self) -> CacheKey:
        # Its frames of a fixed signal stand for whatever it loads, such as weights.
        probe = hashlib.sha256(self._checked.trial_frames.tobytes()).hexdigest()
        target = self.config.target
        code = "".join([*targets.source_of(target), *targets.imported_source_of(target), probe])
        return super().cache_key._replace(name="custom", code=code)

    def probe(self) -> list[float]:
        values = self._checked.trial_frames.ravel()
        return (np.random.RandomState(0).randn(8, len(values)) @ values).tolist()

    def start_threads(self) -> int:
        return 1  # the custom class may keep state

    @functools.cached_property
    def _checked(self) -> "_CheckedCallable":
        return _built(targets.find(self.config.target), self.config.model_dump_json())


class _CheckedCallable:
    """An instance of the custom class, whose every result is checked."""

    def __init__(self, settings: CustomFeaturesConfig) -> None:
        self._name = settings.target
        build, keys = targets.find(settings.target), targets.arguments_of(settings)
        with blaming(f"{self._name}({', '.join(keys)})"):
            # These two settings belong to vinn, so the class gets them only if it names them.
            for key in {"sample_rate", "normalise"} - inspect.signature(build).parameters.keys():
                del keys[key]
            self._extract: Callable[[torch.Tensor], Any] = build(**keys)
        if isinstance(self._extract, torch.nn.Module):
            self._extract.eval()
        self.width = 0  # unknown until the first call
        # NumPy guarantees this random stream, so an upgrade does not change the test signal.
        noise = torch.tensor(0.1 * np.random.RandomState(0).randn(3 * settings.sample_rate)).float()
        with shared_generators_restored():
            seed_shared_generators(0)  # it may dither
            self.trial_frames, three_seconds = self(noise[: settings.sample_rate]), self(noise)
        self.frame_seconds = 2 / max(1, len(three_seconds) - len(self.trial_frames))

    @torch.no_grad()
    def __call__(self, samples: torch.Tensor) -> np.ndarray:
        call = f"{self._name}(samples[{len(samples)}])"
        with blaming(call):
            returned = self._extract(samples)
        is_matrix = isinstance(returned, torch.Tensor | np.ndarray) and returned.ndim == 2
        if not (is_matrix and min(returned.shape) and self.width in (0, returned.shape[1])):
            raise UserError(
                f"{call} returned {described(returned)}; expected [frames, {self.width or 'width'}]"
            )
        frames = torch.as_tensor(returned).float().cpu().contiguous().numpy()
        if not np.isfinite(frames).all():
            raise UserError(f"{call} returned values that are not finite")
        self.width = frames.shape[1]
        return frames


@functools.lru_cache(maxsize=1)
def _built(kind: Any, settings: str) -> _CheckedCallable:
    """Build the extractor once, as an encoder takes seconds to load.

    `kind` is part of the cache's key, so that an edited class of the same name is rebuilt.
    """
    return _CheckedCallable(CustomFeaturesConfig.model_validate(json.loads(settings)))
