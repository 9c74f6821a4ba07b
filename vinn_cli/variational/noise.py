"""The random numbers behind a draw of the weights."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

# Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011), with its 20 rounds.
ROUNDS = 20
ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
KEY_PARITY = 0x1BD11BDA
_KEYS_AT_ONCE = 64

Key = tuple[int, int]


class Noise:
    """The source of random numbers that `Posterior.draw` receives.

    Given a generator, normal float32 values on a CPU are Threefry counters put through the
    Box-Muller transform. Any part of them can be computed independently, so a kernel gives the same
    values on any number of threads.

    Args:
        generator: The random generator. The default is torch's global one.
    """

    def __init__(self, generator: torch.Generator | None = None) -> None:
        self.generator = generator

    def uniform(self, like: Tensor) -> Tensor:
        """Return values that are uniform between 0 and 1, in the shape of `like`."""
        return torch.rand(like.shape, generator=self.generator, device=like.device)

    def normal(self, like: Tensor) -> Tensor:
        """Return standard normal values, in the shape of `like`."""
        if self.generator is None or not like.is_cpu or like.dtype != torch.float32:
            options = {"dtype": like.dtype, "device": like.device}
            return torch.randn(like.shape, generator=self.generator, **options)  # type: ignore[call-overload]
        pairs = self._normal_pairs(self.next_key(), (like.numel() + 1) // 2)
        return torch.from_numpy(pairs.reshape(-1)[: like.numel()]).view(like.shape)

    def next_key(self) -> Key:
        return self._drawn_keys(1)[0]

    def keys(self) -> Iterator[Key]:
        """Yield the keys that `next_key` would return.

        They are drawn in advance, so the caller must draw nothing else from the generator.
        """
        while True:
            yield from self._drawn_keys(_KEYS_AT_ONCE)

    def _drawn_keys(self, count: int) -> list[Key]:
        drawn = torch.randint(2**32, (count, 2), generator=self.generator)
        return [(first, second) for first, second in drawn.tolist()]

    def _normal_pairs(self, key: Key, count: int) -> np.ndarray:
        first, second = threefry(key, np.arange(count, dtype=np.uint32))
        radius = np.sqrt(-2 * np.log(((first >> 1).astype(np.float32) + 0.5) * 2.0**-31))
        angle = second.view(np.int32).astype(np.float32) * (math.pi * 2.0**-31)
        return radius * np.stack([np.cos(angle), np.sin(angle)])


def threefry(key: Key, counters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return two random 32-bit words for each counter, by Threefry-2x32."""
    keys = [*key, key[0] ^ key[1] ^ KEY_PARITY]
    left, right = counters + keys[0], np.full_like(counters, keys[1])
    for done in range(1, ROUNDS + 1):
        turn = ROTATIONS[(done - 1) % 8]
        left += right
        right = ((right << turn) | (right >> (32 - turn))) ^ left
        if done % 4 == 0:
            left += keys[done // 4 % 3]
            right += (keys[(done // 4 + 1) % 3] + done // 4) % 2**32
    return left, right
