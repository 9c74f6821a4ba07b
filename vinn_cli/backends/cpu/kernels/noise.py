"""A compiled copy of `variational.noise`."""

import math

import numpy as np

from vinn_cli.backends.cpu.jit import compiler
from vinn_cli.backends.cpu.jit.compiler import Kernel
from vinn_cli.backends.cpu.jit.functions import cosine_and_sine, log
from vinn_cli.backends.cpu.jit.ir import (
    FLOAT,
    WORD,
    Floats,
    Integers,
    Number,
    Value,
    constant,
    index,
    loop,
)
from vinn_cli.backends.cpu.jit.matrices import LINE, rounded_up, zeros
from vinn_cli.backends.cpu.jit.programs import run
from vinn_cli.variational.noise import KEY_PARITY, ROTATIONS, ROUNDS, Key, Noise


class CompiledNoise(Noise):
    def _normal_pairs(self, key: Key, count: int) -> np.ndarray:
        pairs = zeros(2 * rounded_up(count, 2 * LINE)).reshape(2, -1)
        run(_normal_pairs(None, np.array(key, np.int64), count, *pairs))
        return pairs[:, :count]


@Kernel
def _normal_pairs(_: None, key: Integers, count: Value, cosines: Floats, sines: Floats) -> None:
    fill_normal(key, 0, count, cosines, sines)


def fill_normal(key: Integers, first: Number, count: Value, cosines: Floats, sines: Floats) -> None:
    """Generate normal pairs from counter `first` on. It may overrun `count` by two cache lines."""
    lanes = 2 * compiler.target().lanes  # each round waits for the last, so two vectors take turns
    for done in loop(0, count, lanes):
        counters = constant(list(range(lanes)), lanes, WORD) + index(first + done).converted(WORD)
        left, right = _threefry([key[0].converted(WORD), key[1].converted(WORD)], counters)
        radius = abs(2.0 * log(((left >> 1).converted(FLOAT) + 0.5) * 2.0**-31)).call("sqrt")
        cosine, sine = cosine_and_sine(right.converted(FLOAT) * (math.pi * 2.0**-31))
        (cosines + done).store(radius * cosine)
        (sines + done).store(radius * sine)


def _threefry(key: list[Value], counters: Value) -> tuple[Value, Value]:
    keys = [*key, key[0] ^ key[1] ^ KEY_PARITY]
    left, right = counters + keys[0], keys[1].splat(counters.width)
    for done in range(1, ROUNDS + 1):
        turn = ROTATIONS[(done - 1) % 8]
        left += right
        right = ((right << turn) | (right >> (32 - turn))) ^ left
        if done % 4 == 0:
            left += keys[done // 4 % 3]
            right += keys[(done // 4 + 1) % 3] + done // 4
    return left, right
