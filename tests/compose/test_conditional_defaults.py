"""The values that a choice brings."""

import pytest

from vinn_cli.compose.groups import Groups
from vinn_cli.compose.overrides import resolve
from vinn_cli.compose.words import expand

LAYER = {"prior.scope": "layer"}
LATER = {
    "later/dropout": {"posterior": "dropout"},
    "later/ivon": {"posterior": "ivon"},
    "later/laplace": {"posterior": "laplace"},
    "later/layer_prior": LAYER,
    "later/spike_slab": {"posterior": "spike_slab", "prior": "spike_slab"},
    "later/swag": {"posterior": "swag"},
    "later/temperature": {"posterior": "temperature"},
}


def lab(folder, name, text):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(text)
    return Groups(folder)


@pytest.mark.parametrize("protocol", ["quick", "paper", "modern"])
@pytest.mark.parametrize("row", LATER)
def test_a_later_row_is_the_run_that_its_groups_give(row, protocol):
    settings = resolve({"row": row, "protocol": protocol})
    by_groups = resolve(LATER[row] | {"protocol": protocol})
    assert settings.as_plain() == by_groups.as_plain()
    assert (settings.row, settings.departures) == (by_groups.row, by_groups.departures) == (row, {})
    if point := by_groups.point_estimate:
        (overrides,) = expand(point.command.split()[2:])
        assert point.as_plain() == resolve(overrides).as_plain()
        assert (point.row, point.departures) == ("maximum_likelihood", {})


def test_a_star_gives_the_papers_ten_and_a_later_row_is_pointed_to(vinn):
    assert len(expand(["row=glob(*)"], multirun=True)) == 10
    assert [job["row"] for job in expand(["row=glob(later/*)"], multirun=True)] == list(LATER)
    assert "row=later/dropout" in vinn("train", "row=dropout").err


def test_each_row_is_still_that_row_with_moderns_values():
    for job in expand(["row=glob(*)", "protocol=modern"], multirun=True):
        settings = resolve(job)
        assert (settings.row, settings.departures) == (job["row"], {})
    papers = resolve({"protocol": "modern", "row": "weight_noise", "posterior.sigma": 0.075})
    assert (papers.row, papers.departures) == (None, {"posterior.sigma": 0.075})


def test_a_default_that_follows_a_typed_setting_is_no_departure():
    typed = {"trainer.schedule_epochs": 7, "optimizer": "sgd", "optimizer.lr": 0.5}
    assert resolve(typed | {"trainer.batch_size": 4}).departures == typed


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


@pytest.mark.parametrize("protocol", ["quick", "modern"])
def test_a_users_row_keeps_its_values(tmp_path, protocol):
    text = "# @package _global_\nprior: {scope: layer}\noptimizer: {lr: 0.5}\n"
    groups = lab(tmp_path, "row/mine.yaml", text)
    assert resolve({"row": "mine", "protocol": protocol}, groups).optimizer.lr == 0.5


def test_one_file_gives_a_protocol_a_default_for_one_method(tmp_path):
    groups = lab(
        tmp_path,
        "protocol/mine.yaml",
        """# @package _global_
defaults: [quick]
protocol:
  name: mine
  brings:
    - when: {posterior: dropout}
      values: {optimizer.lr: 0.25}
""",
    )
    dropout, other = (
        resolve({"protocol": "mine", "row": row}, groups) for row in ("later/dropout", "l2")
    )
    assert (dropout.optimizer.lr, other.optimizer.lr, dropout.departures) == (0.25, 0.003, {})


def test_a_rule_of_another_form_is_explained(tmp_path):
    groups = lab(tmp_path, "prior/mine.yaml", "name: uniform\nbrings: {optimizer.lr: 1}\n")
    with pytest.raises(ValueError, match=r"prior\.brings must be a list of rules"):
        resolve({"prior": "mine"}, groups)
