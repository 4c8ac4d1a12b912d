import numpy as np
import pytest
from sklearn.svm import SVC

from gpucx.backends import CpuBackend
from gpucx.svm.linear import fit_planes
from gpucx.svm.settings import LinearSettings


def problem(rows, width, gap, share=0.5, seed=0):
    rng = np.random.default_rng(seed)
    positive = rng.permutation(rows) < max(1, share * rows)
    return rng.normal(size=(rows, width)) + gap * positive[:, None], positive


def fit(X, positive, C):
    weights, intercepts = fit_planes(CpuBackend(), X.T[None], positive[None], C)
    return weights[0], intercepts[0]


def objective(X, positive, C, weights, intercept):
    margins = np.where(positive, 1, -1) * (X @ weights + intercept)
    return weights @ weights / 2 + C * np.maximum(1 - margins, 0).sum()


@pytest.mark.parametrize("C", [0.05, 1.0])
@pytest.mark.parametrize(
    ("rows", "width", "gap", "share"),
    [
        (300, 5, 0.5, 0.5),
        (300, 5, 8, 0.5),
        (400, 3, 0.1, 0.05),
        (30, 200, 0.2, 0.4),
        (40, 40, 0, 0.5),
        (400, 300, 0.2, 0.5),
        (600, 260, 0, 0.5),
        (2, 1, 1, 0.5),
        (10, 2, 0.3, 0.5),
        (50, 4, 1, 0),
    ],
)
def test_matches_libsvm(rows, width, gap, share, C):
    X, positive = problem(rows, width, gap, share)
    peer = SVC(C=C, kernel="linear", tol=1e-5).fit(X, positive)
    weights, intercept = fit(X, positive, C)
    best = objective(X, positive, C, peer.coef_[0], peer.intercept_[0])
    assert objective(X, positive, C, weights, intercept) <= best * (1 + 1e-8)
    np.testing.assert_allclose(X @ weights + intercept, peer.decision_function(X), atol=1e-3)


@pytest.mark.parametrize(
    ("gap", "share", "coarse"),
    [
        (0.7, 0.5, False),
        (9, 0.5, False),
        (0, 0.5, False),
        (1.5, 0.03, False),
        (1, 0, False),
        (1, 0.4, True),
    ],
)
def test_merging_far_rows_leaves_the_optimum_as_it_is(gap, share, coarse):
    X, positive = problem(6000, 3, gap, share)
    X = X.round() if coarse else X
    best = objective(X, positive, 0.05, *fit(X, positive, 0.05))
    settings = LinearSettings(min_tall_rows=0)
    weights, intercepts = fit_planes(CpuBackend(), X.T[None], positive[None], 0.05, settings)
    assert objective(X, positive, 0.05, weights[0], intercepts[0]) == pytest.approx(best, rel=1e-9)


def test_a_batch_gives_each_problem_its_own_plane():
    problems = [problem(60, 4, gap, share, seed=7) for gap in (0, 1, 9) for share in (0.1, 0.5)]
    columns = np.stack([X.T for X, _ in problems])
    planes = fit_planes(
        CpuBackend(), columns, np.stack([positive for _, positive in problems]), 1.0
    )
    for (X, positive), values in zip(problems, planes(columns), strict=True):
        weights, intercept = fit(X, positive, 1.0)
        np.testing.assert_allclose(values, X @ weights + intercept, atol=1e-6)


@pytest.mark.parametrize("seed", range(40))
def test_tied_collinear_and_constant_columns(seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(2, 120)
    levels = rng.integers(3, size=(rows, 2))
    X = np.column_stack([np.eye(3)[levels[:, 0]], levels, levels, np.ones(rows)])
    positive = rng.random(rows) < (rng.random(), levels[:, 0] / 2, levels[:, 1] > 0)[seed % 3]
    positive[:2] = True, False
    peer = SVC(kernel="linear", tol=1e-5).fit(X, positive)
    best = objective(X, positive, 1, peer.coef_[0], peer.intercept_[0])
    assert objective(X, positive, 1, *fit(X, positive, 1.0)) <= best * (1 + 1e-8)


def test_the_intercept_is_not_penalised():
    X, positive = problem(200, 3, 1)
    weights, intercept = fit(X, positive, 1.0)
    moved, moved_intercept = fit(X + 20, positive, 1.0)
    np.testing.assert_allclose(moved, weights, atol=1e-5)
    assert moved_intercept + 20 * moved.sum() == pytest.approx(intercept, abs=1e-5)


def test_rare_classes_among_collinear_columns_reach_the_optimum():
    """Bold steps cycle on a few of these, as they do on UCI's abalone."""
    rng = np.random.default_rng(0)
    size = rng.random((4000, 1, 21))
    columns = size ** rng.integers(1, 4, (4000, 8, 1)) + 0.03 * rng.normal(size=(4000, 8, 21))
    positive = np.arange(21) < rng.integers(1, 4, (4000, 1))
    planes = fit_planes(CpuBackend(), columns, positive, 0.05)
    for X, labels, *plane in list(zip(columns.mT, positive, *planes, strict=True))[::40]:
        peer = SVC(C=0.05, kernel="linear", tol=1e-6).fit(X, labels)
        best = objective(X, labels, 0.05, peer.coef_[0], peer.intercept_[0])
        assert objective(X, labels, 0.05, *plane) <= best * (1 + 1e-8)
