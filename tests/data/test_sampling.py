import numpy as np
import pytest

from gpucx.data.sampling import (
    rebalanced_order,
    sample_keeping_rare_classes,
    stratified_folds,
    stratified_sample,
)


def uneven_codes(seed):
    rng = np.random.default_rng(seed)
    return rng.permutation(np.repeat(np.arange(5), [1, *rng.integers(2, 300, 4)]))


@pytest.mark.parametrize("seed", range(10))
def test_a_sample_keeps_every_class_in_proportion(seed):
    codes = uneven_codes(seed)
    rows = stratified_sample(codes, 60, np.random.default_rng(0))
    counts = np.bincount(codes[rows], minlength=5)
    assert len(rows) == 60
    assert (np.diff(rows) > 0).all()
    assert counts.min() >= 1
    assert np.abs(counts - np.bincount(codes) * 60 / len(codes)).max() < 2
    assert np.array_equal(rows, stratified_sample(4 - codes, 60, np.random.default_rng(0)))


@pytest.mark.parametrize("seed", range(10))
def test_folds_are_even_within_every_class(seed):
    codes = uneven_codes(seed)
    folds = stratified_folds(codes, 4, np.random.default_rng(0))
    counts = np.bincount(codes * 4 + folds, minlength=20).reshape(5, 4)
    assert np.ptp(counts, axis=1).max() <= 1
    assert np.ptp(counts.sum(axis=0)) <= 1
    assert np.array_equal(folds, stratified_folds(4 - codes, 4, np.random.default_rng(0)))


def test_rare_classes_are_oversampled_and_weighted_back():
    codes = np.repeat([0, 1], [980, 20])
    rows, weights = sample_keeping_rare_classes(codes, 100, 10, np.random.default_rng(0))
    assert np.bincount(codes[rows]).tolist() == [90, 10]
    assert np.bincount(codes[rows], weights) == pytest.approx([98, 2])


@pytest.mark.parametrize(("power", "expected"), [(0, [20, 20]), (0.5, [30, 10]), (1, [36, 4])])
def test_a_prefix_holds_each_class_by_a_power_of_its_size(power, expected):
    codes = np.repeat([0, 1], [900, 100])
    order = rebalanced_order(codes, power, np.random.default_rng(0))
    assert sorted(order) == list(range(1000))
    assert np.bincount(codes[order[:40]]).tolist() == expected
