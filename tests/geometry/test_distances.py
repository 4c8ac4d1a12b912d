import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import gpucx
from gpucx.backends import CpuBackend
from gpucx.backends.arrays import to_host
from gpucx.backends.formulas import DOT, Formula, Grpf
from gpucx.backends.metrics import MANHATTAN
from tests import oracles

SCIPY_NAMES = {"euclidean": "euclidean", "sqeuclidean": "sqeuclidean", "manhattan": "cityblock"}


@pytest.mark.parametrize("metric", SCIPY_NAMES)
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-13), (np.float32, 1e-5)])
def test_distances_match_scipy(backend, metric, dtype, rtol):
    X = (oracles.awkward("duplicates", 133, 19) + 1000).astype(dtype)
    own = gpucx.pairwise_distances(X, metric=metric, backend=backend)
    assert own.dtype == dtype
    assert_allclose(own, cdist(X, X, SCIPY_NAMES[metric]), rtol=rtol)
    assert_array_equal(own, own.T)
    other = gpucx.pairwise_distances(X[:9], X, metric=metric, backend=backend)
    assert_allclose(other, own[:9], rtol=rtol)


def test_manhattan_distances_are_the_defining_sums(backend):
    X = oracles.awkward("normal", 70, 21)
    found = gpucx.pairwise_distances(X, metric="manhattan", backend=backend)
    assert_array_equal(found, oracles.sums(X, X, MANHATTAN))


@pytest.mark.parametrize("rows", [1, 255, 257, 700])
def test_cpu_tiles_join_up(rows):
    X = oracles.awkward("offset", rows, 3)
    assert_allclose(gpucx.pairwise_distances(X, backend="cpu"), cdist(X, X), rtol=1e-14)
    wide = oracles.awkward("offset", 4200, 3)
    assert_allclose(gpucx.pairwise_distances(X, wide, backend="cpu"), cdist(X, wide), rtol=1e-14)


@pytest.mark.parametrize(("d", "r"), [(0, 2), (0, 1), (2, 1.5), (8, 0.05), (5, 2)])
def test_kernel_formula_over_many_magnitudes(backend, d, r):
    X = np.concatenate([[0], np.geomspace(1e-9, 1e4, 69)])[:, None]
    found = to_host(backend.pairwise(X, None, Formula.grpf(Grpf(d, r, 0.8))))
    assert_allclose(found, oracles.grpf(X, X, d, r, 0.8), rtol=1e-11, atol=1e-300)


def test_kernel_mixtures_and_dot_products(backend):
    X = oracles.awkward("normal", 40, 5)
    mixture = Formula.grpf(Grpf(0, 1, 2.0, 0.25), Grpf(1, 2, 0.7, 0.75))
    expected = 0.25 * oracles.grpf(X, X, 0, 1, 2.0) + 0.75 * oracles.grpf(X, X, 1, 2, 0.7)
    assert_allclose(to_host(backend.pairwise(X, None, mixture)), expected, rtol=1e-12)
    assert_allclose(to_host(backend.pairwise(X, X[:7], DOT)), X @ X[:7].T, atol=1e-13)


def test_a_matrix_that_cannot_fit_is_refused():
    with pytest.raises(gpucx.MemoryBudgetError, match=r"2,000,000 x 2,000,000.*kneighbors"):
        gpucx.pairwise_distances(np.zeros((2_000_000, 1)), backend="cpu")
    with pytest.raises(gpucx.MemoryBudgetError, match="budget"):
        gpucx.pairwise_distances(np.zeros((100, 1)), backend=CpuBackend(memory_budget=1000))
