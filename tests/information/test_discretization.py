import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpucx.backends import CpuBackend
from gpucx.selection import MDLDiscretizer
from tests.selection.oracles import mdl_cuts
from tests.selection.tables import read


def cuts_of(x, y):
    return MDLDiscretizer().fit(np.reshape(x, (-1, 1)), y).cuts_[0].tolist()


def test_three_pure_runs_get_two_cuts():
    assert cuts_of(np.arange(1, 13), np.repeat([0, 1, 2], 4)) == [4.5, 8.5]


def test_alternating_labels_get_none():
    assert cuts_of(np.arange(20), np.arange(20) % 2) == []


def test_ten_values_are_categories_but_eleven_are_not():
    assert cuts_of(np.arange(10), np.arange(10) % 2) == list(np.arange(9) + 0.5)
    assert cuts_of(np.arange(11), np.arange(11) % 2) == []


def test_segment_bin_counts(shared):
    bins = MDLDiscretizer().fit(*read(shared, "segment.csv")).n_bins_
    assert bins.tolist() == [3, 12, 1, 4, 3, 8, 6, 8, 8, 15, 12, 12, 15, 9, 11, 12, 13, 13, 9]


@pytest.mark.parametrize("seed", range(40))
def test_cuts_equal_a_scan_of_every_candidate(seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(0, [2, 3, 7, 40][seed % 4], rng.integers(60, 200))
    x = rng.permutation(40)[y] % 7 + rng.normal(0, rng.choice([0.3, 1, 3]), len(y))
    x = x.round(rng.choice([1, 9]))
    assert cuts_of(x, pd.Categorical(y)) == mdl_cuts(x, y)


def test_mirror_image_ties_go_to_the_lowest_cut():
    # Whichever end is cut first, a cut at the other end then fails the MDL test.
    y = np.concatenate([np.ones(16), np.arange(41) % 4 == 2, np.ones(16)]).astype(int)
    for labels in (y, 1 - y):
        assert cuts_of(np.arange(len(y)), labels) == mdl_cuts(np.arange(len(y)), labels)


def test_neighbouring_floats_are_separated():
    x = 1 + np.arange(1, 21) * np.finfo(float).eps
    for size in (9, 10):
        y = np.arange(20) >= size
        assert_array_equal(MDLDiscretizer().fit_transform(x[:, None], y).ravel(), y)


def test_more_bins_than_a_byte_holds():
    y = np.repeat(np.arange(700), 12)
    bins = MDLDiscretizer().fit_transform(np.arange(len(y))[:, None], y)
    assert_array_equal(bins.ravel(), y)


def test_missing_cells_and_unseen_levels():
    X = pd.DataFrame(
        {"size": [*range(12), None, None], "kind": ["b", "a"] * 6 + [None, "a"], "blank": np.nan}
    )
    y = [0] * 6 + [1] * 6 + [0, 1]
    discretizer = MDLDiscretizer().set_output(transform="pandas").fit(X, y)
    new = pd.DataFrame({"size": [5.5, 6, None], "kind": ["b", None, "z"], "blank": [1, 2, None]})
    assert discretizer.transform(new).to_dict("list") == {
        "size": [0, 1, 2],
        "kind": [1, 2, 3],
        "blank": [0, 0, 0],
    }


def test_threads_and_blocks_do_not_matter():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, 300)
    X = rng.normal(size=(300, 150)) + y[:, None] * rng.random(150) * 2
    discretizer = MDLDiscretizer(backend=CpuBackend(threads=3)).fit(X, y)
    assert [cuts.tolist() for cuts in discretizer.cuts_[::7]] == [cuts_of(x, y) for x in X.T[::7]]
    expected = [np.searchsorted(c, x) for c, x in zip(discretizer.cuts_, X.T, strict=True)]
    assert_array_equal(discretizer.transform(X).T, expected)


@parametrize_with_checks([MDLDiscretizer()])
def test_scikit_learn_conventions(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # without it, one check skips
    check(estimator)
