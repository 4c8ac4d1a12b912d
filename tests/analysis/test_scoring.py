"""Scores against scikit-learn's, and intervals against how often they hold the truth."""

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from gpucx.analysis import wording
from gpucx.analysis.scoring import HeldOutPredictions, score_predictions
from gpucx.data.target import Target


def scored(truth, right, groups=None):
    groups = np.arange(len(truth)) if groups is None else groups
    found = HeldOutPredictions(truth, np.where(right, truth, 1 - truth), None, groups)
    return score_predictions(found, Target(np.arange(2), truth), Target(np.arange(2), truth))


@pytest.mark.parametrize("classes", [2, 5])
def test_scores_are_scikit_learns(classes):
    rng = np.random.default_rng(classes)
    truth = rng.integers(classes, size=200)
    probabilities = rng.integers(1, 5, (200, classes)) * 1.0
    probabilities[np.arange(200), truth] += 1
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    predicted = probabilities.argmax(axis=1)
    target = Target(np.arange(classes), truth)
    found = score_predictions(
        HeldOutPredictions(truth, predicted, probabilities, np.arange(200)), target, target
    )
    assert found.balanced_accuracy == pytest.approx(balanced_accuracy_score(truth, predicted))
    assert found.auc == pytest.approx(roc_auc_score(np.eye(classes)[truth], probabilities))
    wilson = binomtest((truth == predicted).sum(), 200).proportion_ci(method="wilson")
    assert found.accuracy_interval == pytest.approx(tuple(wilson), abs=1e-4)


@pytest.mark.parametrize("copies", [1, 10])
def test_the_interval_holds_the_truth_with_a_rare_class_and_with_groups(copies):
    rng = np.random.default_rng(0)
    truth = np.repeat([0, 1], [180, 20])
    held = []
    for _ in range(400):
        right = rng.random(200) < np.array([0.9, 0.6])[truth]
        found = scored(*(np.repeat(part, copies) for part in (truth, right, np.arange(200))))
        held.append(found.interval[0] <= 0.75 <= found.interval[1])
    assert 0.9 < np.mean(held) < 0.99


def test_a_model_that_ignores_the_rare_class_is_called_guessing():
    truth = np.repeat([0, 1], [900, 100])
    for goal, start in (
        ("balanced", "Balanced accuracy is 50.0%"),
        ("accuracy", "Accuracy is 90.0%"),
    ):
        lead, detail = wording.performance(scored(truth, truth == 0), goal, "hold-out")
        assert lead.startswith(start)
        assert lead.endswith("So the model is no better than guessing.")
        assert detail.startswith("It finds 0% of '1', and all of the rest.")
    good = scored(truth, np.arange(1000) % 5 > 0)
    assert "no better" not in wording.performance(good, "balanced", "hold-out")[0]
