"""Features from a class of the user's."""

import functools
import inspect
import json
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from vinn_cli import targets
from vinn_cli.config import CustomFeatures
from vinn_cli.errors import UserError, blaming, described
from vinn_cli.randomness import seed_shared_generators, shared_generators_restored


class Extractor:
    def __init__(self, settings: CustomFeatures) -> None:
        self._name = settings.target
        build, keys = targets.find(settings.target), targets.arguments_of(settings)
        with blaming(f"{self._name}({', '.join(keys)})"):
            # These two are ours, so it gets them only if it asks.
            for key in {"sample_rate", "normalise"} - inspect.signature(build).parameters.keys():
                del keys[key]
            self._extract: Callable[[torch.Tensor], Any] = build(**keys)
        if isinstance(self._extract, torch.nn.Module):
            self._extract.eval()
        self.width = 0  # until it has been tried
        # NumPy promises this stream for good, so an upgrade leaves the trial as it is.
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


def extractor_of(settings: CustomFeatures) -> Extractor:
    return _built(targets.find(settings.target), settings.model_dump_json())


@functools.lru_cache(maxsize=1)
def _built(kind: Any, settings: str) -> Extractor:
    """An encoder takes seconds to load. `kind` tells a class from its edited namesake."""
    return Extractor(CustomFeatures.model_validate(json.loads(settings)))
