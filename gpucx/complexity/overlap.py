"""F2, F3 and F4: how much the classes' ranges overlap, feature by feature."""

import numpy as np

from gpucx._utils.caching import cached_result
from gpucx.backends.protocol import Array, Floats
from gpucx.complexity.pairs import PairBatch, over_pairs
from gpucx.complexity.subject import Subject


def f2(subject: Subject) -> float:
    return _pair_means(subject)[0]


def classic_f3(subject: Subject) -> float:
    return _pair_means(subject)[1]


def survey_f3(subject: Subject) -> float:
    return 1 - classic_f3(subject)


def classic_f4(subject: Subject) -> float:
    return 1 - survey_f4(subject)


def survey_f4(subject: Subject) -> float:
    return over_pairs(subject, _rest, "Peeling features").mean()


@cached_result
def _pair_means(subject: Subject) -> Floats:
    return over_pairs(subject, _overlap, "Overlap").mean(axis=0)


def _overlap(batch: PairBatch) -> Array:
    """Each pair's overlap volume, and the largest share of rows outside one interval, (p, 2)."""
    xp, columns = batch.backend.xp, batch.columns
    sides = ~batch.second[:, None], batch.second[:, None]
    minima = [xp.where(side, columns, np.inf).min(axis=2) for side in sides]
    maxima = [xp.where(side, columns, -np.inf).max(axis=2) for side in sides]
    low, high = xp.maximum(*minima), xp.minimum(*maxima)
    ranges = xp.maximum(*maxima) - xp.minimum(*minima)
    constant = ranges == 0
    shares = (xp.maximum(high - low, 0) + constant) / (ranges + constant)
    outside = ((columns < low[..., None]) | (columns > high[..., None])).sum(axis=2)
    return xp.stack([shares.prod(axis=1), outside.max(axis=1) / columns.shape[2]], axis=1)


def _rest(batch: PairBatch) -> Floats:
    """The share of each pair's rows that no feature peels off."""
    return batch.backend.peel_overlap(batch.columns, batch.splits) / batch.columns.shape[2]
