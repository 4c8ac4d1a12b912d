"""Sizes that only hardware can reach: arrays past 2^31 elements, and grids that fill a card."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpucx
from gpucx.backends import CpuBackend, CudaBackend
from gpucx.backends.duals import Combinations
from gpucx.backends.formulas import DOT
from gpucx.backends.metrics import EUCLIDEAN, MANHATTAN
from gpucx.backends.protocol import Queries
from tests import oracles

pytestmark = pytest.mark.gpu

PAST_INT32 = 47_000  # squared
ENDS = np.array([0, 1, 23_456, PAST_INT32 - 2, PAST_INT32 - 1])


def backend_with(gigabytes):
    backend = CudaBackend()
    backend.release_memory()
    if backend.memory_budget < gigabytes * 1e9:
        pytest.skip(f"needs {gigabytes} GB of free GPU memory")
    return backend


@pytest.mark.parametrize("symmetric", [True, False])
def test_a_matrix_past_2_to_the_31(symmetric):
    X = np.random.default_rng(0).integers(100, size=(PAST_INT32, 3)).astype(np.float32)
    matrix = backend_with(10).pairwise(X, None if symmetric else X, MANHATTAN.formula)
    expected = oracles.sums(X[ENDS], X, MANHATTAN)
    assert_array_equal(matrix[ENDS].get(), expected)
    assert_array_equal(matrix[:, ENDS].get(), expected.T)


def test_a_stored_gram_past_2_to_the_31():
    backend, X = backend_with(20), oracles.awkward("normal", PAST_INT32, 3)
    gram, weights = backend.gram(backend.pairwise(X, None, DOT), None), np.arange(5.0)
    wanted = Combinations(np.array([0, 5]), ENDS, weights, np.array([0, 5]), ENDS)
    assert_allclose(gram.combine(wanted), weights @ X[ENDS] @ X[ENDS].T)


def test_rows_past_2_to_the_31():
    backend, count = backend_with(40), 2**25 + 1000
    X = backend.xp.zeros((count, 64))
    X[:, -1] = backend.xp.arange(count)
    index, last = backend.index(X, EUCLIDEAN), Queries(np.array([count - 1]))
    assert index.nearest(last, 2).indices.tolist() == [[count - 2, count - 3]]
    assert index.list_within(last, np.array([2.5]))[1].tolist() == [count - 3, count - 2]


@pytest.mark.parametrize("bins", [2, 16])
def test_codes_past_2_to_the_31(bins):
    backend, rows = backend_with(20), 2**22
    codes = backend.xp.zeros((rows, 520), np.uint8)
    codes[-7:, :] = bins - 1
    codes[-3:, -1] = 0
    sums = backend.contingency_sums(codes, None, np.arange(rows + 1) ** 2).get()
    assert sums[0, 1] == (rows - 7) ** 2 + 7**2
    assert sums[0, -1] == sums[-1, 0] == (rows - 7) ** 2 + 4**2 + 3**2


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("columns", [2, 64, 600])
@pytest.mark.parametrize("kind", oracles.KINDS)
def test_neighbours_equal_the_cpus(kind, columns, metric):
    X = oracles.awkward(kind, 20_000 if columns < 600 else 3000, columns)
    expected = gpucx.kneighbors(X, 5, metric=metric, backend="cpu")
    assert_array_equal(gpucx.kneighbors(X, 5, metric=metric, backend="cuda"), expected)


def test_streamed_rows_give_the_same_answer():
    X = oracles.awkward("normal", 400_000, 32)
    queries, small = Queries(np.arange(0, len(X), 200)), CudaBackend(memory_budget=X.nbytes / 2)
    expected = CpuBackend().index(X, EUCLIDEAN).nearest(queries, 5)
    assert_array_equal(small.index(X, EUCLIDEAN).nearest(queries, 5), expected)
