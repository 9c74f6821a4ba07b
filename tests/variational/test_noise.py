import itertools

import numpy as np
import pytest
import torch
from scipy import stats

from vinn_cli.backends.cpu.kernels.noise import CompiledNoise
from vinn_cli.variational.noise import Noise, threefry


def seeded(kind=Noise):
    return kind(torch.Generator().manual_seed(0))


def test_threefry_gives_its_published_answer():
    assert np.concatenate(threefry((0, 0), np.zeros(1, np.uint32))).tolist() == [
        0x6B200159,
        0x99BA4EFE,
    ]


@pytest.mark.usefixtures("each_processor")
@pytest.mark.parametrize("size", [1, 33, 40_000])
def test_the_kernel_makes_the_same_numbers(size):
    fast, plain = (seeded(kind).normal(torch.empty(size)) for kind in (CompiledNoise, Noise))
    torch.testing.assert_close(fast, plain, atol=2e-5, rtol=0)


def test_draws_are_normal_independent_and_repeatable():
    like, noise = torch.empty(400_001), seeded()
    one, two = (noise.normal(like).double().numpy() for _ in range(2))
    assert stats.kstest(one, "norm").pvalue > 0.01
    assert stats.kurtosis(one) == pytest.approx(0, abs=0.03)
    for left, right in [(one, two), (one[1:], one[:-1]), (one[:200_000] ** 2, one[200_001:] ** 2)]:
        assert abs(np.corrcoef(left, right)[0, 1]) < 0.008
    assert (seeded().normal(like).numpy() == one).all()


def test_keys_drawn_ahead_are_those_drawn_one_at_a_time():
    single = seeded()
    assert list(itertools.islice(seeded().keys(), 200)) == [single.next_key() for _ in range(200)]
