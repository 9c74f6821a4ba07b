"""From `trainer.device` to a device that works."""

import logging

import torch

from vinn_cli.errors import UserError, first_line

log = logging.getLogger(__name__)


def card_or_cpu(asked: str) -> torch.device:
    """Under `auto`, a card if there is one."""
    if asked == "cpu" or (asked == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    name = "cuda" if asked == "auto" else asked
    problem = _card_problem(name)
    if problem is None:
        return torch.device(name)
    if asked != "auto":
        raise UserError(f"trainer.device={asked}, but {problem}: use trainer.device=cpu")
    log.warning("using the CPU, because %s", problem)
    return torch.device("cpu")


def _card_problem(name: str) -> str | None:
    cards = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if int(name.partition(":")[2] or 0) >= cards:
        return f"torch finds only {cards} GPU(s)" if cards else "torch finds no GPU"
    try:
        torch.ones(1, device=name).add(1).item()
    except RuntimeError as error:
        return f"torch cannot drive this GPU ({first_line(error)})"
    return None
