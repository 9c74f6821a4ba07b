"""One whole training step (draw, forward, CTC, backward, update) for each contender."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from vinn_cli.config import Settings
from vinn_cli.networks.engine import Batch
from vinn_cli.recognition.recogniser import Recogniser
from vinn_cli.resolving.overrides import resolve
from vinn_cli.speech.cache import Recording
from vinn_cli.speech.corpus import Utterance
from vinn_cli.speech.features import feature_width
from vinn_cli.speech.prepared import Example, prepare
from vinn_cli.training.dataset import Dataset, build_dataset, new_recogniser
from vinn_cli.training.loop import Training

Step = Callable[[], object]

INPUTS, CELLS, CLASSES = 39, 64, 40
TRAINING_SET = 3696
# Small enough that no contender fits its one batch, which would change what a step costs.
RATE = 1e-7


def make_batch(lengths: Sequence[int], width: int, frames_a_label: int) -> Batch:
    random = np.random.default_rng(0)
    return Batch(
        [random.standard_normal((length, width), np.float32) for length in lengths],
        [random.integers(1, CLASSES, max(1, length // frames_a_label)) for length in lengths],
    )


def _settings(model: str, overrides: dict[str, Any]) -> Settings:
    chosen = {"protocol": "paper"} if model == "mdlstm" else {"features": "mfcc"}
    return resolve({"trainer.device": "cpu", **chosen, **overrides})


def real_training(model: str, changes: dict[str, Any] | None = None) -> Training:
    """On the bundled prompts, at the real learning rate, with no end."""
    settings = _settings(
        model, {"trainer.schedule_epochs": None, "trainer.patience": 10**6} | (changes or {})
    )
    corpus = prepare(settings.data, settings.features)
    recogniser = new_recogniser(settings, corpus)
    return Training(recogniser, build_dataset(recogniser, corpus))


def vinn_step(batch: Batch, model: str = "lstm", changes: dict[str, Any] | None = None) -> Step:
    """The trainer's own update, for adaptive weight noise unless `changes` say otherwise."""
    settings = _settings(model, {"trainer.batch_size": len(batch.labels)} | (changes or {}))
    standardiser = np.ones((2, feature_width(settings.features)), np.float32)
    recogniser = Recogniser(settings, [str(phone) for phone in range(1, CLASSES)], standardiser)
    example = Example(
        Utterance("", Path(), "", ("1",), "train"), Recording(batch.features[0], "", 0, "", 0, None)
    )
    dataset = Dataset([example] * TRAINING_SET, [], [], 0, 1.0)
    update = Training(recogniser, dataset).build_update()
    update.begin(recogniser.noise(0), RATE / settings.optimizer.lr)
    return lambda: update(batch)


def _padded_ctc(batch: Batch) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    inputs = pad_sequence([torch.from_numpy(features) for features in batch.features])
    targets = torch.from_numpy(np.concatenate(batch.labels))
    frames, labels = (torch.tensor([len(item) for item in column]) for column in batch)
    return inputs, lambda logits: nn.functional.ctc_loss(
        logits.log_softmax(2), targets, frames, labels, reduction="sum"
    )


def ivon_step(batch: Batch, cells: int = CELLS, layers: int = 1) -> Step:
    """Over a padded nn.LSTM: its fastest form, though padding leaks into the backward pass."""
    from ivon import IVON

    lstm, output = nn.LSTM(INPUTS, cells, layers, bidirectional=True), nn.Linear(2 * cells, CLASSES)
    optimizer = IVON([*lstm.parameters(), *output.parameters()], lr=RATE, ess=TRAINING_SET)
    inputs, loss_of = _padded_ctc(batch)

    def step() -> None:
        with optimizer.sampled_params(train=True):
            optimizer.zero_grad()
            (loss_of(output(lstm(inputs)[0])) / len(batch.labels)).backward()
        optimizer.step()

    return step


def blitz_step(batch: Batch) -> Step:
    """It has no bidirectional layer, so a second one reads the input reversed."""
    from blitz.modules import BayesianLinear, BayesianLSTM

    forward, backward = BayesianLSTM(INPUTS, CELLS), BayesianLSTM(INPUTS, CELLS)
    layers = [forward, backward, BayesianLinear(2 * CELLS, CLASSES)]
    optimizer = torch.optim.Adam(itertools.chain(*(x.parameters() for x in layers)), lr=RATE)
    inputs, loss_of = _padded_ctc(batch)
    inputs = inputs.transpose(0, 1)

    def step() -> None:
        optimizer.zero_grad()
        hidden = torch.cat([forward(inputs)[0], backward(inputs.flip(1))[0].flip(1)], dim=2)
        loss = loss_of(layers[-1](hidden).transpose(0, 1))
        complexity = sum(x.log_variational_posterior - x.log_prior for x in layers)
        (loss + complexity * len(batch.labels) / TRAINING_SET).backward()
        optimizer.step()

    return step


def matrix_product_step(library: str) -> Step:
    matrix = torch.randn(1024, 1024)
    out = torch.empty_like(matrix)
    if library == "torch":
        return lambda: torch.mm(matrix, matrix, out=out)
    return lambda: np.matmul(matrix.numpy(), matrix.numpy(), out=out.numpy())
