"""A network's outputs for one utterance of precomputed frames."""

import os
from pathlib import Path

import numpy as np
from torch import Tensor

from vinn_cli.audio.source import Source
from vinn_cli.config.features import PrecomputedConfig
from vinn_cli.features.extractor import extractor_of
from vinn_cli.features.precomputed.reading import FrameReader, frames_from_array
from vinn_cli.inference.prediction import drawn_logits
from vinn_cli.model.runtime import without_onednn
from vinn_cli.model.storage import Loaded
from vinn_cli.utils.errors import UserError

GivenFrames = str | os.PathLike[str] | np.ndarray | Tensor


def logits_of_frames(loaded: Loaded, frames: GivenFrames, samples: int | None) -> np.ndarray:
    """Return [draws, frames, outputs] for an array of [frames, width], or a .npy file of one."""
    model, config = loaded.model, loaded.model.settings.features
    if not isinstance(config, PrecomputedConfig):
        raise UserError(f"this model reads audio, and not frames: it has features={config.name}")
    if isinstance(frames, str | os.PathLike):
        values = FrameReader(config)(Source(Path(frames).expanduser())).values
    else:
        array = frames.detach().float().cpu() if isinstance(frames, Tensor) else frames
        values = frames_from_array(np.asarray(array), config)
    features = extractor_of(config)(values)
    if failure := model.failure_on(len(features)):
        raise UserError(failure)
    with without_onednn():
        (logits,) = drawn_logits(loaded.models(samples), [features], len(model.alphabet) + 1)
    return logits
