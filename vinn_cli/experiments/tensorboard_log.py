"""Writes a run's history as TensorBoard curves."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from vinn_cli.runs.records import Epoch, History


@contextmanager
def tensorboard_curves(folder: Path, so_far: History) -> Iterator[Callable[[Epoch], None]]:
    """Yield a function that logs one epoch.

    The curves are first rewritten from the history, so that a resumed run shows each epoch once.
    """
    shutil.rmtree(folder, ignore_errors=True)
    with SummaryWriter(str(folder), flush_secs=10) as writer:

        def draw(line: Epoch) -> None:
            for name, value in line.flat().items():
                if name != "epoch" and value is not None:
                    writer.add_scalar(name, value, line.epoch)

        for line in so_far:
            draw(line)
        yield draw
