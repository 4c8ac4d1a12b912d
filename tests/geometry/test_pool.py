"""Vote weights against brute force, from cached lists, longer lists and radius searches."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpucx.backends import CpuBackend
from gpucx.backends.metrics import EUCLIDEAN, MANHATTAN
from gpucx.backends.protocol import Queries
from gpucx.geometry.pool import Pool
from tests import oracles


def check(backend, rows, counts, metric, queries, k):
    total = oracles.sums(
        rows[queries.members] if queries.points is None else queries.points,
        rows.repeat(counts, axis=0),
        metric,
    )
    if queries.points is None:
        total[np.arange(len(total)), np.cumsum(counts)[queries.members] - 1] = np.inf
    expected = oracles.shares(total, k) @ np.eye(len(rows)).repeat(counts, axis=0)
    weights = np.zeros_like(expected)
    for links in (
        Pool(backend, rows, np.ones_like(counts), metric).with_counts(counts).links(queries, k)
    ):
        np.add.at(weights, (links.query_of_link, links.rows), links.weights)
    assert_allclose(weights, expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(40))
def test_tied_neighbours_divide_their_votes_equally(seed):
    rng = np.random.default_rng(seed)
    levels, columns = rng.choice([2, 4, 60]), rng.choice([1, 3, 8])
    rows = np.unique(rng.integers(levels, size=(rng.choice([3, 40, 300]), columns)), axis=0) / 3
    counts = rng.choice([[1], [0, 0, 0, 1], [0, 1, 2, 9]][seed % 3], len(rows))
    counts[0] += 1
    metric = [EUCLIDEAN, MANHATTAN][seed % 2].with_nominal(int(rng.integers(columns + 1)))
    backend = CpuBackend(memory_budget=rng.choice([1e5, 1e9]))
    for queries in Queries(np.flatnonzero(counts)), Queries(points=rows[::2] + (seed > 20) / 3):
        check(backend, rows, counts, metric, queries, int(rng.choice([1, 3, 10])))


def test_a_tie_of_every_row_on_every_backend(backend):
    rows, counts = np.arange(45.0)[:, None], 1 + np.arange(45) % 2
    check(backend, rows, counts, EUCLIDEAN.with_nominal(1), Queries(np.arange(0, 45, 9)), 2)
