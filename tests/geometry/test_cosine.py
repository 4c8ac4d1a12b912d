import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import gpucx
from gpucx.backends.arrays import to_host
from gpucx.complexity import profile
from gpucx.filters import ENN, FILTERS
from tests import oracles

rng = np.random.default_rng(0)
y = np.arange(90) % 3
DIRECTIONS = rng.normal(size=(90, 11)) + 5 * np.eye(11)[y]
X = DIRECTIONS * 10 ** rng.uniform(-3, 3, (90, 1))


def test_distances_neighbours_and_tree_match_scipy(backend):
    expected, on = cdist(X, X, "cosine"), {"metric": "cosine", "backend": backend}
    assert_allclose(gpucx.pairwise_distances(X[:9], X, **on), expected[:9], atol=1e-14)
    distances, indices = gpucx.kneighbors(X, 3, **on)
    assert_array_equal(indices, expected.argsort(axis=1)[:, 1:4])
    assert_allclose(distances, np.sort(expected, axis=1)[:, 1:4])
    edges, lengths = gpucx.minimum_spanning_tree(X, **on)
    assert_array_equal(edges, oracles.kruskal(X / np.linalg.norm(X, axis=1, keepdims=True))[0])
    assert_allclose(lengths, expected[edges[:, 0], edges[:, 1]])


def test_device_rows_give_the_hosts_very_bits(cuda):
    found = gpucx.kneighbors(cuda.asarray(X[:40]), 2, metric="cosine", backend=cuda)
    assert_array_equal([*map(to_host, found)], gpucx.kneighbors(X[:40], 2, metric="cosine"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_zero_tiny_and_opposite_rows(dtype):
    rows = np.array([[0, 0], [0, 0], [1e-40, 0], [5, 0], [-2, 0]], dtype)
    found = gpucx.pairwise_distances(rows, metric="cosine")
    assert found.dtype == dtype
    assert found[[0, 2]].tolist() == [[0, 0, 1, 1, 1], [1, 1, 0, 0, 2]]
    assert gpucx.kneighbors(rows[2:], 1, queries=rows[:1], metric="cosine")[0].tolist() == [[1]]


@pytest.mark.parametrize("name", [*list(FILTERS)[:9], "CF"])
def test_filters_ignore_the_lengths_of_rows(name):
    noisy = np.where(np.arange(90) % 15 == 0, (y + 1) % 3, y)
    units = X / np.linalg.norm(X, axis=1, keepdims=True)
    found = FILTERS[name](metric="cosine").fit(X, noisy)
    if name != "ENNTh":  # whose weights are in the metric's own distances
        expected = FILTERS[name](scale=None).fit(units, noisy)
        assert_array_equal(found.sample_indices_, expected.sample_indices_)
    assert (found.suggested_labels_ == y).mean() > 0.85


@pytest.mark.parametrize("convention", ["classic", "survey"])
@pytest.mark.parametrize("metric", ["cosine", "manhattan", "euclidean"])
def test_profiles_take_any_metric(convention, metric):
    result = profile(X, y, convention=convention, metric=metric, scale=None)
    distances = cdist(X, X, metric.replace("manhattan", "cityblock")) + np.diag([np.inf] * 90)
    assert result["N3"] == (y[distances.argmin(axis=1)] != y).mean()
    unit = 11 if (convention, metric) == ("survey", "manhattan") else 1
    enemies = np.where(y[:, None] == y, np.inf, distances).min(axis=1)
    assert_allclose(result.per_row.enemy_distance * unit, enemies)


def test_a_mismatch_counts_one_beside_the_angle():
    table = pd.DataFrame({"u": [1, 7, 0, 0], "v": [0, 0, 2, 3], "kind": list("pqpq")})
    rows = profile(table, list("abab"), metric="cosine", measures="N2").per_row
    assert rows.to_numpy().tolist() == [[1, 1]] * 4
    assert len(ENN(metric="cosine").fit(table[["kind"]], list("abab")).noise_score_) == 4
