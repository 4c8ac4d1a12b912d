"""Evidence on each row's class, from voters that never see that row's label.

Evidence is an (n, K) matrix of scores, on about the scale of a log-probability.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from gpucx.backends.protocol import Backend, Floats, Indices
from gpucx.data.sampling import Random, stratified_folds
from gpucx.data.schema import as_table
from gpucx.data.table import Table
from gpucx.geometry.space import Space

Scores: TypeAlias = NDArray[np.float32]

NEIGHBOURS = 30
# The k nearest rows vote, and so do these fewer, with these weights: the nearest count most.
_NEIGHBOURHOODS = {math.inf: 0.2, 16: 0.2, 8: 0.2, 4: 0.2, 2: 0.1, 1: 0.1}
_FLOOR = 0.05  # added to every share, so that no voter can rule a class out alone
_FOLDS = 5


def from_shares(shares: NDArray) -> Scores:
    return np.log(shares + _FLOOR, dtype=np.float32)


def neighbour_shares(space: Space, k: int) -> Floats:
    """The share of each class among each row's k nearest others."""
    classes = len(space.table.classes)
    shares = np.zeros((len(space.counts), classes))
    for most, weight in _NEIGHBOURHOODS.items():
        for links in space.links(size := int(min(most, k))):
            boxes = links.owners * classes + space.labels[links.rows]
            np.add.at(shares.ravel(), boxes, links.places * (weight / size))
    return (shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-300))[space.pattern]


def estimator_shares(
    backend: Backend, estimator: Any, rows: Floats, table: Table, rng: Random
) -> Floats:
    """A scikit-learn classifier's probabilities, each from the folds that lack the row."""
    fold = stratified_folds(table.labels, _FOLDS, rng)
    tests = [np.flatnonzero(fold == held) for held in np.unique(fold)]
    shared = estimator, rows, table.labels, table.classes
    found = backend.map_on_host(_predict_fold, tests, *shared, description="Training")
    shares = np.empty((len(table), len(table.classes)))
    for test, part in zip(tests, found, strict=True):
        shares[test] = part
    return shares


def given_shares(probabilities: Any, table: Table) -> Floats:
    """A user's probabilities, whose columns follow the sorted labels, by class number."""
    shares = np.asarray(as_table(probabilities), dtype=np.float64)
    if shares.shape != (shape := (len(table), len(table.classes))):
        raise ValueError(
            f"probabilities must have a row for each row and a column for each class, {shape}, "
            f"not {shares.shape}."
        )
    valid = (shares >= 0).all(axis=1) & np.isclose(shares.sum(axis=1), 1, atol=0.02)
    if not valid.all():
        raise ValueError(
            f"Each row of probabilities must be at least 0 and add up to 1, but row "
            f"{valid.argmin()} does not."
        )
    return shares[:, np.argsort(table.class_order)]


def _predict_fold(
    test: Indices, estimator: Any, rows: Floats, labels: Indices, classes: NDArray
) -> Floats:
    train, shares = np.delete(np.arange(len(rows)), test), np.zeros((len(test), len(classes)))
    if np.ptp(labels[train]):
        model = clone(estimator).fit(rows[train], classes[labels[train]])
        numbers = {label: number for number, label in enumerate(classes.tolist())}
        known = [numbers[label] for label in model.classes_.tolist()]
        shares[:, known] = model.predict_proba(rows[test])
    return shares
