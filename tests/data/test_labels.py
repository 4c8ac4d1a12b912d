import numpy as np
import pytest

from gpucx.data.labels import check_not_continuous, match_labels

RNG = np.random.default_rng(0)


def check(y):
    check_not_continuous(*np.unique(y, return_counts=True), "y", "say so")


@pytest.mark.parametrize(
    "y",
    [
        RNG.normal(size=50),
        RNG.normal(size=5000).round(1),
        (RNG.exponential(30, 20_000) - 25).round(),
        RNG.normal(45, 12, 3000).astype(int),
        RNG.integers(18, 66, 3000),
        np.char.add("$", RNG.integers(18, 300, 3000).astype(str)),
        RNG.normal(size=50).astype(object),
        RNG.integers(100, 900, 500) * 1000,
    ],
    ids=["measurements", "rounded", "delays", "ages", "even ages", "dollars", "objects", "prices"],
)
def test_a_quantity_is_refused(y):
    with pytest.raises(ValueError, match=r"looks like a quantity.*does classification"):
        check(y)


@pytest.mark.parametrize(
    "y",
    [
        RNG.integers(1, 11, 500) / 2,
        RNG.integers(1000, size=20_000),
        RNG.choice(RNG.integers(10**5, size=80), 4000),
        RNG.integers(3, 10, 100),
        RNG.integers(5, 90, 500).astype(str),
    ],
    ids=["half stars", "numbered", "codes", "grades", "text"],
)
def test_classes_are_not(y):
    assert check(y) is None


def test_labels_match_by_value_however_they_are_spelled():
    labels = np.array(["01", "2.0", 2, "x", 1.0], object)
    for classes in np.array([1, 2]), np.array([1.0, 2.0]), np.array(["1", "2"]):
        codes, unseen = match_labels(labels, classes)
        assert (codes.tolist(), unseen) == ([0, 1, 1, 2, 0], ["x"])
    assert match_labels(np.array(["1.10", "1.1"]), np.array(["1.1", "1.10"]))[0].tolist() == [1, 0]


def test_numbered_classes_stay_classes_in_a_split_that_lacks_some():
    y = np.repeat(np.arange(100), np.where(np.arange(100) < 70, 20, 1))
    assert check(y[(y != 75) & (y != 90)]) is None
