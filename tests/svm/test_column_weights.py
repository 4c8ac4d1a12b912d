import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal
from sklearn.model_selection import PredefinedSplit, cross_val_score

from gpucx.backends import CpuBackend
from gpucx.data import read_table
from gpucx.svm import TunedSVC, column_weights, likelihood
from gpucx.svm.kernel_ridge import fit_kernel_ridge
from gpucx.svm.settings import ColumnWeightSettings

CPU = CpuBackend()


def ring(rows, columns):
    """Only the first two columns matter, and neither on its own."""
    X = np.random.default_rng(0).normal(size=(rows, columns))
    return X, (X[:, 0] * X[:, 1] > 0).astype(int)


def test_useless_columns_fade():
    X, y = ring(1200, 12)
    weighed, plain = (TunedSVC(weigh_columns=on).fit(X[:600], y[:600]) for on in (True, False))
    assert weighed.column_weights_[2:].max() < 0.2 * weighed.column_weights_[:2].min()
    assert plain.column_weights_.tolist() == [1] * 12
    assert weighed.score(X[600:], y[600:]) > 0.95 > 0.9 > plain.score(X[600:], y[600:])


def test_useless_columns_and_sentinels_cost_segment_under_a_point(shared):
    X, y = read_table(shared / "data/segment.csv")
    X, rng = X.to_numpy(float), np.random.default_rng(0)
    padded, wild = np.c_[X, rng.normal(size=(len(X), 50))], X.copy()
    wild[rng.random(X.shape) < 0.002] = 99999
    folds = PredefinedSplit(np.arange(len(y)) % 3)
    plain, *damaged = (
        cross_val_score(TunedSVC(), own, y, cv=folds).mean() for own in (X, padded, wild)
    )
    assert min(damaged) > plain - 0.01


def test_every_backend_learns_the_same_weights(cuda):
    X, y = ring(60, 4)
    X[:, 0] += y
    ours, theirs = (
        column_weights.learn_weights(backend, X, y, None, np.random.default_rng(0))
        for backend in (CPU, cuda)
    )
    assert ours.std() > 0.1
    assert theirs == pytest.approx(ours, abs=1e-6)


def test_the_error_is_that_of_refitting_without_each_group():
    X, y = ring(30, 3)
    groups, targets = (
        np.arange(30) // 3 + 10 * (np.arange(30) > 20) * np.arange(30),
        y[:, None] - 0.5,
    )
    kernel, total = np.exp(-cdist(X, X)), 0
    for out in (groups == group for group in set(groups)):
        system = kernel[~out][:, ~out] + 0.3 * np.eye((~out).sum())
        fitted = kernel[out][:, ~out] @ np.linalg.solve(system, targets[~out])
        total += np.square(targets[out] - fitted).sum()
    shared = [rows for rows in (np.flatnonzero(groups == g) for g in set(groups)) if len(rows) > 1]
    residuals = fit_kernel_ridge(CpuBackend(), kernel, targets, 0.3).left_out_residuals(shared)
    assert np.square(residuals).sum() == pytest.approx(total)


def test_the_likelihood_is_a_gaussian_s_and_its_gradient_is_right(backend):
    rng = np.random.default_rng(0)
    X, targets, point = rng.normal(size=(25, 3)), rng.normal(size=(25, 2)), rng.normal(size=4)
    X[1] = X[0]

    def expected(point):
        rows = X * np.exp(point[:-1])
        system = np.exp(-cdist(rows, rows)) + np.exp(point[-1]) * np.eye(25)
        scale = (targets * np.linalg.solve(system, targets)).mean()
        return -multivariate_normal(cov=scale * system).logpdf(targets.T).sum()

    sample = backend.asarray(X), backend.asarray(targets)
    (value, slope), (other, _) = (likelihood.loss(backend, *sample, p) for p in (point, -point))
    assert value - other == pytest.approx(expected(point) - expected(-point))
    assert slope == pytest.approx(approx_fprime(point, expected), abs=1e-4)


def test_a_noisy_table_s_fine_column_gains_weight():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1.7, 1.7, size=(2400, 4))
    y = (X[:, 0] + 1.5 * np.sin(5 * X[:, 1]) + rng.logistic(size=2400) > 0).astype(int)
    coarse = column_weights.learn_weights(CPU, X, y, None, np.random.default_rng(0))
    settings = ColumnWeightSettings(refinement_rows=(600, 600))
    fine = column_weights.learn_weights(CPU, X, y, None, np.random.default_rng(0), None, settings)
    assert not np.array_equal(fine, coarse)
    assert fine[1] > 2 * fine[0] > 4 * fine[2:].max()
