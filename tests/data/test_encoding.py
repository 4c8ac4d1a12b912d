import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpucx.data import TableEncoder


def mixed_table(rows=40, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "size": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows)),
            "colour": rng.choice(np.array(["red", "green", "blue", None]), rows),
            "count": pd.array(rng.choice(np.array([1, 2, 5, None]), rows), "Int64"),
            "ripe": rng.random(rows) < 0.5,
            "grade": pd.Categorical(rng.integers(3, size=rows)),
        }
    )


@parametrize_with_checks([TableEncoder(scale="minmax")])
def test_scikit_learn_conventions(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)


@pytest.mark.parametrize(
    ("style", "metric"), [("manhattan", "cityblock"), ("euclidean", "sqeuclidean")]
)
def test_a_mismatch_adds_exactly_one(style, metric):
    X = mixed_table()[["colour", "ripe", "grade"]]
    cells = X.astype(object).fillna("missing").to_numpy()
    encoded = TableEncoder(style).fit_transform(X)
    assert np.array_equal(cdist(encoded, encoded, metric), (cells[:, None] != cells).sum(axis=2))


def test_kinds_categories_and_names():
    encoder = TableEncoder().fit(mixed_table())
    assert encoder.nominal_.tolist() == [False, True, False, True, True]
    assert encoder.categories_[1] == ["blue", "green", "red", None]
    assert encoder.source_columns_.tolist() == [0, 1, 1, 1, 1, 2, 3, 4, 4, 4]
    assert encoder.get_feature_names_out()[[0, 3, 6]].tolist() == ["size", "colour=red", "ripe"]


def test_missing_numbers_stand_at_the_training_median():
    encoder = TableEncoder().fit([[1, None, 4], [2, None, 6], [None, None, 7], [10, None, 9]])
    assert encoder.transform([[np.nan] * 3]).tolist() == [[2, 0, 6.5]]
    assert np.isnan(TableEncoder(missing="keep").fit_transform([[1], [None]])[1, 0])


def test_an_unseen_category_is_equally_far_from_every_seen_one():
    train = pd.DataFrame({"two": list("abab"), "three": list("xyzx")})
    new = pd.DataFrame({"two": ["c"], "three": [None]})
    assert TableEncoder().fit(train).transform(new).tolist() == [[0.5, 0, 0, 0]]
    assert TableEncoder("codes").fit(train).transform(new).tolist() == [[2, 3]]


def test_a_whole_float_is_the_same_category_as_its_integer():
    encoder = TableEncoder("codes").fit(pd.DataFrame({"a": pd.Categorical([1, 2, 3])}))
    assert encoder.transform(pd.DataFrame({"a": [3.0, np.nan]})).tolist() == [[2], [3]]


@pytest.mark.parametrize("magnitude", [1e-300, 1, 1e300])
def test_scaling_at_any_magnitude(magnitude):
    X = np.random.default_rng(0).normal(size=(30, 3))
    X[:, 1] = 0.1
    big = X * magnitude
    spans = np.where([True, False, True], np.ptp(big, axis=0), 1)
    assert np.array_equal(
        TableEncoder(scale="minmax").fit_transform(big), (big - big.min(0)) / spans
    )
    expected = StandardScaler().fit_transform(X)
    assert np.allclose(TableEncoder(scale="standard").fit_transform(big), expected)


def test_a_clean_matrix_is_not_copied(tmp_path):
    np.save(tmp_path / "X.npy", np.random.default_rng(0).random((50, 4)))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert np.shares_memory(TableEncoder().fit_transform(X), X)


@pytest.mark.parametrize(
    "container",
    [np.asfortranarray, sparse.coo_array, pd.DataFrame, np.ndarray.tolist]
    + [lambda X, kind=kind: X.astype(kind) for kind in (object, str, np.float32, np.int8)],
)
def test_every_container_gives_the_same_matrix(container):
    X = np.random.default_rng(0).integers(5, size=(200, 3)).astype(float)
    encoded = TableEncoder(scale="standard").fit_transform(container(X))
    assert encoded.flags.c_contiguous
    assert np.array_equal(encoded, TableEncoder(scale="standard").fit_transform(X))


@pytest.mark.parametrize("scale", [None, "minmax", "standard"])
def test_a_saved_encoder_agrees_with_the_fitted_one(scale):
    X = mixed_table()
    new = mixed_table(seed=1)
    encoder = TableEncoder(scale=scale).fit(X)
    loaded = TableEncoder.from_dict(json.loads(json.dumps(encoder.to_dict(), allow_nan=False)))
    assert np.array_equal(loaded.transform(new), encoder.transform(new))
    pd.testing.assert_frame_equal(X, mixed_table())


@pytest.mark.parametrize(
    "damage", [{"nominal": "x"}, {"categories": 3}, {"statistics": [[0, 0]] * 3}, {"names": ["a"]}]
)
def test_a_damaged_state_is_refused(damage):
    with pytest.raises(ValueError, match="damaged"):
        TableEncoder.from_dict(TableEncoder().fit(mixed_table()).to_dict() | damage)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame({"a": ["x", "y"], "b": [1, -np.inf]}), "infinity in row 1, column 'b'"),
        ([[1e200], [0]], r"magnitude \(1e\+200\)"),
        ([[1e-200], [0]], "vanish"),
        (pd.DataFrame({"a": ["1.5", "2", "3", "oops"]}), "row 3 has 'oops'"),
        (pd.DataFrame({"a": pd.date_range("2020", periods=3)}), r"no column to learn from.*dates"),
        (pd.DataFrame({"a": [1], 2: [2]}), "names that are text and others"),
    ],
)
def test_bad_input_is_named(X, message):
    with pytest.raises(ValueError, match=message):
        TableEncoder().fit(X)


def test_a_sparse_matrix_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match="1,000,000 x 1,000,000"):
        TableEncoder().fit(sparse.eye_array(10**6))
