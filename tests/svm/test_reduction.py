"""A fit on a bounded number of rows, against the fit on all of them."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import balanced_accuracy_score

from gpucx.backends import CpuBackend
from gpucx.svm import TunedSVC
from gpucx.svm.settings import SubsampleSettings, SvmSettings


def waves(rows, seed, classes=2):
    X = np.random.default_rng(seed).uniform(-1, 1, size=(rows, 2))
    return X, np.digitize(X[:, 0] + np.sin(9 * X[:, 1]) / 3, np.linspace(-1, 1, classes + 1)[1:-1])


def limited(max_pair_rows=300, **options):
    svm = TunedSVC(**options)
    svm.settings = SvmSettings(subsample=SubsampleSettings(max_pair_rows=max_pair_rows))
    return svm


@pytest.mark.parametrize("classes", [2, 4])
def test_rows_near_the_boundary_beat_a_sample_and_near_them_all(classes):
    (X, y), new = waves(5000, 0, classes), waves(20_000, 1, classes)
    bounded, exact = (limited(exact=exact).fit(X, y) for exact in (False, True))
    size = bounded.n_samples_fit_
    assert (size, exact.n_samples_fit_) == (pytest.approx(150 * classes, rel=0.05), 5000)
    assert np.allclose(bounded.support_vectors_, bounded.encoder_.transform(X[bounded.support_]))
    sampled = limited(exact=True).fit(X[:size], y[:size])
    assert bounded.score(*new) > max(sampled.score(*new) + 0.005, exact.score(*new) - 0.02)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_rare_class_keeps_its_odds(class_weight):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(26_000, 2))
    chances = expit(3 * X[:, 0] - 6)
    y = rng.random(len(X)) < chances
    predicted = limited(class_weight=class_weight).fit(X[:6000], y[:6000]).predict(X[6000:])
    y, chances = y[6000:], chances[6000:]
    if class_weight:
        best = balanced_accuracy_score(y, chances > y.mean())
        assert balanced_accuracy_score(y, predicted) > best - 0.03
    else:
        assert (predicted == y).mean() > ((chances > 0.5) == y).mean() - 0.005


def test_every_backend_picks_the_same_rows(cuda):
    X, y = waves(150, 0)
    ours, theirs = (
        limited(40, max_samples=40, backend=backend).fit(X, y) for backend in (CpuBackend(1), cuda)
    )
    assert theirs.decision_function(X) == pytest.approx(ours.decision_function(X), abs=5e-3)


def test_a_noisy_boundary_does_not_crowd_out_small_classes():
    def table(seed, rare):
        rng, y = np.random.default_rng(seed), np.repeat(range(5), [5000, 5000, rare, rare, rare])
        centres = np.array([[0, 0], [0.5, 0], [0, 4], [0, -4], [-4, 0]])
        return centres[y] + rng.normal(size=(len(y), 2)) * np.where(y < 2, 1, 0.3)[:, None], y

    X, y = table(1, 200)
    right = limited(1000).fit(*table(0, 25)).predict(X) == y
    assert (np.bincount(y, right)[2:] > 150).all()
    assert right[y < 2].mean() > 0.57


def test_uneven_weights_keep_every_row():
    assert limited().fit(*waves(600, 0), np.arange(1, 601)).n_samples_fit_ == 600


def test_rows_of_no_weight_stay_out():
    X, y = waves(2000, 0)
    weights = np.arange(2000) % 2
    assert weights[limited().fit(X, y, weights).support_].all()
