"""The CPU's short cuts for wide rows: sketches in searches, and matrix products in kernels."""

import numpy as np
import pytest

from gpucx.backends import CpuBackend
from gpucx.backends.cpu import screen, sketches
from gpucx.backends.cpu.frames import frame_of
from gpucx.backends.cpu.screen_costs import usual_passes
from gpucx.backends.cpu.sums import Terms
from gpucx.backends.formulas import DOT, Formula, Grpf, Kind
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.backends.protocol import Combinations, GroupMask, Queries
from tests import oracles

CPU, ROWS, COLUMNS = CpuBackend(), 1100, 171
RNG = np.random.default_rng(0)
FLAT = RNG.normal(size=(ROWS, 6)) @ RNG.normal(size=(6, COLUMNS))
NOISY = FLAT + 0.1 * RNG.normal(size=FLAT.shape)
TABLES = {
    "flat": FLAT,  # what is left of each row is only rounding
    "noisy": NOISY,
    "tied": np.sign(FLAT),
    "repeated": NOISY[RNG.integers(200, size=ROWS)],
    "far apart": NOISY + 1e7 * (np.arange(ROWS) % 3)[:, None],
    "huge": NOISY * 1e140,
    "tiny": NOISY * 1e-140,
}
each_table = pytest.mark.parametrize("X", TABLES.values(), ids=TABLES)


@each_table
def test_sketched_searches_are_exact(X, monkeypatch):
    monkeypatch.setattr(sketches, "_LEAST_ROWS", 0)
    monkeypatch.setattr(screen.Screen, "plan", lambda _, __, k, *___: usual_passes("sketched", k))
    assert sketches.directions_of(X, frame_of(X, Terms.of(EUCLIDEAN, COLUMNS), 1)) is not None
    groups, index, everyone = np.arange(ROWS) % 4, CPU.index(X, EUCLIDEAN), np.arange(ROWS)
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


def test_sketches_are_used_only_where_they_pay(monkeypatch):
    monkeypatch.setattr(screen, "can_quantize", lambda *_: False)
    rng = np.random.default_rng(1)
    noise = rng.normal(size=(6000, COLUMNS))
    flat = rng.normal(size=(6000, 4)) @ rng.normal(size=(4, COLUMNS)) + 0.01 * noise
    queries, terms = Queries(np.arange(6000)), Terms.of(EUCLIDEAN, COLUMNS)
    tables = flat, noise, noise + 10 * (np.arange(6000) % 2)[:, None]
    kinds = [screen.Screen(X, terms, 1).plan(queries, 1, None, False)[0].kind for X in tables]
    assert kinds == ["sketched", "float32", "float32"]


@each_table
def test_distances_from_products_lose_no_precision(X):
    expected, formula = oracles.sums(X[:600], X[:600]), Formula(Kind.SQEUCLIDEAN)
    whole = CPU.pairwise(X[:600], None, formula)
    assert np.array_equal(whole, whole.T)
    np.testing.assert_allclose(whole, expected, rtol=1e-12)
    np.testing.assert_allclose(CPU.pairwise(X[:70], X[:600], formula), expected[:70], rtol=1e-12)


@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-10), (np.float32, 1e-4)])
@pytest.mark.parametrize("formula", [DOT, Formula.grpf(Grpf(1, 1.5, 0.6))], ids=["dot", "grpf"])
def test_a_gram_combines_by_products(formula, dtype, error):
    X, rng = (TABLES["repeated"] / 50).astype(dtype), np.random.default_rng(2)
    K = X.astype(float) @ X.T if formula is DOT else oracles.grpf(X, X, 1, 1.5, 0.6)
    sources, targets, weights = rng.permutation(ROWS), rng.permutation(ROWS), rng.normal(size=ROWS)
    cuts, ends = np.array([0, 530, 530, ROWS]), np.array([0, 777, 800, ROWS])
    found = CPU.gram(X, formula).combine(Combinations(cuts, sources, weights, ends, targets))
    for p in range(3):
        own, wanted = slice(*cuts[p : p + 2]), slice(*ends[p : p + 2])
        expected = weights[own] @ K[np.ix_(sources[own], targets[wanted])]
        np.testing.assert_allclose(found[wanted], expected, atol=error)
