import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

import gpucx
from tests import oracles


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("columns", [3, 12, 40])
def test_agrees_with_scikit_learn_at_scale(metric, columns):
    X = oracles.awkward("normal", 8300, columns)
    distances, indices = gpucx.kneighbors(X, 4, metric=metric, backend="cpu")
    expected = NearestNeighbors(n_neighbors=5, metric=metric).fit(X).kneighbors(X[::20])
    assert_array_equal(indices[::20], expected[1][:, 1:])
    assert_allclose(distances[::20], expected[0][:, 1:])


def test_duplicates_are_neighbours_in_index_order(backend):
    distances, indices = gpucx.kneighbors(np.ones((4, 2)), 2, backend=backend)
    assert indices.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1]]
    assert not distances.any()


def test_queries_may_match_a_row(backend):
    found = gpucx.kneighbors([[0], [3]], 2, queries=[[3]], metric="sqeuclidean", backend=backend)
    assert [part.tolist() for part in found] == [[[0, 9]], [[1, 0]]]


def read_only(X):
    X = X.astype(float)
    X.flags.writeable = False
    return X


@pytest.mark.parametrize(
    "dress",
    [
        *(np.asarray, np.float32, np.uint8, read_only, np.asfortranarray, pd.DataFrame),
        lambda X: X.repeat(2, axis=1).astype(float)[:, ::2],
        lambda X: X.astype(">f8"),
    ],
)
def test_any_layout_gives_the_same_answer_and_is_left_alone(dress):
    X = np.random.default_rng(0).integers(200, size=(50, 4))
    given = dress(X)
    expected = oracles.nearest(oracles.sums(X, X), 3)[1]
    assert_array_equal(gpucx.kneighbors(given, 3, queries=given)[1], expected)
    assert_array_equal(given, X)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[0], [np.inf]], {}, "infinity, first in row 1"),
        ([[0], [np.nan]], {}, "NaN, first in row 1"),
        (np.empty((0, 2)), {}, "no rows"),
        (np.empty((2, 0)), {}, "no columns"),
        ([0, 1], {}, "2-D"),
        ([["a"], ["b"]], {}, "real numbers"),
        ([[1j], [2j]], {}, "Complex"),
        ([[0]], {}, "only one row"),
        ([[0], [1e200]], {}, "largest magnitude"),
        ([[0], [1e-200]], {}, "largest magnitude"),
        ([[0], [1]], {"k": 2}, "k must be a whole number from 1 to 1"),
        ([[0], [1]], {"k": 0}, "k must be"),
        ([[0], [1]], {"k": 1.0}, "k must be"),
        ([[0], [1]], {"queries": [[0, 1]]}, "1 columns but queries has 2"),
        ([[0], [1]], {"metric": "hamming"}, "metric must be one of"),
        ([[0], [1]], {"backend": "gpu"}, "backend must be"),
        (sparse.eye_array(3), {}, "sparse"),
    ],
)
def test_bad_input_names_the_cause(X, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gpucx.kneighbors(X, **{"k": 1, **options})


def test_lists_that_cannot_fit_are_refused():
    with pytest.raises(gpucx.MemoryBudgetError, match="Lower k"):
        gpucx.kneighbors(np.zeros((2_000_000, 1)), 1_000_000)
