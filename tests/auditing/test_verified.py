"""Rows that a person has checked, and probabilities that a user brings."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from gpucx import analyze, audit
from gpucx.analysis import train
from gpucx.auditing import AuditFilter
from gpucx.auditing.review import RANDOM_REASON
from tests.auditing.tables import blobs


def test_a_verified_row_is_never_flagged_or_removed():
    X, y, truth = blobs(600, flips=0.1)
    verified = np.arange(600) < 300
    rows = audit(X, y, verified=verified).rows
    assert not rows.chance_wrong[verified].any()
    assert not rows.wrong[verified].any()
    assert f1_score((y != truth)[~verified], rows.wrong[~verified]) > 0.95
    kept, _ = AuditFilter().fit_resample(X, y, verified=verified)
    assert np.array_equal(kept[:300], X[:300])
    assert len(kept) < 600
    assert not train(X, y, verified=verified).audit.rows.wrong[verified].any()


def test_the_rows_to_check_are_the_worst_and_then_a_random_few():
    X, y, _ = blobs(600, gap=4, flips=0.1)
    found = audit(X, y, row_numbers=np.arange(600) + 2)
    sheet = found.to_check()
    rows = found.rows
    flagged = sheet[sheet.reason != RANDOM_REASON]
    random = sheet[sheet.reason == RANDOM_REASON]
    assert sorted(flagged.index) == rows.index[rows.wrong].tolist()
    assert rows.chance_wrong[flagged.index].is_monotonic_decreasing
    assert (len(random), rows.wrong[random.index].sum()) == (20, 0)
    assert (sheet.row - 2).tolist() == sheet.index.tolist()
    assert sheet.label.tolist() == y[sheet.index].tolist()


def test_checks_reveal_errors_that_the_voters_have_learned():
    X, _, truth = blobs(1500, classes=2)
    y = np.where((X[:, 4] > 0.5) & (truth == 0), 1, truth)  # one region is wrong throughout
    first = audit(X, y)
    verified = np.random.default_rng(0).random(1500) < 0.07
    verified[first.to_check().index] = True
    corrected = np.where(verified, truth, y)
    low, high = audit(X, corrected, verified=verified, original=y).noise_range
    assert first.noise_range[1] < 0.05 < low < (corrected != truth).mean() < high < 0.25


@pytest.mark.parametrize(
    ("hints", "message"),
    [
        ({"verified": [3, 5]}, "30 booleans"),
        ({"verified": np.ones(30, int)}, "30 booleans"),
        ({"original": np.zeros(30)}, "original needs verified"),
        ({"verified": np.ones(30, bool), "original": np.zeros(3)}, "original must be 30 labels"),
        ({"verified": np.zeros(30, bool), "original": np.zeros(30)}, "Row 1 has a new label"),
        ({"probabilities": pd.DataFrame(np.eye(3)[np.arange(30) % 3], columns=[0, 1, 7])}, "named"),
    ],
)
def test_hints_that_do_not_fit_are_named(hints, message):
    with pytest.raises(ValueError, match=message):
        audit(*blobs(30)[:2], **hints)


def test_a_frame_of_probabilities_is_matched_to_the_classes_by_name():
    X, y, truth = blobs(300, gap=2, flips=0.1)
    names = np.array(["oak", "ash", "elm"])
    frame = pd.DataFrame(np.eye(3)[truth] * 0.85 + 0.05, columns=names)
    by_name = audit(X, names[y], probabilities=frame).rows
    by_order = audit(X, names[y], probabilities=frame[sorted(names)].to_numpy()).rows
    pd.testing.assert_frame_equal(by_name, by_order)
    assert f1_score(y != truth, by_name.wrong) > 0.85


@pytest.mark.parametrize("checked", ["sheet", "flagged", "worst"])
def test_a_review_leaves_an_estimate_of_what_is_left(checked):
    X, y, truth = blobs(3000, classes=2, gap=5, flips=0.07)
    first = audit(X, y)
    count = {"sheet": None, "flagged": first.rows.wrong.sum(), "worst": 100}[checked]
    verified = np.isin(np.arange(3000), first.to_check().index[:count])
    corrected = np.where(verified, truth, y)
    again = audit(X, corrected, verified=verified, original=y)
    left = corrected != truth
    assert again.noise_rate == pytest.approx(left.mean(), abs=0.01)
    assert abs(again.rows.wrong.sum() - left.sum()) < 25


def test_suspects_that_prove_right_stop_the_removal_of_their_like():
    X, y, _ = blobs(1500, flips=0.07)
    verified = np.isin(np.arange(1500), audit(X, y).to_check().index[:50])
    assert len(AuditFilter().fit(X, y, verified).sample_indices_) < 1490
    assert len(AuditFilter().fit(X, y, verified, original=y).sample_indices_) == 1500
    assert not train(X, y, verified=verified, original=y).audit.rows.sure.any()


def test_an_analysis_s_audit_goes_by_position_in_the_whole_table():
    X, y, truth = blobs(400, flips=0.1)
    found = analyze(X, y).audit
    assert (y != truth)[found.rows.index[found.rows.wrong]].mean() > 0.9
    assert found.to_check().index.tolist() == found.to_check().row.tolist()
