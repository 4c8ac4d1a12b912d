import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import normalized_mutual_info_score

import gpucx
from gpucx.backends import CpuBackend
from gpucx.backends.arrays import to_host
from gpucx.information.uncertainty import symmetric_uncertainty


def related_codes(rows, sizes, seed=0):
    rng = np.random.default_rng(seed)
    values = (rng.random((rows, 1)) + rng.random((rows, len(sizes)))) / 2
    return (values * sizes).astype(np.int32)


def brute_force_sums(A, B, values):
    def one(a, b):
        return values[np.unique(a.astype(int) * 1000 + b, return_counts=True)[1]].sum()

    return [[one(a, b) for b in B.T] for a in A.T]


@pytest.mark.parametrize("dtype", [np.uint8, np.int32])
@pytest.mark.parametrize(
    "sizes", [[2] * 35, [4] * 13, [1, 2, 17, 5, 18, 3, 120, 16, 1], [100, 130]], ids=str
)
def test_contingency_sums_are_exact(backend, sizes, dtype):
    codes = related_codes(131, sizes).astype(dtype)
    values = np.concatenate([[0], np.random.default_rng(1).integers(2**40, size=131)])
    expected = np.array(brute_force_sums(codes, codes, values))
    assert_array_equal(to_host(backend.contingency_sums(codes, None, values)), expected)
    some = np.ascontiguousarray(codes[:, 1:4])
    assert_array_equal(to_host(backend.contingency_sums(some, codes, values)), expected[1:4])


def test_su_is_the_same_to_the_last_bit_everywhere(backend):
    codes = related_codes(100, [2, 3, 4, 30, 1])
    assert_array_equal(
        gpucx.su_matrix(codes, backend=backend), gpucx.su_matrix(codes, backend="cpu")
    )


def test_su_is_normalised_mutual_information():
    codes = related_codes(3000, [2, 3, 9, 40, 700])
    expected = [[normalized_mutual_info_score(a, b) for b in codes.T] for a in codes.T]
    assert_allclose(gpucx.su_matrix(codes), expected, atol=1e-12)
    first = np.ascontiguousarray(codes[:, :1])
    assert_array_equal(
        symmetric_uncertainty(CpuBackend(), codes, first), gpucx.su_matrix(codes)[:, :1]
    )


def test_only_the_partition_matters():
    codes = related_codes(200, [3, 5, 4])
    frame = pd.DataFrame({"a": np.array(["x", "y", None])[codes[:, 0]], "b": -7.5 * codes[:, 1]})
    frame["c"] = codes[:, 2] * 10**9
    assert_array_equal(gpucx.su_matrix(frame), gpucx.su_matrix(codes))


def test_constant_columns_and_single_rows_score_zero():
    assert gpucx.su_matrix([[1, 0], [1, 1]]).tolist() == [[0, 0], [0, 1]]
    assert gpucx.su_matrix([[3, 4]]).tolist() == [[0, 0], [0, 0]]


def test_bad_codes_name_the_cause():
    with pytest.raises(ValueError, match="no rows"):
        gpucx.su_matrix(np.empty((0, 3), int))
    with pytest.raises(ValueError, match="infinity"):
        gpucx.su_matrix([[np.inf], [1]])
    with pytest.raises(gpucx.MemoryBudgetError, match="fewer columns"):
        gpucx.su_matrix(np.zeros((2, 2_000_000), np.uint8), backend="cpu")
