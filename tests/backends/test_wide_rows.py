"""The CPU's short cuts for wide rows: sketches in searches, and matrix products in kernels."""

import numpy as np
import pytest

from gpucx.backends import CpuBackend
from gpucx.backends.cpu import screen, sketches
from gpucx.backends.cpu.float32_rows import fit_scaling
from gpucx.backends.cpu.settings import CpuSettings
from gpucx.backends.cpu.sums import Terms
from gpucx.backends.duals import Combinations
from gpucx.backends.formulas import DOT, Formula, Grpf, Kind
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.backends.protocol import GroupMask, Queries
from tests import oracles
from tests.backends.cpu_helpers import tuned_backend

CPU = CpuBackend()
ROWS, COLUMNS = 1100, 171
RNG = np.random.default_rng(0)
FLAT = RNG.normal(size=(ROWS, 6)) @ RNG.normal(size=(6, COLUMNS))
NOISY = FLAT + 0.1 * RNG.normal(size=FLAT.shape)
TABLES = {
    "flat": FLAT,  # a sketch's residual is only rounding error
    "noisy": NOISY,
    "tied": np.sign(FLAT),
    "repeated": NOISY[RNG.integers(200, size=ROWS)],
    "far apart": NOISY + 1e7 * (np.arange(ROWS) % 3)[:, None],
    "huge": NOISY * 1e140,
    "tiny": NOISY * 1e-140,
}
each_table = pytest.mark.parametrize("X", TABLES.values(), ids=TABLES)


@each_table
def test_sketched_searches_are_exact(X):
    backend = tuned_backend(min_sketch_rows=0, forced_bound="sketched")
    scaling = fit_scaling(X, Terms.from_metric(EUCLIDEAN, COLUMNS), 1)
    assert sketches.principal_directions(X, scaling, backend.settings) is not None
    index = backend.index(X, EUCLIDEAN)
    everyone = np.arange(ROWS)
    groups = everyone % 4
    for queries in (
        Queries(everyone),
        Queries(everyone, mask=GroupMask(groups, groups, same=False)),
        Queries(everyone[::3], mask=GroupMask(groups, groups[::3], same=True)),
        Queries(points=np.r_[X[:150], (X[:150] + X[150:300]) / 2, X[:2] * 1e9]),
    ):
        expected = oracles.nearest(oracles.visible_sums(X, queries, EUCLIDEAN), 5)
        assert all(map(np.array_equal, index.nearest(queries, 5), expected))

        limits = expected[0][np.arange(len(queries)), np.arange(len(queries)) % 5]
        within = np.where(expected[0] <= limits[:, None], expected[1], -1)
        assert np.array_equal(index.nearest(queries, 5, limits).indices, within)


def test_sketches_are_used_only_where_they_pay():
    without_int8 = CpuSettings(min_int8_work=np.inf)
    rng = np.random.default_rng(1)
    noise = rng.normal(size=(6000, COLUMNS))
    flat = rng.normal(size=(6000, 4)) @ rng.normal(size=(4, COLUMNS)) + 0.01 * noise
    queries = Queries(np.arange(6000))
    terms = Terms.from_metric(EUCLIDEAN, COLUMNS)
    tables = flat, noise, noise + 10 * (np.arange(6000) % 2)[:, None]
    screens = [screen.Screen(X, terms, 1, without_int8) for X in tables]
    kinds = [each.plan(queries, 1, None, False)[0].kind for each in screens]
    assert kinds == ["sketched", "float32", "float32"]


@each_table
def test_distances_from_products_lose_no_precision(X):
    expected = oracles.sums(X[:600], X[:600])
    formula = Formula(Kind.SQEUCLIDEAN)
    whole = CPU.pairwise(X[:600], None, formula)
    assert np.array_equal(whole, whole.T)
    np.testing.assert_allclose(whole, expected, rtol=1e-12)
    np.testing.assert_allclose(CPU.pairwise(X[:70], X[:600], formula), expected[:70], rtol=1e-12)


@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-10), (np.float32, 1e-4)])
@pytest.mark.parametrize("formula", [DOT, Formula.grpf(Grpf(1, 1.5, 0.6))], ids=["dot", "grpf"])
def test_a_gram_combines_by_products(formula, dtype, error):
    X = (TABLES["repeated"] / 50).astype(dtype)
    rng = np.random.default_rng(2)
    K = X.astype(float) @ X.T if formula is DOT else oracles.grpf(X, X, 1, 1.5, 0.6)
    sources = rng.permutation(ROWS)
    targets = rng.permutation(ROWS)
    weights = rng.normal(size=ROWS)
    source_offsets = np.array([0, 530, 530, ROWS])
    target_offsets = np.array([0, 777, 800, ROWS])
    request = Combinations(source_offsets, sources, weights, target_offsets, targets)
    found = CPU.gram(X, formula).combine(request)
    for p in range(3):
        source_span = slice(*source_offsets[p : p + 2])
        target_span = slice(*target_offsets[p : p + 2])
        expected = weights[source_span] @ K[np.ix_(sources[source_span], targets[target_span])]
        np.testing.assert_allclose(found[target_span], expected, atol=error)
