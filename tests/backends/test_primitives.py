"""The small primitives against simple reference implementations, on every backend."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

from gpucx.backends.arrays import to_host
from gpucx.backends.forests import Forest
from gpucx.trees.growing import fit_forest


def rows_left_by_peeling(first, second):
    unused = list(range(first.shape[1]))
    while unused and len(first) and len(second):
        low = np.maximum(first.min(axis=0), second.min(axis=0))
        high = np.minimum(first.max(axis=0), second.max(axis=0))
        outside = [(rows < low) | (rows > high) for rows in (first, second)]
        counts = sum(mask.sum(axis=0) for mask in outside)
        best = max(unused, key=counts.__getitem__)
        unused.remove(best)
        first, second = first[~outside[0][:, best]], second[~outside[1][:, best]]
    return len(first) + len(second)


@pytest.mark.parametrize("decimals", [0, 3])
def test_peeling_leaves_the_rows_of_the_overlap(backend, decimals):
    rng = np.random.default_rng(decimals)
    splits = rng.integers(1, 40, size=12)
    shifts = rng.random((12, 5, 1)) * (np.arange(40) < splits[:, None, None])
    pairs = (rng.normal(size=(12, 5, 40)) + shifts).round(decimals)
    with backend.active():
        found = backend.peel_overlap(backend.asarray(pairs), splits)
    expected = [
        rows_left_by_peeling(*np.split(pair.T, [split]))
        for pair, split in zip(pairs, splits, strict=True)
    ]
    assert found.tolist() == expected
    assert len(set(expected)) > 3


@pytest.mark.parametrize("classes", [2, 4])
def test_a_forest_scores_rows_as_the_library_that_grew_it(backend, classes):
    rng = np.random.default_rng(classes)
    rows = rng.integers(40, size=(900, 3)) / 7
    labels = (rows[:, 0] + rows[:, 1] / 4 + rng.random(900)).astype(int) // 2 % classes
    rows[rng.random(rows.shape) < 0.1] = np.nan
    weights = rng.random(900) + labels
    settings = {"max_iter": 4, "random_state": 0}
    forest = fit_forest(rows, labels, weights, 600, classes, **settings)
    peer = HistGradientBoostingClassifier(**settings).fit(rows[:600], labels[:600], weights[:600])
    with backend.active():
        doubled = Forest.mean_of([forest, forest])
        scores = to_host(backend.forest_scores(doubled, backend.asarray(rows)))
    assert scores - scores[:, :1] == pytest.approx(
        np.log(peer.predict_proba(rows) / peer.predict_proba(rows)[:, :1])
    )


def test_the_inverse_cholesky_factor_inverts(backend):
    rows = np.random.default_rng(0).normal(size=(40, 25))
    with backend.active():
        root = to_host(backend.inverse_cholesky(backend.asarray(rows.T @ rows)))
        with pytest.raises(np.linalg.LinAlgError):
            backend.inverse_cholesky(backend.asarray(-np.eye(3)))
    assert not np.triu(root, 1).any()
    assert root.T @ root == pytest.approx(np.linalg.inv(rows.T @ rows))
