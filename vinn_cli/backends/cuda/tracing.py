"""Tracing an update's operations, to find any that a CUDA graph cannot repeat."""

import traceback
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_aten = torch.ops.aten
_COPIES = {_aten._to_copy.default, _aten.copy_.default}
_ASSIGNMENTS = {_aten.index_put.default, _aten.index_put_.default}
# These test their arguments or their outcome, and have no tag that says so.
_CHECKED_ON_THE_HOST = {
    _aten.normal.Tensor_Tensor,
    _aten.normal.float_Tensor,
    _aten._linalg_check_errors.default,
}


class Trace(TorchDispatchMode):
    """A context in which operations run as usual, and are recorded."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._device = device
        self.operations: list[str] = []  # each with the Python numbers that a graph would freeze
        self.obstacle: str | None = None

    def __torch_dispatch__(
        self, operation: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        result = operation(*arguments, **keywords or {})
        given = tree_leaves((arguments, keywords))
        self.operations.append(f"{operation} {[self._frozen(value) for value in given]}")
        tensors = [value for value in (*given, *tree_leaves(result)) if isinstance(value, Tensor)]
        if not self.obstacle and (problem := self._problem(operation, tensors)):
            self.obstacle = f"{_caller()} {problem}"
        return result

    def _frozen(self, value: object) -> object:
        if isinstance(value, Tensor):
            is_host_number = not self._is_on_device(value) and value.ndim == 0
            return value.item() if is_host_number else value.shape
        return value if isinstance(value, int | float | str) else None

    def _problem(self, operation: Any, tensors: list[Tensor]) -> str | None:
        on_host = [tensor for tensor in tensors if not self._is_on_device(tensor)]
        if len(on_host) == len(tensors):
            return None
        if _needs_values(operation, tensors):
            return "reads a value back from the GPU"
        crosses = any(operation in _COPIES or (t.ndim and t.numel()) for t in on_host)
        # `torch.tensor` shows as the second, once it has copied its numbers.
        if crosses or operation is _aten.lift_fresh.default:
            return "copies between the host and the GPU"
        return None

    def _is_on_device(self, tensor: Tensor) -> bool:
        return tensor.device.type == self._device.type


def _needs_values(operation: Any, tensors: list[Tensor]) -> bool:
    """Return whether the host must see the tensors' values, for a number or the result's size."""
    if operation is _aten.index.Tensor:
        return any(index.dtype == torch.bool for index in tensors[1:-1])
    if operation in _ASSIGNMENTS:  # a mask with one number fills, and with several must be counted
        _, *indices, values, _ = tensors
        return values.numel() > 1 and any(index.dtype == torch.bool for index in indices)
    if operation in _CHECKED_ON_THE_HOST:
        return True
    return bool(
        {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*operation.tags}
    )


def _caller() -> str:
    """Describe the innermost line of the stack that is outside torch and this file."""
    torch_folder = Path(torch.__file__).parent
    frame = next(
        frame
        for frame in reversed(traceback.extract_stack())
        if frame.filename != __file__ and not Path(frame.filename).is_relative_to(torch_folder)
    )
    return f"line {frame.lineno} of {Path(frame.filename).name}"
