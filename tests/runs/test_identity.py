import pytest

from vinn_cli.compose.overrides import resolve
from vinn_cli.runs.identity import Identity

BASE = Identity.of(resolve({}), "corpus")


@pytest.mark.parametrize(
    "overrides",
    [
        {"row": "adaptive_weight_noise"},
        {"runs_dir": "elsewhere", "trainer.threads": 4, "trainer.device": "cpu"},
        {"trainer.max_epochs": 999, "trainer.patience": 999},
    ],
)
def test_what_does_not_decide_a_result_leaves_its_identity(overrides):
    assert Identity.of(resolve(overrides), "corpus") == BASE


@pytest.mark.parametrize(
    "overrides",
    [{"seed": 1}, {"prior.mean": 0}, {"trainer.schedule_epochs": 7}, {"features.stack": 2}],
)
def test_what_decides_a_result_changes_it(overrides):
    assert Identity.of(resolve(overrides), "corpus") != BASE


def test_the_corpus_is_part_of_it():
    assert Identity.of(resolve({}), "another") != BASE
