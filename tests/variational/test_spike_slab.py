import math

import numpy as np
import pytest
import torch
from helpers import cost, slopes
from scipy import integrate, stats

from vinn_cli.variational import SpikeSlabPrior
from vinn_cli.variational.groups import group_of_each_weight
from vinn_cli.variational.noise import Noise
from vinn_cli.variational.spike_slab import SpikeSlabPosterior

# m, sigma, l, f, alpha, KL
REFERENCE = [
    ([0], 1, 1, 0.5, 1.414213562, 0.05479379323),
    ([0.5], 0.3, 1, 0.5, 0.9732168664, 0.452934416),
    ([0.2], 0.075, 3, 0.2, 0.03861263069, 1.274583591),
    ([0.3, -0.4], 0.5, 2, 0.3, 0.6675435283, 0.2135099601),
    ([0.1, -0.2, 0.3, 0, 0.25], 0.2, 1.5, 0.1, 5.561322716, 2.170821922),
]


def one_group(m, sigma, scale=3.0, f=0.2, dtype=torch.float64):
    m = torch.as_tensor(m, dtype=dtype)
    return SpikeSlabPosterior(m, SpikeSlabPrior(f, scale), [(len(m), 1)], init_sigma=sigma)


@pytest.mark.parametrize(("m", "sigma", "scale", "f", "alpha", "kl"), REFERENCE)
def test_reference_values(m, sigma, scale, f, alpha, kl):
    posterior = one_group(m, sigma, scale, f)
    assert posterior.spike_probability().item() == pytest.approx(alpha / (1 + alpha), rel=1e-8)
    assert cost(posterior).item() == pytest.approx(kl, rel=1e-8)


@pytest.mark.parametrize(("m", "sigma"), [([0.4], 0.2), ([-0.05], 0.1), ([0.3, -0.1], 0.15)])
def test_kl_and_mean_match_integration_of_the_definition(m, sigma):
    axis = np.linspace(-3, 3, 1201)
    grid = np.stack(np.meshgrid(*[axis] * len(m), indexing="ij"), axis=-1)

    def integral(values):
        for _ in m:
            values = integrate.trapezoid(values, axis)
        return values

    log_tilt, spike_tilt = (
        stats.norm(m, sigma).logpdf(grid).sum(-1),
        stats.norm(m, sigma).pdf(0).prod(),
    )
    slab = 0.8 * np.exp(log_tilt + stats.norm(0, 1 / 3).logpdf(grid).sum(-1))
    z = 0.2 * spike_tilt + integral(slab)
    kl = (
        0.2 * spike_tilt * math.log(spike_tilt / z) + integral(slab * (log_tilt - math.log(z)))
    ) / z
    posterior = one_group(m, sigma)
    assert cost(posterior).item() == pytest.approx(kl, rel=1e-6)
    assert posterior.expected_weights()[0].item() == pytest.approx(
        integral(slab * grid[..., 0]) / z
    )


@pytest.mark.parametrize("size", [1, 64, 4096])
@pytest.mark.parametrize("spread", [0, 1e-3, 0.1, 10])
@pytest.mark.parametrize("sigma", [1e-5, 0.075, 10])
def test_finite_at_any_width(size, spread, sigma):
    posterior = one_group(spread * torch.randn(size), sigma, dtype=torch.float32)
    assert -1e-3 < cost(posterior) < math.inf
    assert all(
        g.isfinite().all()
        for g in slopes(posterior.draw(Noise()).sum() + cost(posterior), posterior)
    )


def test_kl_gradient_matches_finite_differences():
    m, sigma = np.array([0.3, -0.1, 0.2]), 0.15
    posterior = one_group(m, sigma)
    by_m, by_log_sigma = slopes(cost(posterior), posterior)

    def slope(dm, dlog):
        up, down = (one_group(m + s * dm, sigma * math.exp(s * dlog)) for s in (1e-6, -1e-6))
        return (cost(up) - cost(down)).item() / 2e-6

    assert by_m.tolist() == pytest.approx([slope(step, 0) for step in np.eye(3)], rel=1e-5)
    assert by_log_sigma.item() == pytest.approx(slope(0, 1), rel=1e-5)


def test_draws_have_the_posterior_moments_and_the_gate_has_a_gradient():
    count, m, sigma = 200_000, 0.2, 0.15
    prior, c = SpikeSlabPrior(0.4, 3.0), 1 + 9 * sigma**2
    posterior = SpikeSlabPosterior(
        torch.full([2 * count], m), prior, [(2, count)], init_sigma=sigma
    )
    draw = posterior.draw(Noise())
    drawn = draw.view(2, count)
    off = drawn[0] == 0
    assert (off == (drawn[1] == 0)).all()
    assert off.float().mean().item() == pytest.approx(
        posterior.spike_probability()[0].item(), abs=0.005
    )
    assert drawn[0, ~off].mean().item() == pytest.approx(m / c, abs=0.002)
    assert drawn[0, ~off].std().item() == pytest.approx(sigma / math.sqrt(c), abs=0.002)
    # Straight through is unbiased for a linear loss.
    expected = torch.autograd.grad(posterior.expected_weights().sum(), list(posterior.parameters()))
    for estimate, exact in zip(slopes(draw.sum(), posterior), expected, strict=True):
        assert estimate.mean().item() == pytest.approx(exact.mean().item(), abs=0.01)


@pytest.mark.parametrize("size", [16, 256, 4096])
@pytest.mark.parametrize("spread", [0.01, 0.1, 1])
def test_gates_start_open_at_any_width(size, spread):
    posterior = SpikeSlabPosterior(spread * torch.randn(size * 5), SpikeSlabPrior(), [(size, 5)])
    assert posterior.spike_probability().max() < 0.05


def test_a_row_is_the_weights_that_leave_one_unit():
    shapes = [(2, 3), (2,), (2, 2, 2)]
    assert group_of_each_weight(shapes, "rows").tolist() == [
        0,
        1,
        2,
        0,
        1,
        2,
        3,
        4,
        5,
        5,
        6,
        6,
        5,
        5,
        6,
        6,
    ]
    assert group_of_each_weight(shapes, "weights").tolist() == list(range(16))


def test_pruning_removes_whole_groups_and_their_cost():
    m = torch.tensor([0.9, 0.01, 0.8, -0.02]).double()
    posterior = SpikeSlabPosterior(m, SpikeSlabPrior(), [(2, 2)], init_sigma=0.1)
    assert posterior.summary()["groups_off"] == 0.5
    posterior.prune(posterior.survivors_at(0.5))
    assert posterior.kept.tolist() == [True, False, True, False]
    assert cost(posterior).item() == pytest.approx(cost(one_group([0.9, 0.8], 0.1)).item())
