import numpy as np
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import average_precision_score, precision_score, recall_score, roc_auc_score

from gpucx.analysis.curves import compute_curves, threshold_table
from gpucx.analysis.model.cutoff import Cutoff


def calibrated(classes, rows=6000):
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.linspace(0.5, 1, classes), rows)
    return (probabilities.cumsum(axis=1) < rng.random((rows, 1))).sum(axis=1), probabilities


def area(curves):
    false, true = np.transpose(curves.roc)
    return np.trapezoid(true, false)


def test_two_classes_give_the_compute_curves_the_positive_one():
    truth, probabilities = calibrated(2)
    curves = compute_curves(truth, probabilities, ["rare", "common"], Cutoff(0, 0.5))
    assert curves.positive == "rare"
    assert area(curves) == pytest.approx(roc_auc_score(truth == 0, probabilities[:, 0]), abs=0.002)
    seen, given = calibration_curve(truth == 0, probabilities[:, 0], n_bins=10)
    assert np.array(curves.calibration)[:, :2] == pytest.approx(np.c_[given, seen], abs=1e-4)


def test_more_classes_give_the_mean_roc_and_the_likeliest_class_s_calibration():
    truth, probabilities = calibrated(4)
    curves = compute_curves(truth, probabilities, list("abcd"), None)
    assert area(curves) == pytest.approx(
        roc_auc_score(truth, probabilities, multi_class="ovr"), abs=0.002
    )
    given, seen, rows = np.transpose(curves.calibration)
    assert (rows.sum(), rows.min() >= 20) == (6000, True)
    assert given == pytest.approx(seen, abs=0.08)


def test_rows_of_one_class_have_no_curves():
    assert (
        compute_curves(np.zeros(5, int), np.full((5, 2), 0.5), ["a", "b"], Cutoff(1, 0.5)) is None
    )


def test_the_precision_recall_curve_follows_the_ranking():
    truth, probabilities = calibrated(2)
    curves = compute_curves(truth, probabilities, ["rare", "common"], Cutoff(0, 0.5))
    found = np.cumsum(truth[np.argsort(-probabilities[:, 0])] == 0)
    for recall, precision in curves.precision_recall[1:]:
        flagged = np.argmax(found / found[-1] >= recall) + 1
        assert precision == pytest.approx(found[flagged - 1] / flagged, abs=2e-3)
    assert curves.average_precision == average_precision_score(truth == 0, probabilities[:, 0])


def test_each_threshold_has_scikit_learns_figures_and_one_is_the_model_s():
    truth, probabilities = calibrated(2)
    lines = threshold_table(truth, probabilities, Cutoff(0, 0.37))
    assert [line.threshold for line in lines if line.chosen] == [0.37]
    assert (np.diff([line.threshold for line in lines]) < 0).all()
    for line in lines:
        flagged = probabilities[:, 0] >= line.threshold
        assert line.flagged == flagged.sum()
        assert line.precision == pytest.approx(precision_score(truth == 0, flagged))
        assert line.recall == pytest.approx(recall_score(truth == 0, flagged))
        assert line.lift == pytest.approx(line.precision / np.mean(truth == 0))
