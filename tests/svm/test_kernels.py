import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import rbf_kernel

from gpucx import MemoryBudgetError, grpf_kernel
from gpucx.backends import CpuBackend
from gpucx.backends.arrays import on_device, to_host
from tests.svm import oracles

X, Y = np.split(np.random.default_rng(0).normal(size=(70, 5)), [37])


def test_check_value():
    assert grpf_kernel([[0]], [[1.5]], d=2, r=1.5, sigma=0.8) == pytest.approx(0.25563620, abs=1e-8)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-5)])
def test_matches_the_formula_and_keeps_the_kind_of_array(backend, dtype, tolerance):
    with backend.active():
        given = backend.asarray(X.astype(dtype))
    K = grpf_kernel(given, Y.astype(dtype), d=2, r=1.5, sigma=0.8, backend=backend)
    assert (K.dtype, on_device(K)) == (dtype, on_device(given))
    assert_allclose(to_host(K), oracles.grpf(X, Y, 2, 1.5, 0.8), atol=tolerance)


def test_is_gaussian_at_d_0_and_r_2():
    assert_allclose(grpf_kernel(X, d=0, r=2, sigma=2), rbf_kernel(X, gamma=1 / 8), atol=1e-12)


@pytest.mark.parametrize("seed", range(10))
def test_is_a_valid_kernel_with_equal_rows_at_1(seed):
    rng = np.random.default_rng(seed)
    d, r, sigma = int(rng.integers(9)), rng.uniform(0.05, 2), rng.uniform(0.3, 3)
    rows = np.vstack([X, X[:1]]) + 1e6
    K = grpf_kernel(rows, d=d, r=r, sigma=sigma)
    assert_allclose(K, oracles.grpf(rows, rows, d, r, sigma), atol=1e-9)
    assert_array_equal(K, K.T)
    assert_allclose([*K.diagonal(), K[0, -1]], 1, atol=1e-14)
    assert np.linalg.eigvalsh(K).min() > -1e-10


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("d", value) for value in (-1, 0.5, np.nan, np.inf, 10**6, True, "1")],
        *[("r", value) for value in (0, -1, 2.1, np.nan, None)],
        *[("sigma", value) for value in (0, -1, np.inf, np.nan, 1e-200, 1e200, "scale")],
    ],
)
def test_refuses_parameters_that_give_no_kernel(name, value):
    with pytest.raises(ValueError, match=rf"^(With )?{name}\b"):
        grpf_kernel(X, **{"d": 1, "r": 1.5, "sigma": 1.0, name: value})


def test_refuses_a_matrix_that_cannot_fit():
    with pytest.raises(MemoryBudgetError, match="needs"):
        grpf_kernel(np.ones((10**6, 1)), d=1, r=1, sigma=1, backend=CpuBackend(memory_budget=2**30))
