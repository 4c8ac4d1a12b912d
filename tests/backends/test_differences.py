import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpucx.backends.arrays import to_host


@pytest.mark.parametrize(("a", "b", "columns"), [(1, 1, 1), (130, 33, 17), (5, 259, 3)])
def test_difference_sums_equal_brute_force(backend, a, b, columns):
    rng = np.random.default_rng(a)
    A, B, weights = (rng.normal(size=shape) for shape in [(a, columns), (b, columns), (a, b)])
    expected = np.einsum("ij,ijf->f", weights, np.abs(A[:, None] - B))
    assert_allclose(to_host(backend.difference_sums(A, B, weights)), expected, atol=1e-10)
