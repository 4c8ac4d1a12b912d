"""A step's effect is measured with the step inside the folds."""

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score

from gpucx.analysis import effect
from gpucx.analysis.effect import effect_of
from gpucx.data.table import Table
from gpucx.filters import ENN, RENN
from gpucx.selection import SELECTORS
from gpucx.svm import TunedSVC


def guesswork(rows, columns):
    return np.random.default_rng(0).normal(size=(rows, columns)), np.arange(rows) % 2


def test_cleaning_random_labels_gains_nothing_though_its_output_scores_high():
    X, y = guesswork(400, 2)
    assert cross_val_score(TunedSVC(), *RENN().fit_resample(X, y), cv=3).mean() > 0.75
    found = effect_of(RENN(), Table.of(X, y), seed=0)
    assert found.rows == 400
    assert (found.accuracy.before, found.accuracy.after) == pytest.approx((0.5, 0.5), abs=0.08)


def test_selecting_from_noise_gains_nothing_though_its_output_scores_high():
    X, y = guesswork(80, 2000)
    selector = SELECTORS["Relief"](n_features_to_select=30)
    assert cross_val_score(TunedSVC(), selector.fit_transform(X, y), y, cv=8).mean() > 0.7
    assert effect_of(selector, Table.of(X, y), seed=0).accuracy.after < 0.62


def test_a_real_gain_and_a_real_loss_both_show():
    X, _ = guesswork(300, 2)
    wide, selector = guesswork(60, 3000)[0], SELECTORS["DCBFS"](n_features_to_select=1)
    gain = effect_of(selector, Table.of(wide, wide[:, 7] > 0), seed=0).accuracy
    loss = effect_of(selector, Table.of(X, X[:, 0] > X[:, 1]), seed=0).balanced_accuracy
    assert gain.after > gain.before + 0.1
    assert loss.after < loss.before - 0.1


def test_large_tables_are_sampled_and_tiny_ones_not_scored(monkeypatch):
    monkeypatch.setattr(effect, "_MOST_ROWS", 100)
    assert effect_of(ENN(), Table.of(*guesswork(400, 2)), seed=0).rows == 100
    assert effect_of(ENN(), Table.of(*guesswork(10, 2)), seed=0) is None
