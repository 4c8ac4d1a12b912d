"""Calibration and the decision rule, on a problem whose true probabilities are known."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import balanced_accuracy_score

from gpucx.analysis import train
from gpucx.analysis.model.calibration import Calibration
from tests.analysis.tables import flowers


def rare_events(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    true_probabilities = expit(1.5 * X[:, 0] - 2.5)
    return X, (rng.random(rows) < true_probabilities).astype(int), true_probabilities


@pytest.fixture(scope="module")
def models():
    X, y, _ = rare_events(1200, 0)
    return {goal: train(X, y, goal=goal).model for goal in ("balanced", "accuracy")}


def test_probabilities_are_near_the_true_ones(models):
    X, _, true_probabilities = rare_events(4000, 1)
    found = models["balanced"].predict_proba(X)
    assert found.sum(axis=1) == pytest.approx(1)
    assert abs(found[:, 1] - true_probabilities).mean() < 0.04


def test_each_goal_wins_at_its_own_measure(models):
    X, y, true_probabilities = rare_events(4000, 1)
    balanced, plain = (model.predict(X) for model in models.values())
    best = balanced_accuracy_score(y, true_probabilities > y.mean())
    assert balanced_accuracy_score(y, balanced) > best - 0.02 > balanced_accuracy_score(y, plain)
    assert (
        (plain == y).mean()
        > ((true_probabilities > 0.5) == y).mean() - 0.02
        > (balanced == y).mean()
    )


def test_a_threshold_cuts_the_second_class_s_probability(models):
    model = models["balanced"]
    X = rare_events(200, 1)[0]
    for threshold in 0, 0.3, 1:
        expected = model.predict_proba(X)[:, 1] >= threshold
        assert np.array_equal(model.predict(X, threshold=threshold), expected)
    with pytest.raises(ValueError, match="from 0 to 1, not 30"):
        model.predict(X, threshold=30)
    with pytest.raises(ValueError, match="needs two classes, but there are 3"):
        train(*flowers()).model.predict(flowers()[0], threshold=0.5)


def test_every_backend_gives_the_same_probabilities(models, backend):
    model = models["balanced"]
    X = rare_events(20, 1)[0]
    assert model.predict_proba(X, backend=backend) == pytest.approx(model.predict_proba(X))


def test_calibration_recovers_the_map_that_made_the_labels():
    rng = np.random.default_rng(0)
    svm, trees = rng.normal(size=(2, 20_000, 4))
    logits = 2.5 * svm + 0.5 * trees + np.array([1.0, 0, -0.5, -0.5])
    codes = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    found = Calibration.fit("accuracy", {"svm": svm, "trees": trees}, codes, np.bincount(codes))
    assert found.probabilities([svm, trees]) == pytest.approx(softmax(logits, axis=1), abs=0.04)
