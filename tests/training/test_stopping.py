import pytest

from vinn_cli.compose.overrides import resolve
from vinn_cli.runs.records import Epoch
from vinn_cli.training.schedule import Schedule
from vinn_cli.training.stopping import best, end

QUICK = resolve({"trainer.patience": 2}).trainer
PAPER = resolve({"protocol": "paper", "trainer.patience": 2}).trainer


def history(losses, errors, objectives=None, validated=True):
    columns = zip(losses, errors, objectives or [1] * len(losses), strict=True)
    return [
        Epoch(epoch, 0, 0, 0, objective, loss, error, None, {})
        if validated
        else Epoch(epoch, 0, loss, 0, objective, None, None, error, {})
        for epoch, (loss, error, objective) in enumerate(columns, start=1)
    ]


def best_epoch(lines, trainer):
    return best(lines, trainer).epoch


def test_quick_selects_on_error_and_paper_on_loss():
    lines = history([9, 5, 6], [50, 40, 30])
    assert (best_epoch(lines, QUICK), best_epoch(lines, PAPER)) == (3, 2)


def test_a_falling_loss_carries_a_run_across_the_plateau():
    lines = history([9, 8, 7, 6, 7], [100] * 5)
    assert end(lines, QUICK) is None
    assert best_epoch(lines, QUICK) == 4


def test_patience_counts_from_the_last_improvement():
    lines = history([9, 8, 8, 8, 1], [50, 50, 50, 50, 1])
    assert end(lines[:3], QUICK) is None
    assert end(lines, QUICK) == (4, "patience")


def test_a_falling_description_length_prolongs_only_a_run_without_validation():
    figures = [5] * 4, [50] * 4, [9, 8, 7, 6]
    assert end(history(*figures), PAPER) == (3, "patience")
    assert end(history(*figures, validated=False), PAPER) is None
    assert end(history(*figures), PAPER.model_copy(update={"stop_on": "any"})) is None


def test_without_validation_the_training_loss_selects():
    assert best_epoch(history([9, 4, 6], [50, 40, 30], validated=False), PAPER) == 2


def test_the_rate_holds_for_half_the_schedule_and_never_reaches_zero():
    shares = [Schedule(10).rate_share(epoch) for epoch in (1, 6, 7, 10, 50)]
    assert shares == pytest.approx([1, 1, 0.8, 0.2, 0.02])
    assert Schedule(None).rate_share(500) == 1
