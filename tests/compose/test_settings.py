import subprocess
import sys

import pytest
import yaml

from vinn_cli.compose.overrides import resolve
from vinn_cli.compose.words import expand

SIGMA = {"name": "gauss", "sigma": 0.075}
ROWS = {
    "adaptive_l1": ({"name": "delta"}, {"name": "laplace"}),
    "adaptive_l2": ({"name": "delta"}, {"name": "gauss"}),
    "adaptive_mean_l2": ({"name": "delta"}, {"name": "gauss", "var": 0.1}),
    "l2": ({"name": "delta"}, {"name": "gauss", "mean": 0, "var": 0.1}),
    "maximum_likelihood": ({"name": "delta"}, {"name": "uniform"}),
    "l1": ({"name": "delta"}, {"name": "laplace", "mean": 0, "b": 1 / 12}),
    "adaptive_mean_l1": ({"name": "delta"}, {"name": "laplace", "b": 1 / 12}),
    "weight_noise": (SIGMA, {"name": "uniform"}),
    "adaptive_prior_weight_noise": (SIGMA, {"name": "gauss"}),
    "adaptive_weight_noise": ({"name": "gauss"}, {"name": "gauss"}),
}


def settings_of(line):
    return resolve(expand(line.split())[0])


@pytest.mark.parametrize("row", ROWS)
def test_each_row_has_the_papers_values(row):
    settings = settings_of(f"row={row}")
    posterior = settings.posterior.model_dump(include={"name", "sigma"}, exclude_none=True)
    assert (posterior, settings.prior.model_dump(exclude_none=True, exclude={"scope"})) == ROWS[row]
    assert settings.row == row


@pytest.mark.parametrize(
    ("line", "row"),
    [
        ("posterior=gauss prior=gauss", "adaptive_weight_noise"),
        ("posterior=delta prior=laplace prior.mean=0 prior.b=1/12", "l1"),
        ("row=l2 prior.var=1", None),
        ("row=l2 prior=laplace", "adaptive_l1"),
        ("prior=gauss row=l2", "adaptive_l2"),
        ("row=weight_noise posterior=gauss", None),
        ("row=l2 prior.mean=null", "adaptive_mean_l2"),
    ],
)
def test_a_row_is_recognised_by_its_values_and_a_typed_group_stands_alone(line, row):
    assert settings_of(line).row == row


def test_what_is_typed_wins_over_the_protocol():
    settings = settings_of("model=lstm optimizer=adam protocol=paper trainer.batch_size=3")
    assert settings.model == settings_of("").model
    assert settings.optimizer == settings_of("").optimizer
    assert (settings.features.name, settings.trainer.batch_size) == ("spectrogram", 3)
    assert settings_of("model=mdlstm").features.name == "spectrogram"
    assert settings_of("features=fbank model=mdlstm").features.name == "fbank"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("prior.var=-1", "prior.var=-1"),
        ("prior.var=nan", "prior.var=nan"),
        ("prior=laplace prior.b=1/0", "prior.b"),
        ("+sed=3", "did you mean seed"),
        ("prior.b=1", "prior=gauss has no setting prior.b"),
        ("row=l3", "choose from adaptive_l1"),
        ("seed=0,1", "train -m"),
        ("seed=true", "seed="),
        ("seed", "key=value"),
        ("data=timit", "data.root=PATH"),
        ("trainer.batch_size=0", "trainer.batch_size=0"),
        ("trainer.complexity_weight=much", "'auto'"),
        ("posterior=spike_slab", "add prior=spike_slab"),
        ("prior=spike_slab", "add posterior=spike_slab"),
        ("model=mdlstm model.cells=[2]", "for each level"),
        ("hydra/launcher=ray", "no launcher 'ray'"),
        ("hydra.run.dir=x", "runs_dir"),
        ("--nonsense", "--help"),
        ("model.size=100000", "model.size=100000"),
        ("model.layers=1000", "model.layers=1000"),
        ("model.size=4096 model.layers=32", "the limit is 100,000,000"),
        ("features.stack=1000000000", "features.stack"),
        ("trainer.samples=1000000000", "trainer.samples"),
        ("-m seed=range(1000000)", "1,000,000 jobs"),
        ("-m seed=range(200) model.size=range(1,200)", "39,800 jobs"),
        ("posterior=spike_slab prior=spike_slab optimizer.sigma_space=linear", "sigma_space"),
        ("posterior=ivon optimizer=adam", "optimizer=ivon"),
        ("trainer.device=cuda:99", "trainer.device=cpu"),
        ("trainer.init_from=nowhere", "trainer.init_from"),
    ],
)
def test_a_mistake_is_refused_in_one_line_before_any_work(vinn, tmp_path, line, cause):
    outcome = vinn("train", *line.split())
    assert (outcome.status, outcome.out) == (1, "")
    assert cause in outcome.err and outcome.err.count("\n") == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["é (1)", "a,b", "it's", "x=y", "a~b", "${seed}", "1e3", "[a]"])
def test_paths_work_as_typed(vinn, tmp_path, name):
    outcome = vinn("train", "-m", "data=an4", f"data.root={name}", "--cfg", "job")
    (job,) = yaml.safe_load_all(outcome.out)
    assert job["data"]["root"] == str(tmp_path / name)


def test_a_tilde_is_the_home_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert settings_of("runs_dir=~/runs").runs_dir == tmp_path / "runs"


def test_flags_work_anywhere(vinn):
    outcome = vinn("train", "seed=1", "-m", "prior=gauss,laplace", "--cfg", "job", "model=rnn")
    jobs = [(job["seed"], job["prior"]["name"]) for job in yaml.safe_load_all(outcome.out)]
    assert jobs == [(1, "gauss"), (1, "laplace")]


def test_help_reports_and_mistakes_do_without_torch(trained):
    program = f"""
import contextlib, sys
from vinn_cli.main import COMMANDS, main
for command in COMMANDS:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
    for name in [name for name in sys.modules if name.startswith("vinn_cli.")]:
        del sys.modules[name]  # each command must import by itself
from vinn_cli.main import main
assert main(["train", "prior.var=-1"]) == main(["evaluate", "nowhere"]) == 1
assert main(["report", {str(trained["gauss"])!r}, "--plots", "figures"]) == 0
assert "torch" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "examples:" in done.stdout and "adaptive_mean_l1" in done.stdout


def test_cfg_says_where_each_value_came_from(vinn):
    out = vinn("train", "protocol=modern", "row=l2", "seed=3", "--cfg", "job").out
    for line in (
        "seed: 3  # typed",
        "  name: delta  # conf/row/l2.yaml",
        "  mean: 0.0  # conf/row/l2.yaml",
        "  var: 0.03  # a rule in conf/protocol/modern.yaml",
        "  stack: 3  # conf/features/fbank.yaml",
        "  threads: 1  # conf/config.yaml",
        "  batch_size: auto  # conf/protocol/modern.yaml; the corpus will settle it",
    ):
        assert line in out.splitlines()
    assert "found out" not in out
    warm = vinn("train", "trainer.init_from=english-small", "--cfg", "job").out
    assert "  layers: 4  # the source of the warm start" in warm
