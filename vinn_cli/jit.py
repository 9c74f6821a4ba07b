"""Numba compilation, with the options that every kernel shares."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import torch

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba checks a cached kernel against the kernel's own file only. Naming the cache after the
# helpers too keeps an edit to them from leaving stale machine code in use.
_PACKAGE = Path(__file__).parent
_HELPERS = [Path(__file__), *sorted((_PACKAGE / "networks").rglob("*.py"))]
_HELPERS_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _HELPERS)).hexdigest()[:8]

# Neither flag lets the compiler assume finite values: a diverged run must still show its NaN.
_FAST_MATH = {"contract", "reassoc"}
# Python never calls a helper, and compiling its wrappers would take longer than the helper itself.
INLINING = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """Compile at the first call, for this processor, and cache the machine code on disk."""
    function.__qualname__ += f"_{_HELPERS_DIGEST}"
    kernel = numba.njit(
        cache=True, error_model="numpy", fastmath=_FAST_MATH, no_cfunc_wrapper=True
    )(function)
    return cast(Function, kernel)


def inlined(function: Function) -> Function:
    """A helper that is compiled into the kernels that call it."""
    helper = numba.njit(**INLINING, error_model="numpy", fastmath={"contract"})(function)
    return cast(Function, helper)


def runs_compiled(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype == torch.float32


def fused(formula: Callable[..., Any]) -> Callable[..., torch.Tensor]:
    """An arithmetic expression in vectors and scalars, with no gradient: one pass, if compiled."""
    kernel = compiled(formula)

    def apply(*operands: Any) -> torch.Tensor:
        if not runs_compiled(operands[0]):
            return formula(*operands)
        arrays = [
            x.detach().numpy() if isinstance(x, torch.Tensor) and x.ndim else np.float32(float(x))
            for x in operands
        ]
        return torch.from_numpy(kernel(*arrays))

    return apply
