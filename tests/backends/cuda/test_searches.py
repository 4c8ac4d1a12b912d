"""The routes that only the CUDA searches have: screens, retries, splits and streamed blocks."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpucx.backends import CudaBackend
from gpucx.backends.cuda.index import CudaIndex
from gpucx.backends.cuda.screen import Screen
from gpucx.backends.metrics import EUCLIDEAN, MANHATTAN
from gpucx.backends.protocol import GroupMask, Queries
from tests import oracles

METRICS = [EUCLIDEAN, MANHATTAN]
FEW = Queries(members=np.array([0, 77, 200]))


def assert_nearest(index, X, queries, k, metric=EUCLIDEAN):
    expected = oracles.nearest(oracles.visible_sums(X, queries, metric), k)
    assert_array_equal(index.nearest(queries, k), expected)


def assert_within(index, X, queries, metric, rank):
    """Each radius is exactly one row's distance, which the screen alone cannot decide."""
    total = oracles.visible_sums(X, queries, metric)
    distances = np.sqrt(total) if metric.power == 2 else total
    radii = np.sort(distances)[:, rank]
    for reach in (radii, np.nextafter(radii, np.inf)):
        lines, rows = np.nonzero(distances < reach[:, None])
        offsets, found = index.list_within(queries, reach)
        assert_array_equal(offsets, np.searchsorted(lines, np.arange(len(queries) + 1)))
        assert_array_equal(found, rows)
    row_radii = np.resize([0, 1e40, -1e40, -radii[0]], len(X))
    expected = (distances < radii[:, None] + row_radii).sum(axis=1)
    assert_array_equal(index.count_within(queries, radii, row_radii), expected)


def shortlists(emulator):
    return [name for name in emulator.launches if name.startswith("shortlist")]


def flushed(values):
    return np.where(np.abs(values) < np.finfo(np.float32).tiny, np.float32(0), values)


@pytest.mark.parametrize("metric", METRICS, ids=lambda metric: metric.name)
@pytest.mark.parametrize("kind", [*oracles.KINDS, "subnormal"])
def test_the_bounds_hold_even_if_subnormals_are_flushed(cuda, kind, metric):
    X = oracles.awkward(kind, 24, 70)
    if kind == "subnormal":
        X[4:] *= np.logspace(-15, -45, 20)[:, None]
    screen = Screen(cuda.card, X, metric)
    rows, biases, margins = (flushed(part.get()) for part in screen.centre_rows(cuda.asarray(X)))
    keys = np.tile(biases, (24, 1))
    for column in rows.T:
        term = abs(column[:, None] - column) if metric.power == 1 else -np.outer(column, column)
        keys = flushed(keys + flushed(term))
    low = keys + biases[:, None]
    exact = oracles.sums(X, X, metric) * screen.sum_scale
    assert (low <= exact).all()
    assert (exact <= low + margins[:, None] + margins).all()
    if kind in ("normal", "offset", "huge"):
        assert (exact - low).max() < 1e-4 * exact.max()


@pytest.mark.parametrize("metric", METRICS, ids=lambda metric: metric.name)
@pytest.mark.parametrize("kind", oracles.KINDS)
def test_split_and_streamed_searches_are_exact(cuda, kind, metric):
    X = oracles.awkward(kind, 390, 9)
    groups = np.arange(390) % 3 * 2**40
    masked = replace(FEW, mask=GroupMask(groups, groups[FEW.members], same=False))
    assert_nearest(cuda.index(X, metric), X, FEW, 4, metric)
    assert_nearest(CudaBackend(memory_budget=1e5).index(X, metric), X, masked, 4, metric)


@pytest.mark.parametrize("metric", METRICS, ids=lambda metric: metric.name)
@pytest.mark.parametrize("kind", ["normal", "clusters", "duplicates", "outlier", "tiny", "huge"])
def test_radii_on_the_very_boundary(cuda, kind, metric):
    X = oracles.awkward(kind, 260, 5)
    backend = cuda if metric.power == 1 else CudaBackend(memory_budget=2e4)
    assert_within(backend.index(X, metric), X, FEW, metric, rank=7)


@pytest.mark.parametrize(("numeric", "nominal", "kind"), oracles.MIXTURES)
def test_nominal_columns_on_the_very_boundary(cuda, numeric, nominal, kind):
    X = oracles.mixed(kind, 260, numeric, nominal)
    metric = METRICS[numeric % 2].with_nominal(nominal)
    assert_within(cuda.index(X, metric), X, FEW, metric, rank=7)


def test_queries_in_several_pieces(cuda):
    X = oracles.awkward("normal", 140, 2)
    index, queries = CudaBackend(memory_budget=1).index(X, EUCLIDEAN), Queries(np.arange(140))
    assert_nearest(index, X, queries, 1)
    assert_within(index, X, queries, EUCLIDEAN, rank=3)
    edges = oracles.proximity_edges(X, "gabriel")
    assert_array_equal(index.proximity_edges(np.arange(3), "gabriel"), edges[edges[:, 0] < 3])


def test_long_lists_of_matches_and_neighbours(cuda):
    X = oracles.awkward("normal", 1100, 2)
    assert_within(cuda.index(X, EUCLIDEAN), X, FEW, EUCLIDEAN, rank=900)
    assert_nearest(cuda.index(X, EUCLIDEAN), X, FEW, 700)


def test_queries_far_outside_the_rows(cuda):
    X = oracles.awkward("normal", 200, 4)
    queries = Queries(points=X[:4] * np.array([[1e-60], [1e8], [1e12], [1e100]]))
    assert_nearest(cuda.index(X, EUCLIDEAN), X, queries, 3)
    assert_within(cuda.index(X, EUCLIDEAN), X, queries, EUCLIDEAN, rank=50)


def test_no_queries(cuda):
    index, nobody = cuda.index(np.eye(3), EUCLIDEAN), Queries(np.arange(0))
    assert index.nearest(nobody, 2).indices.shape == (0, 2)
    assert index.count_within(nobody, np.empty(0)).shape == (0,)
    assert [part.tolist() for part in index.list_within(nobody, np.empty(0))] == [[0], []]
    assert index.proximity_edges(np.arange(0), "relative").shape == (0, 2)


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("X", "attempts"),
    [
        (oracles.awkward("offset", 300, 4), ["float"]),
        (oracles.awkward("equal", 300, 4), ["float"]),
        (np.repeat(np.eye(3), 100, axis=0), ["float"]),
        (np.r_[[[0]], np.ones((60, 1)), np.full((239, 1), 5)], ["float", "float"]),
        (np.r_[[[0]], np.ones((299, 1))], ["float", "float", "double"]),
    ],
    ids=["offset", "all equal", "duplicates", "some ties", "all tied"],
)
def test_ties_cost_at_most_two_more_passes_and_duplicates_none(emulator, X, attempts):
    assert_nearest(CudaBackend().index(X, EUCLIDEAN), X, FEW, 3)
    assert [
        name.removeprefix("shortlist<").split(",")[0] for name in shortlists(emulator)
    ] == attempts


@pytest.mark.emulated
def test_rows_larger_than_the_budget_stay_within_it(emulator):
    X, budget = oracles.awkward("normal", 8000, 8), 400_000
    index = CudaBackend(memory_budget=budget).index(X, EUCLIDEAN)
    assert_nearest(index, X, FEW, 3)
    index.list_within(FEW, np.full(3, 2.0))
    assert emulator.peak <= budget < X.nbytes


@pytest.mark.parametrize("seed", range(12))
def test_random_searches(cuda, seed):
    rng = np.random.default_rng(seed)
    rows, metric = rng.choice([127, 128, 129, 257, 900, 1700]), METRICS[seed % 2]
    X = oracles.awkward(rng.choice(oracles.KINDS), rows, rng.choice([1, 4, 8, 9, 17]), seed)
    members, groups = rng.integers(rows, size=rng.choice([1, 17])), rng.integers(4, size=rows)
    mask = [None, *(GroupMask(groups, groups[members], same) for same in (True, False))][seed % 3]
    queries = Queries(members, mask=mask) if rng.random() < 0.5 else Queries(None, X[members], mask)
    card = replace(
        cuda.card, multiprocessors=rng.choice([1, 132]), memory_limit=rng.choice([10**6, 10**9])
    )
    index, k = CudaIndex(card, X, metric), rng.choice([1, 5, 33, 70])
    total = oracles.visible_sums(X, queries, metric)
    limits = np.sort(total)[np.arange(len(total)), rng.choice([0, k // 2, -1], len(total))]
    expected = oracles.nearest(np.where(total > limits[:, None], np.inf, total), k)
    assert_array_equal(index.nearest(queries, k, limits), expected)
    assert_within(index, X, queries, metric, rank=rng.integers(10))
