import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpucx
from gpucx.backends import CpuBackend
from gpucx.backends.metrics import EUCLIDEAN, MANHATTAN
from gpucx.backends.protocol import Queries
from gpucx.geometry.spanning_tree import boruvka
from tests import oracles


@pytest.mark.parametrize("kind", ["clusters", "binary", "duplicates"])
def test_tree_is_kruskals(backend, kind):
    X = oracles.awkward(kind, 130, 4)
    edges, lengths = gpucx.minimum_spanning_tree(X, backend=backend)
    expected, sums = oracles.kruskal(X)
    assert_array_equal(edges, expected)
    assert_array_equal(lengths, np.sqrt(sums))


@pytest.mark.parametrize("seed", range(44))
def test_any_depth_of_list_gives_the_same_tree(seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.choice([1, 2, 5, 33, 200]), rng.choice([1, 2, 6, 20])
    X = oracles.awkward(oracles.KINDS[seed % len(oracles.KINDS)], rows, columns, seed)
    metric = [EUCLIDEAN, MANHATTAN][seed % 2]
    index = CpuBackend().index(X, metric)
    found = boruvka(index, index.nearest(Queries(np.arange(rows)), int(rng.integers(1, 10))))
    for part, expected in zip(found, oracles.kruskal(X, metric), strict=True):
        assert_array_equal(part, expected)


def test_copies_of_rows_whose_gaps_underflow():
    X = np.array([[1e-170], [0], [1], [-0.0], [1e-170], [1]])
    assert_array_equal(gpucx.minimum_spanning_tree(X)[0], oracles.kruskal(X)[0])
