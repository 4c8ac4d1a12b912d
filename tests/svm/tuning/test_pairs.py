import numpy as np
import pytest

from gpucx.backends import CpuBackend
from gpucx.svm.training import check_targets
from gpucx.svm.tuning.pairs import sample_pairs


def pairs_of(X, y, max_samples):
    targets = check_targets(y, len(y), None, None)
    return sample_pairs(CpuBackend(), X, targets, None, max_samples, np.random.default_rng(0))


@pytest.mark.parametrize(("rare", "drawn"), [(300, 30), (50, 10), (4, 4)])
def test_a_sample_is_stratified_by_count_or_else_by_weight(rare, drawn):
    [pair] = pairs_of(np.arange(1000.0)[:, None], np.arange(1000) < rare, 100)
    assert (len(pair.signs), (pair.signs > 0).sum()) == (100, drawn)
    assert pair.weights[pair.signs > 0].sum() == pytest.approx(rare / 10)
    assert pair.weights.sum() == pytest.approx(100)


def test_of_many_classes_only_those_that_touch_are_paired():
    y = np.repeat(np.arange(40), 50)
    X = np.random.default_rng(0).random((2000, 1)) + 100 * (y // 2)[:, None]
    pairs = pairs_of(X, y, 200)
    assert len(pairs) == 12
    assert max(pair.distances.max() for pair in pairs) < 1
    assert 0.9 < sum(pair.distances.size for pair in pairs) / 200**2 <= 1
