import pytest
import torch
from torch.nn import functional

from vinn_cli.kernels.rounded_linear import RoundedLinear


@pytest.mark.usefixtures("each_processor")
@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(1, 1, 1), (7, 25, 33), (205, 512, 64)])
def test_it_is_the_product_to_a_thousandth(rows, inputs, outputs):
    weight, bias, signal = (
        torch.randn(outputs, inputs),
        torch.randn(outputs),
        torch.randn(rows, inputs),
    )
    signal[:, 0] *= 300  # an outlier, as transformers have
    signal *= 10 ** torch.linspace(-8, 8, rows)[:, None]
    exact = functional.linear(signal.double(), weight.double())
    for added in (0 * bias, bias):
        error = RoundedLinear(weight, added)(signal) - exact - added
        assert (error.norm(dim=1) <= 1e-3 * exact.norm(dim=1) + 1e-6 * added.norm()).all()


def test_no_sum_overflows_and_damage_shows():
    signal = torch.ones(4, 4096)
    signal[1], signal[2, 0], signal[3, 5] = 0, torch.nan, torch.inf
    found = RoundedLinear(torch.stack([signal[0], -signal[0]]), torch.zeros(2))(signal)
    assert found[:2].flatten().tolist() == pytest.approx([4096, -4096, 0, 0], rel=1e-4)
    assert not found[2:].isfinite().any()
