"""Searches that skip panels by the sketches of their rows."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpucx.backends import CudaBackend
from gpucx.backends.cuda import search
from gpucx.backends.cuda.search import IndexedRows
from gpucx.backends.cuda.sketches import SketchTree, find_sketch_directions
from gpucx.backends.cuda.tree import queries_per_plan
from gpucx.backends.metrics import EUCLIDEAN, MANHATTAN
from gpucx.backends.protocol import GroupMask, Queries
from tests import oracles
from tests.backends.cuda.test_searches import FEW, assert_nearest, assert_within

COLUMNS = 66
DIRECTIONS = np.linalg.qr(np.random.default_rng(0).normal(size=(COLUMNS, 64)))[0]


@pytest.fixture(autouse=True)
def every_search_is_sketched(change_settings, monkeypatch):
    change_settings(
        min_tree_queries=0, min_sketch_rows=0, min_sketch_columns=0, min_sketch_multiply_adds=0
    )
    monkeypatch.setattr(search, "find_sketch_directions", lambda *_: DIRECTIONS)


def spanned(kind, rows, directions=3):
    """Rows whose sketches are as far apart as they are, so that only rounding is left to bound."""
    return oracles.awkward(kind, rows, directions) @ DIRECTIONS[:, :directions].T


@pytest.mark.parametrize("kind", oracles.KINDS)
def test_a_plan_keeps_every_panel_with_a_row_at_the_radius(cuda, kind):
    X = spanned(kind, 520, 2)
    tree = IndexedRows(cuda.card, cuda.asarray(X), EUCLIDEAN).sketch_tree(10**9)
    panels = np.sqrt(oracles.sums(X[:1], X[tree.order.get()], EUCLIDEAN))[0, :512].reshape(4, -1)
    for radius in np.sort(panels.min(axis=1))[[1, 3]]:
        visits = tree.plan_within(cuda.asarray(X[:1]), cuda.asarray(np.array([radius])), 64)
        visited = visits.panels.get()[0, : visits.host_counts[0]]
        assert set(np.flatnonzero(panels.min(axis=1) <= radius)) <= set(visited)


def test_sketches_drop_panels_that_boxes_cannot(cuda):
    """Each tile of queries copies one panel's rows, and is far from all others in 64 directions."""
    X = spanned("normal", 512, 64)
    tree = IndexedRows(cuda.card, cuda.asarray(X), EUCLIDEAN).sketch_tree(10**9)
    queries = X[tree.order.get()[:140]]
    visits = tree.plan_within(cuda.asarray(queries), cuda.asarray(np.full(140, 5.0)), 128)
    assert visits.host_counts.tolist() == [1, 1]
    assert visits.panels.get()[:, 0].tolist() == [0, 1]


@pytest.mark.parametrize("kind", ["normal", "clusters", "duplicates", "outlier"])
def test_searches_are_exact(cuda, kind):
    X = spanned(kind, 300)
    index = cuda.index(X, EUCLIDEAN)
    assert_nearest(index, X, FEW, 4)
    assert_within(index, X, FEW, EUCLIDEAN, rank=7)


@pytest.mark.parametrize("same", [False, True])
def test_masked_searches_on_tensor_cores_in_several_launches(cuda, change_settings, same):
    change_settings(min_tensor_multiply_adds=0, launch_instructions=8e5 / cuda.card.multiprocessors)
    X = spanned("normal", 400) + 0.05 * oracles.awkward("normal", 400, COLUMNS)
    groups = (X[:, 0] > 0).astype(np.int64)
    queries = replace(FEW, mask=GroupMask(groups, groups[FEW.members], same))
    assert_nearest(cuda.index(X, EUCLIDEAN), X, queries, 3)


def test_queries_far_outside_the_rows(cuda):
    X = spanned("normal", 300)
    queries = Queries(points=X[:4] * np.array([[1e-60], [1e8], [1e12], [1e100]]))
    assert_nearest(cuda.index(X, EUCLIDEAN), X, queries, 3)


@pytest.mark.parametrize(
    ("metric", "capability", "sketched"),
    [
        (EUCLIDEAN, 90, True),
        (EUCLIDEAN, 70, False),
        (EUCLIDEAN.with_nominal(1), 90, False),
        (MANHATTAN, 90, False),
    ],
)
def test_sketches_need_euclidean_numbers_and_tensor_cores(cuda, metric, capability, sketched):
    card = replace(cuda.card, capability=capability)
    indexed = IndexedRows(card, cuda.asarray(spanned("normal", 20)), metric)
    assert isinstance(indexed.choose_tree(20, 10**9), SketchTree) == sketched


@pytest.mark.emulated
def test_a_plan_and_its_sketches_stay_within_their_quarter_of_the_budget(emulator):
    backend, budget = CudaBackend(), 4 * 10**6
    X = spanned("normal", 300)
    tree = IndexedRows(backend.card, backend.asarray(X), EUCLIDEAN).choose_tree(1, budget)
    n_queries = queries_per_plan(backend.card, tree, len(X), 128, budget, query_bytes=4)
    queries = backend.asarray(np.resize(X, (n_queries, COLUMNS)))
    radii = backend.asarray(np.zeros(n_queries))
    emulator.peak = already_used = emulator.used
    tree.plan_within(queries, radii, 128)
    assert emulator.peak - already_used <= budget / 4


@pytest.mark.emulated
def test_sketching_follows_the_search_s_budget_and_not_the_card_s(emulator):
    backend = CudaBackend()
    rows = backend.asarray(spanned("normal", 300))
    indexed = IndexedRows(backend.card, rows, EUCLIDEAN)

    def count_blocks(budget):
        tree = indexed.choose_tree(1, budget)
        emulator.launches.clear()
        tree.sort_queries(rows)
        return emulator.launches.count("pairwise<float, Products>")

    assert [count_blocks(10**9), count_blocks(2 * 10**6)] == [1, 3]


def test_only_rows_with_few_directions_get_any():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(4100, 512))
    assert find_sketch_directions(noise) is None
    X = noise[:, :20] @ rng.normal(size=(20, 512))
    found = find_sketch_directions(X)
    assert_allclose(found.T @ found, np.eye(64), atol=1e-12)
    assert_allclose(np.square(X @ found).sum(), np.square(X).sum(), rtol=0.01)
