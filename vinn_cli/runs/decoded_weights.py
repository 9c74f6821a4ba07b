"""Caches the packaged model's weights, because decoding them takes most of a second."""

import hashlib
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from vinn_cli.utils.files import cache_root, write_output


def remembered(code: np.ndarray, decode: Callable[[], np.ndarray]) -> np.ndarray:
    """Return the cached weights, or else decode and cache them.

    The file starts with a checksum of the code and the weights, so it cannot serve another model.
    """
    path = cache_root() / "models" / "decoded" / "weights"

    def checksum(weights: bytes) -> bytes:
        return hashlib.sha256(code.tobytes() + weights).digest()

    with suppress(OSError):
        if (content := path.read_bytes())[:32] == checksum(content[32:]):
            return np.frombuffer(content, "<f4", offset=32).astype(np.float32)
    weights = decode()
    content = weights.astype("<f4").tobytes()
    with suppress(OSError):  # the cache is only an optimisation
        write_output(path, checksum(content) + content)
    return weights
