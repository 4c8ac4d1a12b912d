"""F2, F3 and F4: how much the ranges of two classes overlap, feature by feature.

A feature's *overlap interval* runs from the larger of the two class minima to the smaller of the
two maxima. A row outside it can be classified by that feature alone. Each measure is a mean over
the pairs of classes.
"""

import numpy as np

from gpucx._utils.caching import cached_result
from gpucx.backends.types import Array, Floats
from gpucx.complexity.pairs import PairBatch, map_class_pairs
from gpucx.complexity.subject import Subject


def f2(subject: Subject) -> float:
    """The product, over the features, of the overlap interval's share of the whole range."""
    return _mean_f2_and_f3(subject)[0]


def classic_f3(subject: Subject) -> float:
    """The largest share of rows that lie outside one feature's overlap interval."""
    return _mean_f2_and_f3(subject)[1]


def survey_f3(subject: Subject) -> float:
    """The smallest share of rows that lie inside one feature's overlap interval."""
    return 1 - classic_f3(subject)


def classic_f4(subject: Subject) -> float:
    """The share of rows that the features classify when they are used in turn, best first."""
    return 1 - survey_f4(subject)


def survey_f4(subject: Subject) -> float:
    """The share of rows left after each feature, best first, removes those that it classifies."""
    return map_class_pairs(subject, _share_left_unclassified, "Combined overlap").mean()


@cached_result
def _mean_f2_and_f3(subject: Subject) -> Floats:
    return map_class_pairs(subject, _f2_and_f3, "Overlap").mean(axis=0)


def _f2_and_f3(batch: PairBatch) -> Array:
    """Each pair's F2 and classic F3, (n_pairs, 2)."""
    xp = batch.backend.xp
    columns = batch.columns
    class_masks = ~batch.is_second[:, None], batch.is_second[:, None]
    minima = [xp.where(mask, columns, np.inf).min(axis=2) for mask in class_masks]
    maxima = [xp.where(mask, columns, -np.inf).max(axis=2) for mask in class_masks]
    low = xp.maximum(*minima)
    high = xp.minimum(*maxima)
    ranges = xp.maximum(*maxima) - xp.minimum(*minima)
    is_constant = ranges == 0  # such a feature overlaps fully, so 0 / 0 becomes 1 / 1
    overlap_shares = (xp.maximum(high - low, 0) + is_constant) / (ranges + is_constant)
    n_outside = ((columns < low[..., None]) | (columns > high[..., None])).sum(axis=2)
    return xp.stack([overlap_shares.prod(axis=1), n_outside.max(axis=1) / columns.shape[2]], axis=1)


def _share_left_unclassified(batch: PairBatch) -> Floats:
    """Each pair's survey F4."""
    n_rows_left = batch.backend.peel_overlap(batch.columns, batch.first_sizes)
    return n_rows_left / batch.columns.shape[2]
