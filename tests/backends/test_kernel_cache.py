import numpy as np
import pytest

from gpucx.backends.cpu.packed_rows import PackedRows
from gpucx.backends.cpu.settings import CpuSettings
from gpucx.backends.duals import Combinations
from gpucx.backends.formulas import DOT, Formula, Grpf
from tests import oracles
from tests.backends.cpu_helpers import tuned_backend

ROWS = 1200


@pytest.mark.parametrize(("share_read", "n_stored"), [(1, 100), (0.2, 20)])
def test_cached_rows_give_the_same_sums_and_fewer_are_stored_if_less_is_read(share_read, n_stored):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, 400))
    sources = np.arange(0, ROWS, 4)
    backend = tuned_backend(kernel_cache_soft_bytes=99.9 * 8 * ROWS)
    gram = backend.gram(X, Formula.grpf(Grpf(0, 2, 20.0)))
    kernel = np.exp(-oracles.sums(X[sources], X) / 800)
    for _ in range(round(4 / share_read)):
        weights = rng.normal(size=300)
        targets = rng.permutation(ROWS)[: round(share_read * ROWS)]
        request = Combinations(
            np.array([0, 300]), sources, weights, np.array([0, len(targets)]), targets
        )
        assert gram.combine(request) == pytest.approx(weights @ kernel[:, targets], abs=1e-9)
    assert gram._cache.count == n_stored


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize("n_sources", [1, 6, 301])
def test_whole_kernel_rows_are_those_of_brute_force(dtype, linear, n_sources):
    rng = np.random.default_rng(n_sources)
    X = (rng.normal(size=(333, 37)) + 50).astype(dtype)
    X[-1] = X[0]  # their distance is recomputed, since the product loses it to cancellation
    sources = np.r_[0, rng.permutation(333)[: n_sources - 1]]
    formula = DOT if linear else Formula.grpf(Grpf(0, 2, 5.0))
    kernel_rows = np.full((n_sources, 333), np.nan)

    def keep(batch, columns, values):
        kernel_rows[batch, columns] = values

    PackedRows(X, formula, 2, CpuSettings()).compute_kernel_rows(sources, keep)
    X = X.astype(float)
    expected = X[sources] @ X.T if linear else np.exp(-oracles.sums(X[sources], X) / 50)
    np.testing.assert_allclose(kernel_rows, expected, rtol=100 * np.finfo(dtype).eps)
    assert linear or kernel_rows[0, -1] == 1
