"""`protocol=modern`, and its parts in a run."""

from pathlib import Path

import pytest
from helpers import fingerprint, only_run, rate_for, read_history, read_result

from vinn_cli.backends.reference.update import Objective
from vinn_cli.compose.groups import Groups
from vinn_cli.compose.overrides import resolve
from vinn_cli.experiments import experiment
from vinn_cli.features.augmentation import Augmenter
from vinn_cli.training.sizing import sized

MODERN = ["protocol=modern", "model.layers=1"]


@pytest.mark.parametrize("row", Groups().options("row"))
def test_every_row_learns_on_the_kernels(train, tmp_path, row):
    # IVON's validation loss can rise over the first three epochs before it falls.
    outcome = train(
        *MODERN,
        f"row={row}",
        *rate_for(row, 0.08),
        "decoding.lm_beside=false",
        "trainer.max_epochs=12",
    )
    assert outcome.status == 0 and "set aside" not in outcome.err
    run = Path(outcome.out.strip().rpartition(": ")[2])
    first, *_, last = read_history(run)
    assert float(last["valid_loss"]) < float(first["valid_loss"])
    assert read_result(run)["row"] == row


@pytest.mark.parametrize(
    ("utterances", "hours", "batch", "epochs"),
    [
        (40, 1 / 6, 1, 140),
        (430, 0.3, 4, 120),
        (3696, 3, 8, 60),
        (6000, 5, 8, 50),
        (9, 0.001, 1, 200),
    ],
)
def test_the_batch_and_the_schedule_follow_the_corpus(utterances, hours, batch, epochs):
    trainer = sized(resolve({"protocol": "modern"}), utterances, hours).trainer
    assert (trainer.batch_size, trainer.schedule_epochs, trainer.max_epochs) == (
        batch,
        epochs,
        epochs,
    )


@pytest.mark.parametrize(
    ("typed", "batch"),
    [({}, 8), ({"trainer.batch_size": 2}, 2), ({"trainer.batch_size": "auto"}, 3)],
)
def test_ivon_keeps_the_batch_that_its_rate_suits_on_a_small_corpus(typed, batch):
    settings = resolve({"protocol": "modern", "row": "later/ivon"} | typed)
    assert sized(settings, utterances=395, hours=0.2).trainer.batch_size == batch


@pytest.mark.parametrize(
    ("hours", "typed", "layers", "cells"),
    [
        (1 / 6, {}, 3, 128),
        (0.49, {}, 3, 128),
        (0.5, {}, 4, 112),
        (5, {"model": "rnn"}, 4, 112),
        (5, {"model.layers": 3}, 3, 128),
        (1 / 6, {"model.layers": 4}, 4, 112),
        (5, {"model.size": 64}, 4, 64),
    ],
)
def test_the_network_follows_the_corpus_unless_it_is_typed(hours, typed, layers, cells):
    model = sized(resolve({"protocol": "modern"} | typed), 1000, hours).model
    assert (model.layers, model.size) == (layers, cells)


def test_a_run_stores_the_depth_that_auto_gave_it(train, vinn, tmp_path):
    train("protocol=modern", "model.layers=auto", "trainer.max_epochs=1")
    run = only_run(tmp_path / "runs")
    assert read_result(run)["settings"]["model"]["layers"] == 3
    config = run / "config.yaml"
    config.write_text(config.read_text().replace("layers: 3", "layers: auto"))
    outcome = vinn("evaluate", run)
    assert outcome.status != 0 and "hold auto" in outcome.err


def test_a_warm_start_keeps_its_depth_on_a_small_corpus(train, tmp_path):
    short = ["protocol=modern", "trainer.max_epochs=1", "decoding.lm_beside=false"]
    train(*short, "model.layers=4", runs="source")
    train(*short, f"trainer.init_from={only_run(tmp_path / 'source')}")
    assert read_result(only_run(tmp_path / "runs"))["settings"]["model"]["layers"] == 4


def test_the_complexity_weight_follows_the_network_and_warms_up(train, tmp_path, monkeypatch):
    weights, share = [], Objective.complexity_share

    def noting(objective, batch):
        weights.extend([objective.complexity_weight] * (objective.utterances == 24))
        return share(objective, batch)

    monkeypatch.setattr(Objective, "complexity_share", noting)
    train(*MODERN, "trainer.complexity_warmup=4", "trainer.max_epochs=5", "trainer.batch_size=24")
    result = read_result(only_run(tmp_path / "runs"))
    whole = 0.4 * result["train_labels"] / result["weights"]
    assert result["complexity_weight"] == pytest.approx(whole)
    assert weights == pytest.approx([whole * part for part in (0.25, 0.5, 0.75, 1, 1)])


def test_only_training_is_augmented_and_anew_in_each_epoch(train, monkeypatch):
    seen, augment = [], Augmenter.__call__

    def noting(augmenter, features, is_long_enough):
        seen.append((features.tobytes(), augment(augmenter, features, is_long_enough)))
        return seen[-1][1]

    monkeypatch.setattr(Augmenter, "__call__", noting)
    assert train(*MODERN).status == 0
    assert len({before for before, _ in seen}) == 24
    assert len(seen) == len({after.tobytes() for _, after in seen}) == 3 * 24


@pytest.mark.parametrize("row", ["adaptive_weight_noise", "later/ivon"])
def test_a_resumed_run_ends_with_the_same_bits(train, tmp_path, row):
    words = [*MODERN, f"row={row}", *rate_for(row, 0.08), "trainer.complexity_warmup=3"]
    train(*words, "trainer.max_epochs=1")
    assert "Resuming after epoch 1" in train(*words).err
    train(*words, runs="whole")
    assert fingerprint(only_run(tmp_path / "runs")) == fingerprint(only_run(tmp_path / "whole"))


def test_what_cepstra_cannot_have_is_refused_with_the_way_on(train):
    assert "add augment.warp=0 augment.frequency_masks=0" in train(*MODERN, "features=mfcc").err
    assert (
        train(*MODERN, "features=mfcc", "augment.warp=0", "augment.frequency_masks=0").status == 0
    )


def test_quick_points_to_modern_on_more_than_an_hour(train, monkeypatch):
    assert "protocol=modern" not in train().err
    monkeypatch.setattr(experiment, "count_hours", lambda examples: 1.5)
    assert train().err.count("protocol=modern") == 1
    assert "protocol=modern" not in train(*MODERN).err
