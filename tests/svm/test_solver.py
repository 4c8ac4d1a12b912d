from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import svm
from sklearn.datasets import make_classification

from gpucx import ConvergenceError
from gpucx.backends import CpuBackend
from gpucx.backends.duals import Combinations
from gpucx.backends.formulas import DOT, Formula, Grpf
from gpucx.svm import solver
from gpucx.svm.precision import float32_error
from gpucx.svm.settings import SolverSettings
from gpucx.svm.solver import Duals, solve_duals
from tests import oracles

RBF = Formula.grpf(Grpf(0, 2, 1.5))


def problem(rows, columns=6):
    X, y = make_classification(rows, columns, flip_y=0.1, random_state=0)
    return X, 2.0 * y - 1


def one_dual(signs, cost, ridge=0.0):
    rows = len(signs)
    return Duals(
        np.array([0, rows]), np.arange(rows), signs, np.full(rows, cost), np.full(rows, ridge)
    )


def objective(K, signs, beta):
    return signs @ beta - beta @ K @ beta / 2


def assert_matches_libsvm(K, signs, C, beta, intercept):
    peer = svm.SVC(C=C, kernel="precomputed").fit(K, signs)
    theirs = np.zeros(len(signs))
    theirs[peer.support_] = peer.dual_coef_[0]
    # At large C, libsvm's float32 kernel cache can leave it short of the maximum.
    assert -1e-5 < objective(K, signs, beta) / objective(K, signs, theirs) - 1 < 1e-4
    assert intercept == pytest.approx(peer.intercept_[0], rel=1e-2, abs=1e-2)
    assert abs(beta.sum()) < 1e-9 * C
    assert ((signs * beta >= 0) & (signs * beta <= C)).all()


@pytest.mark.parametrize("stored", [False, True])
def test_problems_side_by_side_match_libsvm(backend, stored):
    X, signs = problem(90)
    K = oracles.grpf(X, X, 0, 2, 1.5)
    parts = [np.arange(70), np.arange(50, 90), np.array([signs.argmin(), signs.argmax()])]
    rows = np.concatenate(parts)
    duals = Duals(np.array([0, 70, 110, 112]), rows, signs[rows], np.ones(112), np.zeros(112))
    found = solve_duals(backend, *((K, None) if stored else (X, RBF)), duals, tol=1e-3)
    for own, beta, b in zip(parts, np.split(found.beta, [70, 110]), found.intercepts, strict=True):
        assert_matches_libsvm(K[np.ix_(own, own)], signs[own], 1, beta, b)


@pytest.mark.parametrize(("C", "columns"), [(0.01, 6), (1, 6), (100, 6), (1e5, 12), (10, 400)])
def test_working_sets_and_shrinking_match_libsvm(C, columns):
    X, signs = problem(1400, columns)
    sigma = np.sqrt(columns / 2)
    formula = Formula.grpf(Grpf(0, 2, sigma))
    found = solve_duals(CpuBackend(), X, formula, one_dual(signs, C), tol=1e-3)
    assert_matches_libsvm(
        oracles.grpf(X, X, 0, 2, sigma), signs, C, found.beta, found.intercepts[0]
    )


@pytest.mark.parametrize(("d", "r", "tol"), [(0, 2, 1e-3), (2, 1.5, 1e-3), (0, 2, 1e-6)])
def test_float32_kernel_values_leave_the_true_gap_small(d, r, tol):
    X, signs = problem(4000)
    X += 1e6
    formula = Formula.grpf(Grpf(d, r, 2.5))
    assert float32_error(X, formula) * np.sqrt(4000) < 100 * tol
    beta = solve_duals(CpuBackend(), X, formula, one_dual(signs, 1), tol=tol).beta
    gradient = signs - oracles.grpf(X, X[beta != 0], d, r, 2.5) @ beta[beta != 0]
    gap = gradient[beta < (signs > 0)].max() - gradient[beta > -1 * (signs < 0)].min()
    assert gap < 1.1 * tol


@pytest.mark.parametrize(
    ("kind", "r", "tolerable"),
    [("normal", 2, 1e-8), ("normal", 0.5, 1e-5), ("clusters", 2, 1e-5), ("huge", 2, 1e-5)],
)
def test_float64_is_kept_where_rounding_could_matter(kind, r, tolerable):
    X = oracles.awkward(kind, 4000, 3)
    sigma = 1e150 if kind == "huge" else 2
    assert float32_error(X, Formula.grpf(Grpf(0, r, sigma))) > tolerable


def test_a_gram_takes_float32_rows(backend):
    X = oracles.awkward("duplicates", 70, 5).astype(np.float32)
    asked = Combinations(
        np.array([0, 1]), np.array([3]), np.ones(1), np.array([0, 70]), np.arange(70)
    )
    found = backend.gram(X, Formula.grpf(Grpf(1, 1.2, 0.9))).combine(asked)
    assert_allclose(found, oracles.grpf(X[3:4], X, 1, 1.2, 0.9)[0], atol=3e-7)


def test_a_budget_too_small_for_the_gram_changes_nothing():
    X, signs = problem(1200, 400)
    formula, duals = Formula.grpf(Grpf(1, 1.5, 9)), one_dual(signs, 10)
    roomy, tight = (
        solve_duals(CpuBackend(threads, budget), X, formula, duals, tol=1e-8)
        for threads, budget in [(1, None), (3, 10**6)]
    )
    assert_allclose(tight.beta, roomy.beta, atol=1e-5)


@pytest.mark.parametrize(("columns", "dtype"), [(70, "f8"), (100, "f8"), (100, "f4")])
@pytest.mark.parametrize("lines", [1100, 300])
def test_stored_lines_give_what_computing_would(monkeypatch, columns, dtype, lines):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(1100, columns)) + 5).astype(dtype)
    K = oracles.grpf(X.astype(float), X.astype(float), 1, 1.5, 9)
    backend = CpuBackend(memory_budget=2 * (X.nbytes + lines * X[:, 0].nbytes))
    gram = backend.gram(X, Formula.grpf(Grpf(1, 1.5, 9)))
    for _ in range(12):
        sources, weights = rng.integers(1100, size=700), rng.normal(size=700)
        targets = np.append(rng.permutation(1100), rng.integers(1100, size=40))
        asked = Combinations(
            np.array([0, 650, 700]), sources, weights, np.array([0, 1100, 1140]), targets
        )
        expected = [
            weights[:650] @ K[sources[:650]][:, targets[:1100]],
            weights[650:] @ K[sources[650:]][:, targets[1100:]],
        ]
        assert_allclose(
            gram.combine(asked), np.concatenate(expected), atol=3e-5 if dtype == "f4" else 1e-11
        )
    assert min(lines, 600) <= gram._cache.count <= lines


def test_squared_hinge_meets_its_optimality_conditions(backend):
    X, signs = problem(60)
    found = solve_duals(backend, X, RBF, one_dual(signs, np.inf, ridge=0.5), tol=1e-6)
    margins = signs * (oracles.grpf(X, X, 0, 2, 1.5) @ found.beta + found.intercepts)
    assert_allclose(signs * found.beta, 2 * np.maximum(1 - margins, 0), atol=1e-5)


@pytest.mark.parametrize("stored", [False, True])
def test_combinations_of_kernel_rows(backend, stored):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 3))
    K = X @ X.T
    sources, targets = rng.integers(150, size=275), rng.integers(150, size=200)
    weights = rng.normal(size=275)
    asked = Combinations(
        np.array([0, 270, 270, 275]), sources, weights, np.array([0, 135, 140, 200]), targets
    )
    expected = np.zeros(200)
    expected[:135] = weights[:270] @ K[np.ix_(sources[:270], targets[:135])]
    expected[140:] = weights[270:] @ K[np.ix_(sources[270:], targets[140:])]
    gram = backend.gram(K, None) if stored else backend.gram(X, DOT)
    assert_allclose(gram.combine(asked), expected, atol=1e-11)


def test_a_step_limit_stops_the_solver():
    X, signs = problem(200)
    found = solve_duals(CpuBackend(), X, RBF, one_dual(signs, 1), tol=1e-3, max_steps=7)
    assert found.steps.tolist() == [7]


def test_the_share_reported_rises_from_none_to_most(monkeypatch):
    shares, (X, signs) = [], problem(3000)
    monkeypatch.setattr(solver, "progress_reporter", lambda _: nullcontext(shares.append))
    solve_duals(CpuBackend(), X, RBF, one_dual(signs, 1), tol=1e-3)
    assert shares == sorted(shares)
    assert shares[0] == 0 < 0.7 < shares[-1] < 1


@pytest.mark.parametrize(("cost", "tol"), [(1e12, 1e-3), (1, 1e-30)])
def test_a_hopeless_problem_is_an_error_not_a_hang(cost, tol):
    settings = SolverSettings(max_steps=10**6)
    X, signs = problem(200)
    with pytest.raises(ConvergenceError, match="lower C or raise tol"):
        solve_duals(CpuBackend(), X, DOT, one_dual(signs, cost), tol=tol, settings=settings)
