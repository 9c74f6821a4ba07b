"""Every buffer that a kernel is given lies between guard values."""

import importlib
import pkgutil

import numpy as np
import pytest
import torch

from vinn_cli.backends import cpu
from vinn_cli.backends.cpu.jit import matrices

# All are imported now, as one that a test imported later would keep the unguarded `zeros`.
_MODULES = [
    importlib.import_module(module.name)
    for module in pkgutil.walk_packages(cpu.__path__, f"{cpu.__name__}.")
]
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
    for module in _MODULES:
        if getattr(module, "zeros", None) is zeros:
            monkeypatch.setattr(module, "zeros", guards.zeros)
    yield guards
    guards.check()
