"""A column of many categories as a few numbers: what each category says about the classes.

One indicator for each of thousands of categories would swamp a model and its memory. Instead each
class gets a short vector, and a category stands for the mean over its rows, shrunk towards 0. A
training row is described by the other folds alone, so that its own label cannot leak into it.

Reference: Micci-Barreca (2001), A preprocessing scheme for high-cardinality categorical attributes.
"""

import numpy as np

from gpucx.backends.protocol import Floats, Indices

_FOLDS = 10
_PRIOR_ROWS = 8  # of no evidence, added to every category
_MOST_WIDTH = 16
_MOST_SIZE = 3  # so that a column of mostly unique values cannot be blown up


def fit_evidence(codes: Indices, levels: int, labels: Indices) -> tuple[Floats, Floats]:
    """The evidence of each code, with 0 last for an unseen one; and of each row, out of fold.

    Together, a row's values have about the variance of one standardised column.
    """
    rng = np.random.default_rng(0)
    votes = _class_vectors(int(labels.max()) + 1, rng)[labels]
    votes -= votes.mean(axis=0)
    fold = rng.permutation(len(codes)) % _FOLDS

    def means(rows: Indices | slice) -> Floats:
        totals = [np.bincount(codes[rows], vote, levels + 1) for vote in votes[rows].T]
        counts = np.bincount(codes[rows], minlength=levels + 1)
        return np.column_stack(totals) / (counts + _PRIOR_ROWS)[:, None]

    book, held_out = means(slice(None)), np.empty_like(votes)
    for held in range(_FOLDS):
        held_out[fold == held] = means(np.flatnonzero(fold != held))[codes[fold == held]]
    if not held_out.any():  # no category recurs
        return 0 * book, held_out
    unit = max(np.sqrt(np.square(held_out).sum(axis=1).mean()), np.abs(book).max() / _MOST_SIZE)
    return book / unit, held_out / unit


def _class_vectors(classes: int, rng: np.random.Generator) -> Floats:
    if classes <= 2:
        return np.array([[0.0], [1.0]])
    return np.eye(classes) if classes <= _MOST_WIDTH else rng.normal(size=(classes, _MOST_WIDTH))
