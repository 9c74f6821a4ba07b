"""How a batch lies in memory, and what a recurrent layer's kernels are told about it.

A grid is [time, height, channel]; a sequence has height one. A batch's utterances lie end to end
along time, with a gap before and after each. Every output is zero in a gap, so it serves both as
the state before an utterance and as the padding of a ragged window.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from vinn_cli.backends.cpu.jit.ir import Floats, Integers, Number, Value, loop, select
from vinn_cli.backends.cpu.jit.matrices import zeros
from vinn_cli.backends.cpu.kernels import cells

GROUP = 4  # utterances that a scan takes together, so that they share each load of a weight


class Timeline:
    """A table that Python fills: the total time, the utterance count, and each start and length."""

    def __init__(self, most_utterances: int) -> None:
        self.table = np.zeros(2 * (1 + most_utterances + GROUP), np.int64)

    def fill(self, times: int, starts: Sequence[int], lengths: Sequence[int]) -> None:
        """Fill the table, longest utterance first. Empty utterances complete the last group."""
        spans = [number for span in zip(starts, lengths, strict=True) for number in span]
        self.table[: 2 + len(spans) + 2 * GROUP] = [times, len(starts), *spans, *[times, 0] * GROUP]


class Times(Integers):
    """A `Timeline`, as a kernel sees it."""

    @property
    def total(self) -> Value:
        return self[0]

    @property
    def utterances(self) -> Value:
        return self[1]

    def start(self, utterance: Number) -> Value:
        return self[2 + 2 * utterance]

    def length(self, utterance: Number) -> Value:
        return self[3 + 2 * utterance]

    def gaps(self) -> Iterator[Value]:
        for following in loop(0, self.utterances + 1):
            end = self.start(following - 1) + self.length(following - 1)
            yield from loop(select(following > 0, end, 0), self.start(following))

    def share(self, part: Value, parts: Value) -> tuple[Value, Value]:
        """Return one thread's first time, and the one after its last."""
        return self.total * part // parts, self.total * (part + 1) // parts


class Scan(NamedTuple):
    """One direction of a recurrent layer."""

    cell: str
    cells: int
    inputs: int
    height: int
    clip: float | None
    wants_input_gradient: bool
    in_bfloat16: bool

    @property
    def gates(self) -> int:
        return cells.GATES[self.cell] * self.cells

    @property
    def fed_back(self) -> int:
        return (2 if self.cell == "mdlstm" else 1) * self.cells

    @property
    def peepholes(self) -> int:
        return cells.PEEPHOLES * self.cells if self.cell == "mdlstm" else 0

    @property
    def weights(self) -> int:
        return self.gates * (self.inputs + self.fed_back + 1) + self.peepholes

    def parts(self, flat: Floats) -> list[Floats]:
        """Return the input, recurrent, bias and peephole weights, in the order of the layout."""
        widths = [0, self.inputs, self.inputs + self.fed_back, self.inputs + self.fed_back + 1]
        return [flat + self.gates * width for width in widths]


def grid(times: int, height: int, channels: int) -> np.ndarray:
    """Allocate a grid with a margin at each end, which a diagonal overhangs."""
    margin = -(-height * height * channels // 16) * 16
    return zeros(times * height * channels + 2 * margin)[margin:]


def signs(direction: Value) -> tuple[Value, Value]:
    """Return the signs along time and frequency, which bits 0 and 1 of a direction reverse."""
    return 1 - 2 * (direction & 1), 1 - (direction & 2)
