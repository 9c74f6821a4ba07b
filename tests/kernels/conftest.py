"""Every buffer that a kernel is given lies between guard values."""

import sys

import numpy as np
import pytest
import torch

from vinn_cli.kernels import fused_step, matrices, noise  # noqa: F401

_MARGIN, _GUARD = 64, 12345


class Guards:
    def __init__(self):
        self._memories = []

    def zeros(self, count, dtype=np.float32):
        memory = np.full(count + 2 * _MARGIN, _GUARD, dtype)
        memory[_MARGIN:-_MARGIN] = 0
        self._memories.append(memory)
        return memory[_MARGIN:-_MARGIN]

    def surround(self, tensor):
        """Move one of torch's own."""
        guarded = torch.from_numpy(self.zeros(tensor.numel())).view_as(tensor)
        tensor.data = guarded.copy_(tensor.detach())

    def check(self):
        memories, self._memories = self._memories, []
        for memory in memories:
            edges = np.r_[memory[:_MARGIN], memory[-_MARGIN:]]
            assert (edges == _GUARD).all(), "a kernel wrote outside its buffer"


@pytest.fixture(autouse=True)
def guards(monkeypatch):
    guards, zeros = Guards(), matrices.zeros
    for name, module in list(sys.modules.items()):
        if name.startswith("vinn_cli.kernels.") and getattr(module, "zeros", None) is zeros:
            monkeypatch.setattr(module, "zeros", guards.zeros)
    yield guards
    guards.check()
