"""Standard normal noise. On a CPU: Threefry-2x32 counters through Box-Muller, vectorised."""

import math
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from torch import Tensor

from vinn_cli.jit import compiled, inlined, runs_compiled

# Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011), with its 20 rounds.
_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
_KEY_PARITY = 0x1BD11BDA
_f32 = np.float32


def standard_normal(like: Tensor, generator: torch.Generator | None) -> Tensor:
    if not runs_compiled(like):
        return torch.randn(like.shape, generator=generator, dtype=like.dtype, device=like.device)
    key = torch.randint(2**32, (2,), generator=generator).tolist()
    noise = np.empty((2, (len(like) + 1) // 2), np.float32)
    fill_normal(key[0], key[1], noise[0], noise[1])
    return torch.from_numpy(noise.reshape(-1)[: len(like)])


@intrinsic
def threefry(_: Any, key0: Any, key1: Any, counter: Any) -> Any:
    """Written as LLVM because Numba widens 32-bit arithmetic, which halves the lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(32)
        keys = [*arguments[:2], builder.xor(builder.xor(*arguments[:2]), word(_KEY_PARITY))]
        left, right = builder.add(arguments[2], keys[0]), keys[1]
        for round_ in range(20):
            turn = _ROTATIONS[round_ % 8]
            left = builder.add(left, right)
            right = builder.or_(
                builder.shl(right, word(turn)), builder.lshr(right, word(32 - turn))
            )
            right = builder.xor(right, left)
            if round_ % 4 == 3:
                injection = round_ // 4 + 1
                left = builder.add(left, keys[injection % 3])
                right = builder.add(right, builder.add(keys[(injection + 1) % 3], word(injection)))
        return context.make_tuple(builder, signature.return_type, [left, right])

    return types.UniTuple(types.uint32, 2)(types.uint32, types.uint32, types.uint32), emit


@inlined
def _log(value: Any) -> Any:
    """For a positive normal float32: the exponent, plus the atanh series of the mantissa."""
    bits = _f32(value).view(np.int32)
    exponent = np.int32(bits - 0x3F3504F3) >> 23  # leaves the mantissa within sqrt(2) of 1
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    s = (mantissa - _f32(1)) / (mantissa + _f32(1))
    z = s * s
    series = _f32(2) + z * (_f32(2 / 3) + z * (_f32(2 / 5) + z * (_f32(2 / 7) + z * _f32(2 / 9))))
    return _f32(np.int32(exponent)) * _f32(math.log(2)) + s * series


@inlined
def _cosine_and_sine(angle: Any) -> tuple[Any, Any]:
    """For an angle within pi: Taylor series of a quarter of it, doubled twice."""
    x = angle * _f32(0.25)
    z = x * x
    tail = _f32(1 / 120) + z * (_f32(-1 / 5040) + z * _f32(1 / 362880))
    sine = x + x * z * (_f32(-1 / 6) + z * tail)
    tail = _f32(1 / 24) + z * (_f32(-1 / 720) + z * _f32(1 / 40320))
    cosine = _f32(1) + z * (_f32(-1 / 2) + z * tail)
    cosine, sine = cosine * cosine - sine * sine, _f32(2) * sine * cosine
    return cosine * cosine - sine * sine, _f32(2) * sine * cosine


@compiled
def fill_normal(key0: int, key1: int, cosines: np.ndarray, sines: np.ndarray) -> None:
    for i in range(len(cosines)):
        first, second = threefry(np.uint32(key0), np.uint32(key1), np.uint32(i))
        uniform = (_f32(np.int32(first >> 1)) + _f32(0.5)) * _f32(2.0**-31)
        radius = np.sqrt(abs(_f32(2) * _log(uniform)))
        cosine, sine = _cosine_and_sine(_f32(np.int32(second)) * _f32(math.pi * 2.0**-31))
        cosines[i], sines[i] = radius * cosine, radius * sine
