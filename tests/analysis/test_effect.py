"""A step's effect is measured with the step inside the folds."""

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score

from gpucx.analysis.effect import measure_effect
from gpucx.analysis.settings import AnalysisSettings
from gpucx.data.table import Table
from gpucx.filters import ENN, RENN
from gpucx.selection import SELECTORS
from gpucx.svm import TunedSVC


def random_table(rows, columns):
    return np.random.default_rng(0).normal(size=(rows, columns)), np.arange(rows) % 2


def test_cleaning_random_labels_gains_nothing_though_its_output_scores_high():
    X, y = random_table(400, 2)
    assert cross_val_score(TunedSVC(), *RENN().fit_resample(X, y), cv=3).mean() > 0.75
    effect = measure_effect(RENN(), Table.from_input(X, y), seed=0)
    assert effect.rows == 400
    assert (effect.accuracy.before, effect.accuracy.after) == pytest.approx((0.5, 0.5), abs=0.08)


def test_selecting_from_noise_gains_nothing_though_its_output_scores_high():
    X, y = random_table(80, 2000)
    selector = SELECTORS["Relief"](n_features_to_select=30)
    assert cross_val_score(TunedSVC(), selector.fit_transform(X, y), y, cv=8).mean() > 0.7
    assert measure_effect(selector, Table.from_input(X, y), seed=0).accuracy.after < 0.62


def test_a_real_gain_and_a_real_loss_both_show():
    X, _ = random_table(300, 2)
    wide = random_table(60, 3000)[0]
    selector = SELECTORS["DCBFS"](n_features_to_select=1)
    gain = measure_effect(selector, Table.from_input(wide, wide[:, 7] > 0), seed=0).accuracy
    loss = measure_effect(
        selector, Table.from_input(X, X[:, 0] > X[:, 1]), seed=0
    ).balanced_accuracy
    assert gain.after > gain.before + 0.1
    assert loss.after < loss.before - 0.1


def test_large_tables_are_sampled_and_tiny_ones_not_scored():
    settings = AnalysisSettings(max_effect_rows=100)
    assert (
        measure_effect(
            ENN(), Table.from_input(*random_table(400, 2)), seed=0, settings=settings
        ).rows
        == 100
    )
    assert measure_effect(ENN(), Table.from_input(*random_table(10, 2)), seed=0) is None
