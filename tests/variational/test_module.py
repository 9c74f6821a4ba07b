"""The public interface."""

import copy
import re
import subprocess
import sys

import pytest
import safetensors.torch
import torch
from helpers import ROOT, mean_gradient
from torch import nn
from torch.utils.checkpoint import checkpoint

import vinn_cli.variational
from vinn_cli.compose.overrides import resolve
from vinn_cli.variational import GaussPrior, LaplacePrior, SpikeSlabPrior, UniformPrior, Variational

POSTERIORS = ["delta", "gauss", "dropout", "spike_slab"]


def test_the_documented_example_runs_without_hydra_or_speech():
    page = (ROOT / "docs/recogniser/python.md").read_text().partition("## Any")[2]
    checks = """
import sys
assert not {"hydra", "omegaconf", "torchaudio", "soundfile", "vinn_cli.data"} & set(sys.modules)
assert 0 < left < 600 and (model(x)[0] - y).square().mean() < 0.1 * y.var()
"""
    subprocess.run(
        [sys.executable, "-c", re.search(r"```python\n(.*?)```", page, re.S)[1] + checks],
        check=True,
    )


def test_the_public_names():
    names = ["GaussPrior", "LaplacePrior", "SpikeSlabPrior", "UniformPrior", "Variational"]
    assert set(vinn_cli.variational.__all__) == {
        *names,
        "Noise",
        "Posterior",
        "Prior",
        "FitData",
        "PostHocPosterior",
    }


def test_its_defaults_are_the_command_line_s():
    spikes, prior = resolve({"posterior": "spike_slab", "prior": "spike_slab"}), SpikeSlabPrior()
    assert spikes.prior.options() == {"f": prior.f.item(), "l": prior.l.item()}
    dropout = Variational(nn.Linear(1, 1), "dropout")._posterior
    assert dropout.p()[0].item() == pytest.approx(resolve({"posterior": "dropout"}).posterior.p)
    sigma = Variational(nn.Linear(1, 1))._posterior.sigma()
    assert sigma[0].item() == pytest.approx(resolve({}).posterior.init_sigma)


def test_it_finds_the_mean_field_answer_for_linear_regression():
    x, noise, prior_var = torch.randn(40, 3).double(), 0.5, 0.2
    x[:, 1] += 0.8 * x[:, 0]
    y = x @ torch.tensor([1.0, -0.5, 0.0]).double() + noise * torch.randn(40)
    precision = x.T @ x / noise**2 + torch.eye(3) / prior_var
    model = Variational(nn.Linear(3, 1, bias=False).double(), prior=GaussPrior(0, prior_var))
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 / (1 + step / 60))
    for _ in range(3000):
        optimizer.zero_grad()
        ((model(x)[:, 0] - y).square().sum() / (2 * noise**2) + model.complexity()).backward()
        optimizer.step()
        schedule.step()
    mean = torch.linalg.solve(precision, x.T @ y / noise**2)
    torch.testing.assert_close(model.mean_module().weight[0], mean, atol=0.02, rtol=0)
    torch.testing.assert_close(
        model._posterior.sigma(), precision.diag().rsqrt(), atol=0, rtol=0.08
    )


@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU, nn.RNN])
def test_conversion_keeps_layers_directions_and_the_original(layer):
    module, x = layer(3, 4, num_layers=2, bidirectional=True), torch.randn(5, 2, 3)
    before = copy.deepcopy(module.state_dict())
    model = Variational(module).eval()
    torch.testing.assert_close(model(x)[0], module(x)[0])
    torch.testing.assert_close(model.mean_module()(x)[0], module(x)[0])
    torch.testing.assert_close(module.state_dict(), before)
    assert all(parameter.requires_grad for parameter in module.parameters())
    counted = [
        p for name, p in module.named_parameters() if layer is nn.GRU or "bias_hh" not in name
    ]
    assert model.prune(0) == sum(parameter.numel() for parameter in counted)


def test_one_draw_holds_for_a_whole_sequence():
    model, x = Variational(nn.LSTM(2, 3), init_sigma=0.3), torch.ones(200, 2)
    settled = model(x)[0][-2:]
    torch.testing.assert_close(settled[0], settled[1])
    assert not torch.allclose(settled, model(x)[0][-2:], atol=1e-3)


@pytest.mark.parametrize("posterior", POSTERIORS)
def test_predictions_follow_each_step_and_the_model_copies(posterior):
    model, x = Variational(nn.LSTM(2, 3), posterior), torch.randn(4, 2)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    before = model.eval()(x)[0]
    (model.train()(x)[0].sum() + model(x)[0].sum() + 0.01 * model.complexity()).backward()
    optimizer.step()
    twin = copy.deepcopy(model).eval()
    after = model.eval()(x)[0]
    assert not torch.allclose(before, after)
    torch.testing.assert_close(twin(x)[0], after)
    torch.testing.assert_close(model.mean_module()(x)[0], after)
    assert torch.equal(model.sample(x)[0], after) == (posterior == "delta")


def test_prediction_is_the_training_path_without_noise():
    model, x = Variational(nn.LSTM(2, 3, 2), sigma=1e-8), torch.randn(4, 2)
    torch.testing.assert_close(model.train()(x)[0], model.eval()(x)[0])


def test_tied_weights_get_one_draw_and_frozen_ones_none():
    class Difference(nn.Module):
        def __init__(self):
            super().__init__()
            self.one, self.two, self.frozen = (nn.Linear(3, 3, bias=False) for _ in range(3))
            self.two.weight = self.one.weight
            self.frozen.requires_grad_(False)

        def forward(self, x):
            return self.one(x) - self.two(x), self.frozen(x)

    module, x = Difference(), torch.randn(2, 3)
    model = Variational(module, init_sigma=1.0)
    assert model.prune(0) == 9
    assert model(x)[0].eq(0).all()
    assert model(x)[1].equal(module.frozen(x))
    plain = model.mean_module()
    assert plain.one.weight is plain.two.weight and not plain.frozen.weight.requires_grad


@pytest.mark.parametrize(
    ("posterior", "threshold"), [("delta", 0.1), ("gauss", 1.5), ("spike_slab", 0.2)]
)
def test_pruned_weights_stay_zero_under_momentum_and_through_saving(posterior, threshold):
    model, x = Variational(nn.Linear(20, 1), posterior), torch.eye(20)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for step in range(6):
        if step == 3:
            left = model.prune(threshold)
        optimizer.zero_grad()
        (model(x).sum() + model.complexity()).backward()
        optimizer.step()
    restored = Variational(nn.Linear(20, 1), posterior)
    restored.load_state_dict(model.state_dict())
    assert 0 < left < 21
    assert sum(p.count_nonzero() for p in restored.mean_module().parameters()) == left


@pytest.mark.parametrize("prior", [UniformPrior, GaussPrior, LaplacePrior])
@pytest.mark.parametrize(
    "options", [{"posterior": "delta"}, {"sigma": 0.1}, {"estimator": "fisher"}]
)
def test_every_pairing_has_a_differentiable_cost(prior, options):
    model = Variational(nn.Linear(3, 2), prior=prior(), **options)
    (model.complexity() + model(torch.ones(3)).sum() + model.complexity()).backward()
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.requires_grad)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Variational(nn.ReLU()), "no trainable"),
        (lambda: Variational(nn.Linear(1, 1), "normal"), "posterior must be"),
        (lambda: Variational(nn.Linear(1, 1), sigma=-1), "sigma must"),
        (lambda: Variational(nn.Linear(1, 1), "gauss", SpikeSlabPrior()), "together"),
        (lambda: Variational(nn.Linear(1, 1), "spike_slab", GaussPrior()), "together"),
        (lambda: Variational(nn.Linear(1, 1), "ivon"), "an optimiser of its own"),
        (lambda: Variational(nn.DataParallel(nn.Linear(1, 1))), "DataParallel"),
        (lambda: Variational(nn.Linear(1, 1))._replicate_for_data_parallel(), "DataParallel"),
        (lambda: GaussPrior(var=float("nan")), "var must"),
        (lambda: SpikeSlabPrior(f=1), "f must"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def gradient_of(model, x):
    model.zero_grad()
    model(x).sum().backward()
    return mean_gradient(model)


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing_inside_is_refused_and_around_is_right(reentrant):
    class Recomputing(nn.Sequential):
        def forward(self, x):
            return checkpoint(super().forward, x, use_reentrant=reentrant)

    layers, x = (nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)), torch.randn(5, 3, requires_grad=True)
    with pytest.raises(ValueError, match="activation checkpointing"):
        gradient_of(Variational(Recomputing(*layers)), x)
    model = Variational(nn.Sequential(*layers))
    torch.manual_seed(1)
    checkpoint(model, x, use_reentrant=reentrant).sum().backward()
    around = mean_gradient(model)
    torch.manual_seed(1)
    torch.testing.assert_close(around, gradient_of(model, x))


@pytest.mark.parametrize("posterior", POSTERIORS)
def test_a_padding_row_stays_zero(posterior):
    model, x = Variational(nn.Embedding(4, 3, padding_idx=2), posterior), torch.arange(4)
    optimizer = torch.optim.Adam(model.parameters(), 0.1)
    for _ in range(3):
        optimizer.zero_grad()
        (model(x).sum() + model.complexity()).backward()
        optimizer.step()
    assert not model(x)[2].any() and not model.eval()(x)[2].any() and model(x)[1].any()


def test_a_layer_used_twice_and_weight_norm():
    layer, x = nn.Linear(3, 3), torch.randn(2, 3)
    normed = nn.utils.parametrizations.weight_norm(nn.Linear(3, 3))
    for module in (nn.Sequential(layer, nn.Tanh(), layer), normed):
        module(x).sum().backward()
        expected = torch.cat([parameter.grad.flatten() for parameter in module.parameters()])
        model = Variational(module, "delta")
        for _ in range(2):
            torch.testing.assert_close(gradient_of(model, x), expected)
    with pytest.warns(FutureWarning), pytest.raises(ValueError, match="parametrizations"):
        Variational(nn.utils.weight_norm(nn.Linear(3, 3)))


@pytest.mark.parametrize("posterior", ["delta", "gauss"])
def test_a_half_precision_cost_is_finite(posterior):
    module = nn.Linear(400, 400)
    half, full = (
        Variational(m, posterior).complexity() for m in (copy.deepcopy(module).half(), module)
    )
    assert half.item() == pytest.approx(full.item(), rel=0.01)


def test_the_parameters_are_the_trained_blocks_in_their_shapes():
    module = nn.Sequential(
        nn.Linear(3, 2), nn.BatchNorm1d(2), nn.Linear(2, 4).requires_grad_(False)
    )
    model, restored = Variational(module), Variational(module)
    assert sorted(p.shape for p in model.parameters()) == [(2,), (2,), (2,), (2, 3), (12,)]
    matrices = [parameter for parameter in model.parameters() if parameter.ndim == 2]
    model(torch.randn(5, 3)).square().sum().backward()
    torch.optim.Muon(matrices).step()
    assert not torch.equal(model.mean_module()[0].weight, module[0].weight)
    state = model.state_dict()
    assert "_module.1.running_mean" in state and "_module.0.weight" not in state
    restored.load_state_dict(state)
    torch.testing.assert_close(
        restored.mean_module().state_dict(), model.mean_module().state_dict()
    )


@pytest.mark.parametrize("release", ["36d6abc", "4ee801a", "fdc0f3b"])
@pytest.mark.parametrize("posterior", ["delta", "gauss", "spike_slab"])
def test_a_released_state_dict_loads(release, posterior):
    stored = safetensors.torch.load_file(ROOT / f"tests/variational/stored/{release}.safetensors")
    prefix = f"{posterior}/state/"
    parent = nn.ModuleDict({"inner": Variational(nn.LSTM(2, 3), posterior)}).eval()
    parent.load_state_dict(
        {key.replace(prefix, "inner."): stored[key] for key in stored if key.startswith(prefix)}
    )
    model = parent["inner"]
    torch.testing.assert_close(model(torch.ones(4, 2))[0], stored[f"{posterior}/output"])
    expected = stored[f"{posterior}/complexity"].item()
    assert model.complexity().item() == pytest.approx(expected, rel=1e-4)


def test_any_distribution_is_a_prior():
    module = nn.Linear(30, 30)
    estimated = Variational(module, prior=torch.distributions.Normal(0, 0.2))
    mean = sum(estimated.complexity().item() for _ in range(200)) / 200
    assert mean == pytest.approx(
        Variational(module, prior=GaussPrior(0, 0.04)).complexity().item(), rel=0.005
    )
