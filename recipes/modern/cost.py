"""The processor time of a row under protocol=modern on minilibri, in epochs of protocol=paper.

The two take turns of an epoch each, so that a slow spell of the machine slows both.

Usage: python -m recipes.modern.cost [data.root=DIR]
"""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import torch

from vinn_cli.compose.overrides import resolve
from vinn_cli.compose.words import expand
from vinn_cli.config.base import Flat
from vinn_cli.data.prepared import count_hours, prepare
from vinn_cli.experiments.results import score_test_set
from vinn_cli.model.runtime import computing
from vinn_cli.model.scoring import sampled_error_loss
from vinn_cli.training.dataset import build_dataset, new_learner
from vinn_cli.training.loop import Training
from vinn_cli.training.sizing import sized

ROUNDS = 3


def training_of(protocol: str, changes: Flat) -> Training:
    row = {"protocol": protocol, "data": "minilibri", "row": "adaptive_weight_noise"}
    settings = resolve(row | changes)
    corpus = prepare(settings.data, settings.features)
    train = corpus.splits["train"]
    learner = new_learner(sized(settings, len(train), count_hours(train)), corpus)
    return Training(learner, build_dataset(learner, corpus))


def seconds_of(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


@torch.no_grad()
def score(training: Training) -> None:
    """What a run does after its last epoch."""
    score_test_set(training.learner, training.dataset)
    sampled_error_loss(training.learner, training.dataset.train)


def main(*words: str) -> None:
    (changes,) = expand(words)
    modern, paper = training_of("modern", changes), training_of("paper", changes)
    turns = [partial(next, training.epochs()) for training in (modern, paper)]
    for turn in turns:
        turn()  # the first may compile
    rounds = [[seconds_of(turn) for turn in turns] for _ in range(ROUNDS)]
    for ours, theirs in rounds:
        print(f"An epoch: modern {ours:.1f} s, paper {theirs:.1f} s")
    ratio = statistics.median(ours / theirs for ours, theirs in rounds)
    scoring = seconds_of(partial(score, modern)) / rounds[-1][1]
    epochs = modern.learner.settings.trainer.max_epochs
    assert isinstance(epochs, int)  # sized() has settled it
    print(f"A row: {epochs} x {ratio:.2f} + {scoring:.1f} = {epochs * ratio + scoring:.0f} epochs")


if __name__ == "__main__":
    with computing(threads=1):
        main(*sys.argv[1:])
