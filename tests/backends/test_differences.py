import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpucx.backends.arrays import to_host


@pytest.mark.parametrize(("a", "b", "columns"), [(1, 1, 1), (130, 33, 17), (5, 259, 3)])
@pytest.mark.parametrize("nominal", [0, 1])
def test_difference_sums_equal_brute_force(backend, a, b, columns, nominal):
    rng = np.random.default_rng(a)
    A, B, weights = (rng.normal(size=shape) for shape in [(a, columns), (b, columns), (a, b)])
    A[:, -1], B[:, -1] = rng.integers(5, size=a), rng.integers(5, size=b)
    gaps = np.abs(A[:, None] - B)
    gaps[..., columns - nominal :] = gaps[..., columns - nominal :] > 0
    expected = np.einsum("ij,ijf->f", weights, gaps)
    assert_allclose(to_host(backend.difference_sums(A, B, weights, nominal)), expected, atol=1e-10)
