"""Dropout and the prior for each layer, against independent answers."""

import pytest
import torch
from helpers import mean_gradient
from torch import nn
from torch.distributions import Laplace, Normal, kl_divergence

from vinn_cli.variational import GaussPrior, LaplacePrior, Variational


def test_dropout_is_dropout_of_the_inputs_and_spares_the_bias():
    layer, x = nn.Linear(6, 4), torch.eye(6)
    model = Variational(layer, "dropout", p=0.3)
    with torch.no_grad():
        draws = torch.stack([model(x) - layer.bias for _ in range(1000)])
        kept = draws.abs().amax(dim=2, keepdim=True) > 1e-6
        torch.testing.assert_close(draws, kept * layer.weight.T)
        assert kept.float().mean().item() == pytest.approx(0.7, abs=0.02)
        assert kept[:, :, 0].T.float().corrcoef().triu(1).abs().max() < 0.12
        torch.testing.assert_close(model.eval()(x), 0.7 * layer.weight.T + layer.bias)


def test_dropouts_cost_is_weight_decay_on_the_kept_share():
    layer = nn.Linear(6, 4)
    model = Variational(layer, "dropout", GaussPrior(0, 0.5), p=0.3)
    model.complexity().backward()
    expected = torch.cat([0.7 * layer.weight.flatten(), layer.bias]) / 0.5
    torch.testing.assert_close(mean_gradient(model), expected.detach())


@pytest.fixture
def module():
    module = nn.Sequential(nn.Linear(9, 7), nn.Linear(7, 5))
    module[1].weight.data = 5 * module[1].weight.data + 1
    return module


def test_each_block_gets_its_own_best_gauss_prior(module):
    expected = sum(
        kl_divergence(Normal(w, 0.1), Normal(w.mean(), (w.var(correction=0) + 0.01).sqrt())).sum()
        for w in module.parameters()
    )
    by_layer = Variational(module, prior=GaussPrior(scope="layer"), sigma=0.1).complexity()
    assert by_layer.item() == pytest.approx(expected.item(), rel=1e-5)
    assert by_layer < Variational(module, sigma=0.1).complexity()


def test_each_block_gets_its_own_best_laplace_prior(module):
    expected = -sum(
        Laplace(w.median(), (w - w.median()).abs().mean()).log_prob(w).sum()
        for w in module.parameters()
    )
    cost = Variational(module, "delta", LaplacePrior(scope="layer")).complexity()
    assert cost.item() == pytest.approx(expected.item(), rel=1e-5)


@pytest.mark.parametrize("prior", [GaussPrior, LaplacePrior])
def test_a_block_of_one_weight_does_not_collapse(prior):
    model = Variational(nn.Linear(9, 1), "delta", prior(scope="layer"))
    model.complexity().backward()
    _, width = model._posterior.prior.copies[1].buffers()
    assert width >= 1e-4 and mean_gradient(model).isfinite().all()
