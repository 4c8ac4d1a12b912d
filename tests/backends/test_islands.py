"""Searching far-apart clusters one at a time, on the CPU."""

import numpy as np
import pytest

from gpucx.backends.cpu import index, islands
from gpucx.backends.metrics import EUCLIDEAN, MANHATTAN
from gpucx.backends.protocol import GroupMask, Queries
from tests import oracles
from tests.backends.cpu_helpers import recorded_passes, tuned_backend
from tests.backends.test_index import assert_nearest, random_queries

CPU = tuned_backend(min_island_rows=500, min_island_queries=0, min_screen_work=0)
ROWS, COLUMNS = 700, 20
each_metric = pytest.mark.parametrize("metric", [EUCLIDEAN, MANHATTAN], ids=["L2", "L1"])


@each_metric
@pytest.mark.parametrize("kind", oracles.KINDS)
def test_only_clusters_are_islands(kind, metric):
    found = islands.find_islands(CPU, oracles.awkward(kind, ROWS, COLUMNS), metric, CPU.settings)
    assert len(found.centres) == 5 if kind == "clusters" else found is None


@each_metric
def test_clusters_are_never_screened_together(metric):
    X = oracles.awkward("clusters", ROWS, COLUMNS)
    with recorded_passes() as passes:
        assert_nearest(CPU.index(X, metric), X, Queries(np.arange(ROWS)), 1, metric)
    assert len(passes) == 5
    assert sum(each.n_queries for each in passes) == ROWS


@each_metric
@pytest.mark.parametrize("scale", [1e-165, 1, 1e147])
def test_neighbours_on_other_islands_are_found(metric, scale):
    rng = np.random.default_rng(0)
    X = oracles.awkward("clusters", ROWS, COLUMNS)
    X[:6] = (X[6:12] + X[12:18]) / 2  # outliers between the clusters
    X[20:40] = X[40:60]
    X *= scale
    built = CPU.index(X, metric)
    everyone = np.arange(ROWS)
    clusters = np.sign(X[:, :3]).astype(int) @ [1, 3, 9] + 13
    for same in True, False:
        assert_nearest(
            built, X, Queries(everyone, mask=GroupMask(clusters, clusters, same)), 2, metric
        )
    assert_nearest(built, X, Queries(everyone), 200, metric)
    for queries in random_queries(rng, X, 200):
        assert_nearest(built, X, queries, 4, metric)
        assert_nearest(built, X, queries, 4, metric, np.full(200, 20 * scale**metric.power))


@each_metric
@pytest.mark.parametrize("seed", range(4))
def test_any_division_gives_the_same_answer(metric, seed, monkeypatch):
    """On a line the triangle inequality is tight, and whole numbers tie across the borders."""
    rng = np.random.default_rng(seed)
    X = np.zeros((ROWS, COLUMNS))
    X[:, 0] = rng.integers(400, size=ROWS)
    divided = islands.assign_to_centres(CPU, X, X[:30], metric, CPU.settings)
    monkeypatch.setattr(index, "find_islands", lambda _, rows, *__: divided if rows is X else None)
    built = CPU.index(X, metric)
    for queries in Queries(np.arange(ROWS)), Queries(points=X + np.eye(COLUMNS)[0] / 2):
        assert_nearest(built, X, queries, 1 + seed, metric)
