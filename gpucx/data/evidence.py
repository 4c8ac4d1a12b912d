"""A column of many categories as a few numbers: what each category says about the classes.

One indicator for each of thousands of categories would swamp a model and its memory. Instead each
class gets a short vector, and a category stands for the mean over its rows, shrunk towards 0. A
training row is described by the other folds alone, so that its own label cannot leak into it.
"""

from typing import NamedTuple

import numpy as np

from gpucx.backends.arrays import to_host
from gpucx.backends.clock import host_only
from gpucx.backends.protocol import Array, Floats, Indices
from gpucx.data.copies import Copies
from gpucx.data.repeats import observations
from gpucx.data.sampling import by_first_appearance
from gpucx.data.schema import Schema
from gpucx.data.target_encoding import Keys, TargetMeans, centred_targets

HIGH_CARDINALITY = 32  # past this, an indicator for each costs more than it tells
ENCODING_FOLDS = 10
_PRIOR_ROWS = 8  # of no evidence, added to every category
_MOST_SIZE = 3  # so that a column of mostly unique values cannot be blown up


class Evidence(NamedTuple):
    """A row's values together have about the variance of one standardised column."""

    book: Floats  # for each code, and last for an unseen one
    held_out: Floats  # for each training row


def fit_evidence(
    schema: Schema, cells: Array, labels: Indices, weights: Floats | None, groups: Indices | None
) -> dict[int, Evidence]:
    """The evidence of every column of many categories."""
    many = [c for c, levels in enumerate(schema.categories) if len(levels) > HIGH_CARDINALITY]
    if not many:
        return {}
    cells = to_host(cells)  # only a frame has categories, and it came from the host
    weights = np.ones(len(labels)) if weights is None else weights / weights.mean()
    targets = centred_targets(labels, weights)
    fold = encoding_groups(cells, labels, groups) % ENCODING_FOLDS
    keys = {c: Keys(cells[:, c].astype(np.int64), len(schema.categories[c]) + 1) for c in many}
    return {c: _fit(TargetMeans(keys[c], targets, weights, _PRIOR_ROWS), fold) for c in many}


def _fit(means: TargetMeans, fold: Indices) -> Evidence:
    book, held_out = means.table(), means.out_of_fold(fold)
    if not held_out.any():  # no category recurs
        return Evidence(0 * book, held_out)
    unit = max(np.sqrt(np.square(held_out).sum(axis=1).mean()), np.abs(book).max() / _MOST_SIZE)
    return Evidence(book / unit, held_out / unit)


def encoding_groups(cells: Floats, labels: Indices, groups: Indices | None) -> Indices:
    """Numbers from 0 for the rows that would give away each other's labels: groups, or copies."""
    if groups is not None:
        return by_first_appearance(groups)[0]
    with host_only():
        return observations(cells, Copies.of(cells, labels))
