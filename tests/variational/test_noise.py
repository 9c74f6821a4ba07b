import numba
import numpy as np
import pytest
import torch
from scipy import stats

from vinn_cli.variational.noise import fill_normal, standard_normal, threefry


@numba.njit
def random_words(key0, key1, count):
    return [threefry(np.uint32(key0), np.uint32(key1), np.uint32(i)) for i in range(count)]


def test_threefry_gives_its_published_answer():
    assert random_words(0, 0, 1) == [(0x6B200159, 0x99BA4EFE)]


def test_the_kernel_is_box_muller():
    first, second = np.array(random_words(3, 2**32 - 1, 20_000), np.uint32).T
    radius = np.sqrt(-2 * np.log(((first >> 1) + 0.5) / 2**31))
    angle = second.astype(np.int32) * np.pi / 2**31
    noise = np.empty((2, 20_000), np.float32)
    fill_normal(3, 2**32 - 1, *noise)
    np.testing.assert_allclose(noise, radius * [np.cos(angle), np.sin(angle)], atol=2e-5)


def test_draws_are_normal_independent_and_repeatable():
    like, generator = torch.empty(400_001), torch.Generator().manual_seed(0)
    one, two = (standard_normal(like, generator).double().numpy() for _ in range(2))
    assert stats.kstest(one, "norm").pvalue > 0.01
    assert stats.kurtosis(one) == pytest.approx(0, abs=0.03)
    for left, right in [(one, two), (one[1:], one[:-1]), (one[:200_000] ** 2, one[200_001:] ** 2)]:
        assert abs(np.corrcoef(left, right)[0, 1]) < 0.008
    assert (standard_normal(like, generator.manual_seed(0)).numpy() == one).all()
