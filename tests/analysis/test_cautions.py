"""What the verdict says about columns and overlap."""

import numpy as np
import pandas as pd
import pytest

from gpucx.analysis import train


def test_only_columns_that_give_the_label_away_are_named():
    rng = np.random.default_rng(0)
    y = rng.random(400) < 0.05
    X = pd.DataFrame({"refund": np.where(y, rng.random(400), np.nan), "id": np.arange(400) * 1.0})
    X["status"] = np.where(y, "closed", "open")
    X["good"] = y + rng.normal(size=400) / 2
    analysis = train(X, y)
    assert sorted(analysis.features.giveaways) == ["refund", "status"]
    assert "predicts the label almost perfectly" in repr(analysis)


def test_a_real_column_is_stable_and_lucky_ones_are_not():
    X, y = np.random.default_rng(0).normal(size=(60, 1500)), np.arange(60) % 2
    X[:, 7] += 3 * y
    shares = train(X, y).features.stability
    assert shares.pop("x7") == 1
    assert np.mean(list(shares.values())) < 0.7
    assert train(X[:, :10], y).features.stability is None


def test_a_rare_class_that_is_lost_in_the_crowd_overlaps_heavily():
    analysis = train(np.random.default_rng(0).normal(size=(500, 3)), np.arange(500) < 10)
    assert analysis.complexity["N3"] < 0.06
    assert analysis.data.overlap == pytest.approx(0.5, abs=0.1)
    assert "overlap heavily" in repr(analysis)
