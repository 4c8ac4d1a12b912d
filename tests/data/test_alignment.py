import numpy as np
import pandas as pd
import pytest

from gpucx.data.alignment import align_columns, find_columns


def lined_up(X):
    return (
        pd.DataFrame(align_columns(X, ["size", "colour"], [2, 0], 3, named=True))
        .to_numpy()
        .tolist()
    )


@pytest.mark.parametrize(
    "X",
    [
        {"colour": "red", "size": 2, "extra": None},
        {"colour": ["red"], "size": np.array([2])},
        [{"Size ": 2, "COLOUR": "red"}],
        [["red", None, 2]],
        pd.DataFrame([["red", None, 2]]),
    ],
    ids=["row", "columns", "records", "list", "unnamed"],
)
def test_columns_are_found_in_any_container(X):
    assert lined_up(X) == [[2, "red"]]


def test_a_key_that_some_records_lack_is_a_missing_cell():
    assert pd.isna(lined_up([{"size": 2}, {"colour": "red"}])).tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([{"size": 2}, {"size": 3}], "needed: 'colour'. It has 'size'"),
        ({}, "It has none"),
        ({"size": [1, 2], "colour": ["red"]}, "2 in 'size', 1 in 'colour'"),
        ({"SIZE": 1, "Size": 2, "colour": "red"}, "more than one column called 'size'"),
        (np.zeros((1, 2)), "2 columns, but the training table had 3"),
    ],
)
def test_what_does_not_fit_is_named(X, message):
    with pytest.raises(ValueError, match=message):
        lined_up(X)


def test_names_that_readers_make_up_match():
    ours = ["x1", "size", "size (2)"]
    for theirs in ["Unnamed: 0", "size", "size.1"], ["x1", "size", "size_duplicated_0"]:
        assert list(find_columns(ours, theirs, "It").values()) == [0, 1, 2]
        assert list(find_columns(theirs, ours, "It").values()) == [0, 1, 2]


def test_one_column_never_stands_for_two():
    with pytest.raises(ValueError, match="needed: 'A'"):
        find_columns(["a", "A"], ["a"], "It")
