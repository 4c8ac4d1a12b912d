import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpucx.backends.arrays import to_host
from tests.backends.cpu_helpers import tuned_backend


def brute_force(A, B, weights, nominal):
    gaps = np.abs(A[:, None] - B)
    numeric = A.shape[1] - nominal
    gaps[..., numeric:] = gaps[..., numeric:] > 0
    return np.einsum("ij,ijf->f", weights, gaps)


@pytest.mark.parametrize(("a", "b", "columns"), [(1, 1, 1), (130, 33, 17), (5, 259, 3)])
@pytest.mark.parametrize("nominal", [0, 1])
def test_difference_sums_equal_brute_force(backend, a, b, columns, nominal):
    rng = np.random.default_rng(a)
    A, B, weights = (rng.normal(size=shape) for shape in [(a, columns), (b, columns), (a, b)])
    A[:, -1], B[:, -1] = rng.integers(5, size=a), rng.integers(5, size=b)
    expected = brute_force(A, B, weights, nominal)
    assert_allclose(to_host(backend.difference_sums(A, B, weights, nominal)), expected, atol=1e-10)


@pytest.mark.parametrize("rows", [1, 63, 64, 65, 128, 201])
@pytest.mark.parametrize(("columns", "nominal"), [(1, 0), (32, 0), (70, 35), (3, 3)])
def test_rows_against_themselves_with_sparse_weights(rows, columns, nominal):
    threaded = tuned_backend(threads=3, task_work=1)
    serial = tuned_backend(threads=1, task_work=1)
    rng = np.random.default_rng(rows)
    A = rng.normal(size=(rows, columns))
    A[:, columns - nominal :] = rng.integers(4, size=(rows, nominal))
    weights = rng.normal(size=(rows, rows)) * (rng.random((rows, rows)) < rng.random((rows, 1)))
    expected = brute_force(A, A, weights, nominal)
    for B in A, A.copy():
        found = threaded.difference_sums(A, B, weights, nominal)
        assert_allclose(found, expected, atol=1e-10)
        assert_array_equal(serial.difference_sums(A, B, weights, nominal), found)


def test_an_offset_costs_no_precision(backend):
    rng = np.random.default_rng(0)
    A = rng.random((70, 3)) * [1, 1, 0] + [0, 1e9, 0.1]
    weights = rng.random((70, 70))
    found = to_host(backend.difference_sums(A, A, weights))
    assert_allclose(found, brute_force(A, A, weights, 0), rtol=1e-13)
