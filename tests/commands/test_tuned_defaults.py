from pathlib import Path

import pytest

from recipes.methods import tune
from vinn_cli.resolving.groups import Groups
from vinn_cli.resolving.overrides import resolve

LAYER = {"prior.scope": "layer"}


@pytest.mark.parametrize("method", ["Dropout", "IVON", "Adaptive weight noise, by layer"])
def test_a_later_methods_defaults_won_its_search(method, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    assert resolve(tune.METHODS[method][0]) == resolve(tune.winners()[method])


def test_what_is_typed_wins_over_what_the_scope_brings():
    settings = resolve(LAYER | {"optimizer.lr": 0.5})
    assert settings.optimizer.lr == 0.5
    assert settings.posterior == resolve(LAYER).posterior != resolve({}).posterior


@pytest.mark.parametrize(
    "other",
    [{"protocol": "paper"}, {"row": "adaptive_l2"}, {"posterior.sigma": 0.1}, {"prior": "laplace"}],
)
def test_the_scope_brings_nothing_to_a_method_that_was_not_tuned(other):
    ours, plain = resolve(other | LAYER), resolve(other)
    assert (ours.posterior, ours.optimizer) == (plain.posterior, plain.optimizer)


def test_a_users_row_keeps_its_values(tmp_path):
    (tmp_path / "row").mkdir()
    (tmp_path / "row/mine.yaml").write_text(
        "# @package _global_\nprior: {scope: layer}\noptimizer: {lr: 0.5}\n"
    )
    assert resolve({"row": "mine"}, Groups(tmp_path)).optimizer.lr == 0.5
