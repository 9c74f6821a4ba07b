"""How large a finished run's gradients are, and so how often an update would meet a guard.

Usage: python -m recipes.paper.gradients RUN [data.root=DIR]
"""

import sys
from pathlib import Path

import numpy as np

from vinn_cli.compose.overrides import amend
from vinn_cli.data.prepared import prepare
from vinn_cli.evaluation.stored_run import StoredRun
from vinn_cli.model.learner import DESCRIPTION
from vinn_cli.runs.folder import RunFolder
from vinn_cli.training.dataset import build_dataset
from vinn_cli.utils.spreadsheet import table_text

LIMITS = np.array([10, 30, 100])


def weights_beyond_limits(run: StoredRun) -> np.ndarray:
    """[training utterances, limits], each utterance with a draw of its own."""
    with run.loaded() as loaded:
        corpus = prepare(run.settings.data, run.settings.features)
        learner = loaded.learner_for("this")
        noise, counts = learner.noise(DESCRIPTION), []
        for example in build_dataset(learner, corpus).train:
            model = learner.model(noise)
            gradient = model.engine.loss_and_gradient(
                model.weights, model.batch([example])
            ).gradient
            counts.append((gradient.abs().numpy() > LIMITS[:, None]).sum(axis=1))
    return np.array(counts)


def main(path: str, *words: str) -> None:
    folder = RunFolder(Path(path))
    settings = amend(folder.read_settings(), words)
    counts = weights_beyond_limits(StoredRun(folder, settings, False))
    rows = [
        {
            "limit": limit,
            "share_of_updates": round(np.mean(own > 0), 4),
            "mean_weights_an_update": round(own.mean(), 2),
        }
        for limit, own in zip(LIMITS, counts.T, strict=True)
    ]
    print(table_text(rows, ","), end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
