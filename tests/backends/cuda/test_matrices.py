"""Matrices in blocks, each contingency route, and the solver's kernels across their tile edges."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpucx.backends import CudaBackend
from gpucx.backends.formulas import DOT, Formula, Grpf
from gpucx.backends.metrics import MANHATTAN
from tests import oracles

TERMS = [(0, 2.0, 1.5), (3, 1.0, 2.0), (40, 0.5, 1.0), (1.5, 1.7, 3.0)]
GRPF = Formula.grpf(*(Grpf(*term, weight=0.25) for term in TERMS))
FORMULAS = {
    "grpf": (GRPF, lambda A, B: sum(oracles.grpf(A, B, *term) for term in TERMS) / 4),
    "dot": (DOT, lambda A, B: A @ B.T),
    "manhattan": (MANHATTAN.formula, lambda A, B: oracles.sums(A, B, MANHATTAN)),
}


@pytest.mark.parametrize("budget", [None, 1])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FORMULAS)
def test_pairwise_whole_and_in_blocks(cuda, name, dtype, budget):
    (formula, oracle), backend = FORMULAS[name], CudaBackend(memory_budget=budget)
    A = oracles.awkward("normal", 195, 9).astype(dtype)
    expected, tolerance = oracle(*[A.astype(float)] * 2), 100 * np.finfo(dtype).eps
    square, strip = (backend.pairwise(A, B, formula).get() for B in (None, A[:130]))
    assert_allclose(square, expected, rtol=tolerance, atol=tolerance)
    assert_array_equal(square, square.T)
    assert_array_equal(strip, square[:, :130])


@pytest.mark.parametrize("budget", [None, 4e5])
@pytest.mark.parametrize(
    ("planes", "bins", "dtype"),
    [
        (True, [1, 2, 3, 17, 5] * 6, np.uint8),
        (True, [2, 130, 3], np.int32),
        (False, [1, 4, 256, 90, 92], np.uint8),
        (False, [300, 2, 300, 27, 28], np.int32),
    ],
)
def test_each_contingency_route(cuda, change_settings, planes, bins, dtype, budget):
    change_settings(plane_pair_cost=1e-6 if planes else np.inf)
    rng = np.random.default_rng(0)
    A = rng.integers(bins, size=(300, len(bins))).astype(dtype)
    A[0] = np.subtract(bins, 1)
    values = np.r_[0, rng.integers(-(2**50), 2**50, 300)]
    keys = A.T.astype(np.int64)
    expected = np.array(
        [[values[np.unique(a * 300 + b, return_counts=True)[1]].sum() for b in keys] for a in keys]
    )
    backend = CudaBackend(memory_budget=budget and budget * len(bins) / 30)
    assert_array_equal(backend.contingency_sums(A, None, values).get(), expected)
    B = A[:, 1:3].astype(np.int32, order="C")
    assert_array_equal(backend.contingency_sums(A, B, values).get(), expected[:, 1:3])
