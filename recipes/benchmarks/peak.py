"""Measure a core's peak throughput by multiply-adds in registers, in bfloat16 if that is faster."""

from collections.abc import Callable

from vinn_cli.backends.cpu.jit import compiler
from vinn_cli.backends.cpu.jit.ir import Floats, Variable, loop
from vinn_cli.backends.cpu.jit.matrices import zeros
from vinn_cli.backends.cpu.jit.programs import run
from vinn_cli.backends.cpu.kernels.bfloat16 import Pairs

_CHAINS, _ROUNDS = 14, 1_000_000  # enough chains that no unit waits for a result


@compiler.Kernel
def _multiply_and_add(in_bfloat16: bool, values: Floats) -> None:
    lanes = compiler.target().lanes
    left, right, *firsts = ((values + n * lanes).load(lanes) for n in range(2 + _CHAINS))
    chains = [Variable(first) for first in firsts]
    for _round in loop(0, _ROUNDS):
        for chain in chains:
            if in_bfloat16:
                chain.value = Pairs.multiply_add(chain.value, left, right)
            else:  # with Floats.multiply_add, the product could be lifted out of the loop
                chain.value = chain.value * left + right
    for n, chain in enumerate(chains):
        (values + n * lanes).store(chain.value)


def flop() -> int:
    products_a_lane = 2 if compiler.has_fast_bfloat16() else 1
    return 2 * products_a_lane * _CHAINS * _ROUNDS * compiler.target().lanes


def step() -> Callable[[], None]:
    call = _multiply_and_add(compiler.has_fast_bfloat16(), zeros(16 * (2 + _CHAINS)))
    return lambda: run(call)
