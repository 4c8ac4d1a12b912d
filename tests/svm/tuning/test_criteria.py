import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize, nnls
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn import svm as libsvm

from gpucx.backends import CpuBackend
from gpucx.data.sampling import stratified_folds
from gpucx.svm.settings import TuningSettings
from gpucx.svm.tuning.active_set import maximize
from gpucx.svm.tuning.criteria import CRITERIA, CrossValidation, RadiusMargin
from gpucx.svm.tuning.families import FAMILIES
from gpucx.svm.tuning.pairs import PairSample
from gpucx.svm.tuning.search import Objective
from tests.svm import oracles

SIX = np.array([(0, 0), (1, 0), (0, 1), (2, 2), (1.5, 0.5), (3, 1)])
SIX_SIGNS = np.repeat([-1.0, 1.0], 3)


def objective(pairs, kernel, criterion):
    rng = np.random.default_rng(0)
    return Objective(CpuBackend(), pairs, FAMILIES[kernel], CRITERIA[criterion], rng)


def problem(seed, rows=50):
    X, y = oracles.overlapping(rows, seed=seed)
    X[1] = X[0]
    return X, 2.0 * y - 1, np.random.default_rng(seed).uniform(0.3, 3, rows)


def test_squared_hinge_check_values():
    K = oracles.grpf(SIX, SIX, 1, 1.5, 1) + np.eye(6) / 2
    found = maximize(K, SIX_SIGNS, SIX_SIGNS, 0, np.ones(6, bool))
    beta = [-0.504915, -1.003742, -0.674540, 0.572322, 1.066462, 0.544412]
    assert_allclose([*found.beta, found.intercept], [*beta, 0.068191], atol=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_active_set_is_exact_from_any_guess(seed):
    rng = np.random.default_rng(seed)
    X, signs, weights = problem(seed, 80)
    K = oracles.grpf(X, X, 0, 2, 10 ** rng.uniform(0, 1.5))
    K += np.diag(1 / (10 ** rng.uniform(-2, 4) * weights))
    guess = rng.random(80) < 0.3
    found = maximize(K, signs, signs, 0, guess)
    # With the intercept known, the dual is a non-negative least-squares problem.
    root = np.linalg.cholesky(K * np.outer(signs, signs))
    alpha, _ = nnls(root.T, np.linalg.solve(root, 1 - signs * found.intercept), maxiter=10**4)
    assert_allclose(found.beta, (signs * alpha)[guess], atol=1e-6 * alpha.max())
    assert abs(signs @ alpha) < 1e-6 * alpha.max()


@pytest.mark.parametrize(
    ("criterion", "expected"),
    [
        ("span", [2.878848, 0.192511, -0.803358, -2.660350, -0.496821]),
        ("radius-margin", [4.333731, 0.068494, -0.140651, -1.151708, -0.080568]),
    ],
)
def test_check_values(criterion, expected):
    T, r = objective([PairSample(SIX_SIGNS, np.ones(6), cdist(SIX, SIX))], "grpf", criterion), 1.5
    point = np.array([1, r, np.log(r) / r - np.log(T.unit), np.log(2)])
    assert T.describe(point) == pytest.approx({"C": 2, "d": 1, "r": r, "sigma": 1})
    value, (by_d, by_r, by_log_length, by_log_C) = T(point)
    # The check values hold sigma = 1, not the length, with ln L = ln(r sigma^2) / r.
    by_r += by_log_length * (1 - np.log(r)) / r**2
    assert_allclose([value, by_d, by_r, by_log_length * 2 / r, by_log_C], expected, atol=1e-6)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("kernel", FAMILIES)
@pytest.mark.parametrize("seed", range(2))
def test_gradients_match_finite_differences(kernel, criterion, seed):
    pairs = [PairSample(s, w, cdist(X, X)) for X, s, w in (problem(seed), problem(seed + 2, 30))]
    settings = TuningSettings(fold_tolerance=1e-11)
    rng = np.random.default_rng(0)
    T = Objective(CpuBackend(), pairs, FAMILIES[kernel], CRITERIA[criterion], rng, settings)
    point = np.array([*FAMILIES[kernel].start, 1.0])
    point += np.random.default_rng(seed).uniform(0, 0.4, len(point)) * (kernel != "rbf")
    moving = np.eye(len(point))[2 if kernel == "rbf" else 0 :]
    differences = [(T(point + 1e-5 * e)[0] - T(point - 1e-5 * e)[0]) / 2e-5 for e in moving]
    assert_allclose(moving @ T(point)[1], differences, rtol=1e-4, atol=1e-4)


def test_radius_margin_with_weights_matches_a_general_optimiser():
    X, signs, weights = problem(0, 25)
    K = oracles.grpf(X, X, 1, 1.5, 2)
    ridged = K + np.diag(1 / (3 * weights))
    ball = minimize(
        lambda mu: mu @ ridged @ mu - mu @ ridged.diagonal(),
        np.full(25, 1 / 25),
        bounds=[(0, 1)] * 25,
        constraints={"type": "eq", "fun": lambda mu: mu.sum() - 1},
        tol=1e-12,
    )
    machine = libsvm.SVC(C=1e9, kernel="precomputed", tol=1e-8).fit(ridged, signs)
    found = RadiusMargin(CpuBackend(), signs, weights, None)(K, 3.0)
    assert found.value == pytest.approx(-ball.fun * np.abs(machine.dual_coef_).sum(), 1e-5)


def test_cross_validation_matches_libsvm_on_the_same_folds():
    X, signs, weights = problem(0)
    K, scores = oracles.grpf(X, X, 1, 1.5, 2), np.empty(50)
    folds = stratified_folds(signs, 5, np.random.default_rng(0))
    for held in folds == np.arange(5)[:, None]:
        machine = libsvm.SVC(C=3, kernel="precomputed", tol=1e-8)
        machine.fit(K[~held][:, ~held], signs[~held], weights[~held])
        scores[held] = machine.decision_function(K[held][:, ~held])
    found = CrossValidation(CpuBackend(), signs, weights, np.random.default_rng(0))(K, 3.0)
    assert found.value == pytest.approx(weights @ expit(-5 * signs * scores / scores.std()), 1e-3)
