"""A compiled copy of the reference engine, for float32 weights on a CPU."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from vinn_cli.backends.base import Batch, Pass
from vinn_cli.backends.cpu.jit.matrices import zeros
from vinn_cli.backends.cpu.jit.programs import Program, run
from vinn_cli.backends.cpu.kernels import ctc, dense
from vinn_cli.backends.cpu.plans import Capacity, Network, Plan
from vinn_cli.networks.mdlstm import REVERSED_AXES

# This bounds the memory of scoring, and leaves room for enough utterances to share each product.
# Results do not depend on it.
_FRAMES_PER_PASS = 2000


class CompiledEngine:
    """Each thread takes a scan direction. If there are more threads, they divide the batch too."""

    def __init__(
        self, network: Network, width: int, threads: int = 1, in_bfloat16: bool = False
    ) -> None:
        """`width` is the number of features in a frame."""
        self._network, self._width, self.threads = network, width, threads
        self._in_bfloat16 = in_bfloat16
        self.values_per_pass = _FRAMES_PER_PASS * width
        self.weights, self.gradient = zeros(network.layout.size), zeros(network.layout.size)
        directions = getattr(network, "directions", len(REVERSED_AXES))
        self._most_plans = max(1, threads // directions)
        self._capacity = Capacity(0, 0, 0)
        self._plans: list[Plan] = []
        self._programs: dict[tuple[int, bool], Program] = {}

    def logits(self, weights: Tensor, features: Sequence[np.ndarray]) -> list[np.ndarray]:
        self._take(weights)
        # A grid's buffers are large, and it fills the vectors without a batch.
        together = len(features) if hasattr(self._network, "inputs") else 1
        return [
            plan.logits[rows].copy()
            for first in range(0, len(features), together)
            for plan, rows, _ in self._run(features[first : first + together], None)
        ]

    def losses(self, logits: Sequence[np.ndarray], labels: Sequence[np.ndarray]) -> list[float]:
        return [self.loss(frames, wanted) for frames, wanted in zip(logits, labels, strict=True)]

    @staticmethod
    def loss(logits: np.ndarray, labels: np.ndarray) -> float:
        (frames, classes), stride = logits.shape, ctc.label_stride(len(labels))
        row, loss = np.zeros(stride, np.int64), np.zeros(1)
        row[0], row[2 : 2 + len(labels)] = len(labels), labels
        scratch = np.zeros(ctc.scratch_size(frames, len(labels), classes), np.float32)
        copy = logits.astype(np.float32, order="C")  # the kernel writes over it
        run(ctc.loss_alone(classes, frames, stride, row, scratch, copy, np.empty_like(copy), loss))
        return loss.item()

    def loss_and_gradient(self, weights: Tensor, batch: Batch) -> Pass:
        self._take(weights)
        loss, paths = self.run(batch)
        loss_tensor = torch.tensor(loss, dtype=torch.float64)
        return Pass(loss_tensor, torch.from_numpy(self.gradient.copy()), paths)

    def run(self, batch: Batch) -> tuple[float, list[np.ndarray]]:
        """Fill `gradient` from `weights`. Return the loss, and each frame's likeliest class."""
        placed = self._run(batch.features, batch.labels)
        loss = sum(plan.losses[number] for plan, _, number in placed)
        return loss, [plan.logits[rows].argmax(1) for plan, rows, _ in placed]

    def _take(self, weights: Tensor) -> None:
        if weights.shape != self.weights.shape or weights.dtype != torch.float32:
            raise ValueError(f"expected {len(self.weights)} float32 weights")
        self.weights[:] = weights.detach().numpy()

    def _run(
        self, features: Sequence[np.ndarray], labels: Sequence[np.ndarray] | None
    ) -> list[tuple[Plan, slice, int]]:
        """Run a batch. Return each utterance's plan, with its rows and its number in that plan."""
        if any(not len(frames) or frames.shape[1] != self._width for frames in features):
            raise ValueError(f"expected at least one frame of {self._width} values")
        order = sorted(range(len(features)), key=lambda i: -len(features[i]))
        count = min(self._most_plans, len(order))
        frames = sum(self._network.output_frames(len(features[i])) + 1 for i in order[::count])
        needed = Capacity(frames + 1, len(order[::count]), max(map(len, labels or []), default=0))
        program = self._program(count, needed, labels is not None)
        placed: dict[int, tuple[Plan, slice, int]] = {}
        for number, plan in enumerate(self._plans[:count]):
            members = order[number::count]
            spans = plan.place(
                [features[i] for i in members], [labels[i] for i in members] if labels else []
            )
            placed |= {i: (plan, spans[place], place) for place, i in enumerate(members)}
        program()
        return [placed[i] for i in range(len(features))]

    def _program(self, count: int, needed: Capacity, learning: bool) -> Program:
        if any(map(int.__gt__, needed, self._capacity)):
            self._plans, self._programs = [], {}
            pairs = zip(needed, self._capacity, strict=True)
            self._capacity = Capacity(
                *(has if need <= has else need + need // 4 for need, has in pairs)
            )
        while len(self._plans) < count:
            gradient = zeros(len(self.gradient)) if self._plans else self.gradient
            threads = -(-self.threads // self._most_plans)
            arrays = self.weights, gradient
            self._plans.append(
                Plan(
                    self._network, self._width, *arrays, self._capacity, threads, self._in_bfloat16
                )
            )
        if (count, learning) not in self._programs:
            plans = self._plans[:count]
            each = [[*p.forward, p.loss, *p.backward] if learning else p.forward for p in plans]
            phases = [
                [c for plan_calls in phase for c in plan_calls] for phase in zip(*each, strict=True)
            ]
            for plan in plans[1:] if learning else []:
                phases.append([dense.add(len(self.gradient), plan.gradient, self.gradient)])
            self._programs[count, learning] = Program(phases, self.threads)
        return self._programs[count, learning]
