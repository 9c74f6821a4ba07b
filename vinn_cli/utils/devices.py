"""Choosing a working device from `trainer.device`, and helpers for using a GPU."""

import functools
import logging

import numpy as np
import torch

from vinn_cli.utils.errors import UserError, first_line
from vinn_cli.utils.memory_budget import Budget

log = logging.getLogger(__name__)

# Each run needs a second CUDA stream of its own. torch has 32 of those, and scoring takes one.
MOST_RUNS_ON_A_GPU = 31
_BUDGETED_SHARE = 0.85  # the rest is for scoring, and for what the estimates miss


def gpu_or_cpu(asked: str) -> torch.device:
    """Return the device that was asked for. `auto` gives a GPU if a working one exists."""
    if asked == "cpu" or (asked == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    name = "cuda" if asked == "auto" else asked
    problem = _gpu_problem(name)
    if problem is None:
        index = torch.device(name).index
        return torch.device("cuda", torch.cuda.current_device() if index is None else index)
    if asked != "auto":
        raise UserError(f"trainer.device={asked}, but {problem}: use trainer.device=cpu")
    log.warning("using the CPU, because %s", problem)
    return torch.device("cpu")


@functools.cache
def gpu_budget(device: torch.device) -> Budget:
    """Return a budget for the GPU memory that was free when this process first asked."""
    free, _ = torch.cuda.mem_get_info(device)
    return Budget(_BUDGETED_SHARE * free)


def uploaded(values: np.ndarray, device: torch.device) -> torch.Tensor:
    tensor = torch.from_numpy(values)
    if device.type == "cuda":
        tensor = tensor.pin_memory()  # else the copy waits for all that the GPU has yet to do
    return tensor.to(device, non_blocking=True)


def _gpu_problem(name: str) -> str | None:
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if int(name.partition(":")[2] or 0) >= gpus:
        return f"torch finds only {gpus} GPU(s)" if gpus else "torch finds no GPU"
    try:
        torch.ones(1, device=name).add(1).item()
    except RuntimeError as error:
        return f"torch cannot drive this GPU ({first_line(error)})"
    return None
