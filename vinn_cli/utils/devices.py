"""From `trainer.device` to a device that works, and what a GPU needs from its callers."""

import functools
import logging

import numpy as np
import torch

from vinn_cli.utils.errors import UserError, first_line
from vinn_cli.utils.memory_budget import Budget

log = logging.getLogger(__name__)

# Each needs a second stream of its own. torch has 32 of those, and scoring takes one.
MOST_RUNS_ON_A_GPU = 31
_BUDGETED_SHARE = 0.85  # the rest is for scoring, and for what the estimates miss


def gpu_or_cpu(asked: str) -> torch.device:
    """Under `auto`, a card if there is one."""
    if asked == "cpu" or (asked == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    name = "cuda" if asked == "auto" else asked
    problem = _card_problem(name)
    if problem is None:
        index = torch.device(name).index
        return torch.device("cuda", torch.cuda.current_device() if index is None else index)
    if asked != "auto":
        raise UserError(f"trainer.device={asked}, but {problem}: use trainer.device=cpu")
    log.warning("using the CPU, because %s", problem)
    return torch.device("cpu")


@functools.cache
def gpu_budget(device: torch.device) -> Budget:
    """Of the memory that was free when this process first asked."""
    free, _ = torch.cuda.mem_get_info(device)
    return Budget(_BUDGETED_SHARE * free)


def uploaded(values: np.ndarray, device: torch.device) -> torch.Tensor:
    tensor = torch.from_numpy(values)
    if device.type == "cuda":
        tensor = tensor.pin_memory()  # else the copy waits for all that the GPU has yet to do
    return tensor.to(device, non_blocking=True)


def _card_problem(name: str) -> str | None:
    cards = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if int(name.partition(":")[2] or 0) >= cards:
        return f"torch finds only {cards} GPU(s)" if cards else "torch finds no GPU"
    try:
        torch.ones(1, device=name).add(1).item()
    except RuntimeError as error:
        return f"torch cannot drive this GPU ({first_line(error)})"
    return None
