"""The core's peak: fused multiply-adds of float32 that never leave its registers."""

from collections.abc import Callable

from vinn_cli.kernels import compiler
from vinn_cli.kernels.ir import Floats, Variable, loop
from vinn_cli.kernels.matrices import zeros
from vinn_cli.kernels.programs import run

_CHAINS, _ROUNDS = 12, 1_000_000  # enough chains that no unit waits for a result


@compiler.Kernel
def _multiply_and_add(_: None, values: Floats) -> None:
    lanes = compiler.target().lanes
    factor, term, *firsts = ((values + n * lanes).load(lanes) for n in range(2 + _CHAINS))
    chains = [Variable(first) for first in firsts]
    for _round in loop(0, _ROUNDS):
        for chain in chains:
            chain.value = chain.value * factor + term
    for n, chain in enumerate(chains):
        (values + n * lanes).store(chain.value)


def flop() -> int:
    return 2 * _CHAINS * _ROUNDS * compiler.target().lanes


def step() -> Callable[[], None]:
    call = _multiply_and_add(None, zeros(16 * (2 + _CHAINS)))
    return lambda: run(call)
