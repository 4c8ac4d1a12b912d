import numpy as np
import pytest

from benchmarks import experiment


@pytest.mark.parametrize(
    ("selector", "features", "accuracy"),
    [("DCBFS", 3, 76.5), ("ParzenRelief", 3, 71.1), ("all features", 22, 79.7)],
)
def test_heart_matches_the_reference_run(shared, selector, features, accuracy):
    split = experiment.heart(shared / "data")
    score = split.score(experiment.selections(split)[selector], "GRPF SVM")
    assert score["features"] == features
    assert score["accuracy"] == pytest.approx(accuracy, abs=1.1)
    assert 70 <= score["balanced accuracy"] <= 79


def test_segment_matches_the_reference_run(shared):
    splits = experiment.random_splits(shared / "data" / "segment.csv", 170, 100, seeds=10)
    scores = [s.score(experiment.DCBFS().fit(s.X, s.y).selected_, "GRPF SVM") for s in splits]
    assert np.mean([score["features"] for score in scores]) == pytest.approx(6.6)
    # The reference SVM gets 91.8. Ours also ranks skewed columns, which may only add to that.
    assert 90.8 < np.mean([score["accuracy"] for score in scores]) < 94
