"""Snapshots of all that some objects hold, to see what an update changes and to undo it.

A CUDA graph reads and writes fixed addresses, and runs no Python. So it can repeat an update only
if that leaves every tensor where it was, and every other value as it was.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from vinn_cli.backends.self_check import agree


class _Slot(NamedTuple):
    """A place that holds a value: `holder[key]` is `value`."""

    name: str
    holder: Any
    key: Any
    value: Any


class Snapshot:
    def __init__(self, objects: Mapping[str, object], device: torch.device) -> None:
        self._objects, self._device = objects, device
        slots = list(_slots(objects))
        self._marks = self._marks_of(slots)
        self._tensors = [slot for slot in slots if self._is_on_device(slot.value, Tensor)]
        self._copies = [slot.value.detach().clone() for slot in self._tensors]
        self.generators = [s.value for s in slots if self._is_on_device(s.value, torch.Generator)]
        self._random_states = [generator.get_state() for generator in self.generators]

    def put_tensors_back(self) -> None:
        """Where a tensor was replaced by a new one, as a prior's refit does, refill the old one."""
        uses = Counter(_memory_of(slot.value) for slot in self._tensors)
        for _, holder, key, old in self._tensors:
            new = holder.get(key) if isinstance(holder, dict) else dict(enumerate(holder)).get(key)
            if new is old or not (isinstance(new, Tensor) and _form_of(new) == _form_of(old)):
                continue
            # Memory that has two names would be changed under the other name too.
            if uses[_memory_of(old)] == 1 and _memory_of(new) not in uses and old.is_contiguous():
                old.detach().copy_(new.detach())
                holder[key] = old

    def first_change(self) -> str | None:
        """Name a value that has changed, or a tensor that has moved."""
        then, now = self._marks, self._marks_of(list(_slots(self._objects)))
        return next((name for name in now | then if then.get(name) != now.get(name)), None)

    def restore(self) -> None:
        """Return the device's tensors and generators to what they were."""
        for (_, holder, key, tensor), copy in zip(self._tensors, self._copies, strict=True):
            if holder[key] is not tensor:
                holder[key] = tensor
            if not torch.equal(tensor, copy):  # a constant may be one that cannot be written to
                tensor.detach().copy_(copy)
        for generator, state in zip(self.generators, self._random_states, strict=True):
            generator.set_state(state)

    def still_holds(self) -> bool:
        """Return whether the tensors still have their saved values, up to rounding."""
        pairs = zip(self._copies, self._tensors, strict=True)
        return all(agree(copy, slot.value.detach()) for copy, slot in pairs)

    def _is_on_device(self, value: Any, kind: type) -> bool:
        return isinstance(value, kind) and value.device.type == self._device.type  # type: ignore[attr-defined]

    def _marks_of(self, slots: list[_Slot]) -> dict[str, object]:
        return {slot.name: self._mark_of(slot.value) for slot in slots}

    def _mark_of(self, value: Any) -> object:
        if self._is_on_device(value, Tensor):
            return value.data_ptr(), _form_of(value)
        if self._is_on_device(value, torch.Generator):
            return id(value)
        if isinstance(value, torch.Generator):
            value = value.get_state()
        if isinstance(value, Tensor | np.ndarray):
            return repr(value.tolist())
        if isinstance(value, np.random.Generator):
            return repr(value.bit_generator.state)
        return repr(value)


def _slots(objects: Mapping[str, object]) -> Iterator[_Slot]:
    """Yield every value that holds no others."""
    waiting, seen = [_Slot(name, objects, name, value) for name, value in objects.items()], set()
    while waiting:
        slot = waiting.pop()
        if (holder := _contents_of(slot.value)) is None:
            yield slot
        elif id(holder) not in seen:
            seen.add(id(holder))
            items = holder.items() if isinstance(holder, dict) else enumerate(holder)
            for place, (key, value) in enumerate(items):
                name = f"{slot.name}.{key if isinstance(key, str) else place}"
                waiting.append(_Slot(name, holder, key, value))


def _contents_of(value: object) -> dict[Any, Any] | list[Any] | tuple[Any, ...] | None:
    if isinstance(value, dict | list | tuple):
        return value
    if isinstance(value, Tensor | type | ModuleType | FunctionType | MethodType):
        return None
    return getattr(value, "__dict__", None)


def _form_of(tensor: Tensor) -> tuple[object, ...]:
    return tensor.shape, tensor.dtype, tensor.device


def _memory_of(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()
