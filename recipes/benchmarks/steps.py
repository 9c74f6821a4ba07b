"""One whole training step (draw, forward, CTC, backward, update) for each contender."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from vinn_cli.audio.seen_audio import NO_AUDIO
from vinn_cli.backends.base import Batch
from vinn_cli.backends.reference.update import Update
from vinn_cli.compose.overrides import resolve
from vinn_cli.config.settings import Settings
from vinn_cli.data.corpus import Utterance
from vinn_cli.data.prepared import Example, prepare
from vinn_cli.features.cache import Recording
from vinn_cli.features.extractor import extractor_of
from vinn_cli.model.learner import Learner
from vinn_cli.training.dataset import Dataset, build_dataset, new_learner
from vinn_cli.training.loop import Training

Step = Callable[[], object]

CLASSES = 40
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
    """Return an endless training on the bundled prompts, at the real learning rate."""
    settings = _settings(
        model, {"trainer.schedule_epochs": None, "trainer.patience": 10**6} | (changes or {})
    )
    corpus = prepare(settings.data, settings.features)
    learner = new_learner(settings, corpus)
    return Training(learner, build_dataset(learner, corpus))


def vinn_step(batch: Batch, model: str = "lstm", changes: dict[str, Any] | None = None) -> Step:
    return partial(vinn_update(batch, model, changes), batch)


def vinn_update(batch: Batch, model: str, changes: dict[str, Any] | None) -> Update:
    """Return the trainer's update, for adaptive weight noise unless `changes` say otherwise."""
    settings = _settings(model, {"trainer.batch_size": len(batch.labels)} | (changes or {}))
    standardiser = np.ones((2, extractor_of(settings.features).width), np.float32)
    learner = Learner(settings, [str(phone) for phone in range(1, CLASSES)], standardiser)
    example = Example(
        Utterance("", Path(), "", ("1",), "train"), Recording(batch.features[0], "", 0, "", 0, None)
    )
    dataset = Dataset([example] * TRAINING_SET, [], [], 0, 1.0, NO_AUDIO)
    update = Training(learner, dataset).build_update()
    update.begin(learner.noise(0), RATE / settings.optimizer.options()["lr"])
    return update


def _padded_ctc(batch: Batch, device: str) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    inputs = pad_sequence([torch.from_numpy(features) for features in batch.features]).to(device)
    targets = torch.from_numpy(np.concatenate(batch.labels)).to(device)
    frames, labels = (torch.tensor([len(item) for item in column]) for column in batch)
    return inputs, lambda logits: nn.functional.ctc_loss(
        logits.log_softmax(2), targets, frames, labels, reduction="sum"
    )


def _stock_network(
    batch: Batch, cells: int, layers: int, device: str = "cpu"
) -> tuple[list[nn.Parameter], Callable[[], Tensor]]:
    """Return the parameters and the loss of an nn.LSTM on padded input, its fastest form."""
    (inputs, loss_of), width = _padded_ctc(batch, device), batch.features[0].shape[1]
    lstm = nn.LSTM(width, cells, layers, bidirectional=True).to(device)
    output = nn.Linear(2 * cells, CLASSES).to(device)
    return [*lstm.parameters(), *output.parameters()], lambda: loss_of(
        output(lstm(inputs)[0]).float()
    )


def plain_step(batch: Batch, cells: int, layers: int, bfloat16: bool, device: str = "cpu") -> Step:
    """Return a step of a standard nn.LSTM with Adam, without weight noise."""
    parameters, loss = _stock_network(batch, cells, layers, device)
    optimizer = torch.optim.Adam(parameters, lr=RATE, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            value = loss()
        value.backward()
        optimizer.step()

    return step


def ivon_step(batch: Batch, cells: int, layers: int) -> Step:
    from ivon import IVON

    parameters, loss = _stock_network(batch, cells, layers)
    optimizer = IVON(parameters, lr=RATE, ess=TRAINING_SET)

    def step() -> None:
        with optimizer.sampled_params(train=True):
            optimizer.zero_grad()
            (loss() / len(batch.labels)).backward()
        optimizer.step()

    return step
