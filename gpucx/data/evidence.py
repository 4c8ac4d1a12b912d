"""A column of many categories as a few numbers: what each category says about the classes.

One indicator for each of thousands of categories would swamp a model and its memory. Instead each
class gets a short vector, and a category stands for the mean over its rows, shrunk towards 0. A
training row is described by the other folds alone, so that its own label cannot leak into it.

Reference: Micci-Barreca (2001), A preprocessing scheme for high-cardinality categorical attributes.
"""

from typing import NamedTuple

import numpy as np

from gpucx.backends.protocol import Floats, Indices
from gpucx.data.copies import Copies
from gpucx.data.sampling import by_first_appearance
from gpucx.data.schema import Schema

MANY_CATEGORIES = 32  # past this, an indicator for each costs more than it tells
_FOLDS = 10
_PRIOR_ROWS = 8  # of no evidence, added to every category
_MOST_WIDTH = 16
_MOST_SIZE = 3  # so that a column of mostly unique values cannot be blown up


class Evidence(NamedTuple):
    """A row's values together have about the variance of one standardised column."""

    book: Floats  # for each code, and last for an unseen one
    held_out: Floats  # for each training row


def fit_evidence(
    schema: Schema, cells: Floats, labels: Indices, weights: Floats | None, groups: Indices | None
) -> dict[int, Evidence]:
    """The evidence of every column of many categories."""
    many = [c for c, levels in enumerate(schema.categories) if len(levels) > MANY_CATEGORIES]
    if not many:
        return {}
    weights = np.ones(len(labels)) if weights is None else weights / weights.mean()
    votes = class_vectors(int(labels.max()) + 1)[labels]
    votes = weights[:, None] * (votes - weights @ votes / len(votes))
    fold = (
        _folds(cells, labels, many) if groups is None else by_first_appearance(groups)[0] % _FOLDS
    )
    return {
        c: _fit(cells[:, c].astype(np.int64), len(schema.categories[c]), votes, weights, fold)
        for c in many
    }


def _fit(codes: Indices, levels: int, votes: Floats, weights: Floats, fold: Indices) -> Evidence:
    def means(rows: Indices | slice) -> Floats:
        totals = [np.bincount(codes[rows], vote, levels + 1) for vote in votes[rows].T]
        counts = np.bincount(codes[rows], weights[rows], levels + 1)
        return np.column_stack(totals) / (counts + _PRIOR_ROWS)[:, None]

    book, held_out = means(slice(None)), np.empty_like(votes)
    for held in range(_FOLDS):
        held_out[fold == held] = means(np.flatnonzero(fold != held))[codes[fold == held]]
    if not held_out.any():  # no category recurs
        return Evidence(0 * book, held_out)
    unit = max(np.sqrt(np.square(held_out).sum(axis=1).mean()), np.abs(book).max() / _MOST_SIZE)
    return Evidence(book / unit, held_out / unit)


def _folds(cells: Floats, labels: Indices, many: list[int]) -> Indices:
    """Copies of a row share a fold, or each would give away the other's label.

    But if the other columns hardly tell rows apart, equal rows are just more of their category.
    """
    copies, others = Copies.of(cells, labels), Copies.of(np.delete(cells, many, axis=1), labels)
    if 2 * others.sites > copies.sites:
        return copies.site[copies.pattern] % _FOLDS
    return np.argsort(copies.shuffled()[0]) % _FOLDS


def class_vectors(classes: int) -> Floats:
    """A short vector for each class, all about equally far apart."""
    if classes <= 2:
        return np.array([[0.0], [1.0]])
    if classes <= _MOST_WIDTH:
        return np.eye(classes)
    return np.random.default_rng(0).normal(size=(classes, _MOST_WIDTH))
