"""F1 and F1v: how far apart the class means lie, against the spread within classes."""

from functools import partial
from itertools import pairwise

import numpy as np

from gpucx._utils.caching import cached_result
from gpucx.backends.arrays import dots, namespace, offsets_of, to_host, via_host
from gpucx.backends.protocol import Array, Backend, Floats
from gpucx.complexity.pairs import PairBatch, columns_by_class, over_pairs, pair_backend
from gpucx.complexity.subject import Subject

# Directions with less than this share of the largest variance are ignored, as R's ginv does.
_RANK_TOLERANCE = np.sqrt(np.finfo(np.float64).eps)


def classic_f1(subject: Subject) -> float:
    return _classic_means(subject)[0]


def classic_f1v(subject: Subject) -> float:
    return _classic_means(subject)[1]


def survey_f1(subject: Subject) -> float:
    columns, counts = columns_by_class(subject), subject.table.sizes
    runs = [slice(*ends) for ends in pairwise(offsets_of(counts).tolist())]

    def ratios(backend: Backend, part: slice) -> Floats:
        xp, unit = backend.xp, columns[part].astype(np.float64)
        unit -= unit.min(axis=1, keepdims=True)
        ranges = unit.max(axis=1, keepdims=True)
        unit /= ranges + (ranges == 0)
        centre = unit.mean(axis=1, keepdims=True)
        between = xp.zeros_like(centre)
        for run, count in zip(runs, counts.tolist(), strict=True):
            mean = unit[:, run].mean(axis=1, keepdims=True)
            between += count * xp.square(mean - centre)
            unit[:, run] -= mean
        return to_host(_ratios(between[:, 0], dots(unit, unit)))

    backend = pair_backend(subject)
    found = backend.map_blocks(ratios, len(columns), 8 * counts.sum(), "Fisher ratios")
    return 1 / (1 + np.concatenate(found).max())


def survey_f1v(subject: Subject) -> float:
    ratios = over_pairs(subject, partial(_fisher_ratios, unscaled=True), "Fisher ratios")
    return 1 / (1 + ratios.mean(axis=0)[1])


@cached_result
def _classic_means(subject: Subject) -> Floats:
    return over_pairs(subject, _fisher_ratios, "Fisher ratios").mean(axis=0)


def _fisher_ratios(batch: PairBatch, unscaled: bool = False) -> Array:
    """Each pair's ratio on its best feature and along its best direction, (p, 2)."""
    _, ranges = batch.rescale()
    xp, columns = batch.backend.xp, batch.columns
    membership = xp.stack([~batch.second, batch.second], axis=1).astype(np.float64)  # (p, 2, m)
    counts = membership.sum(axis=2)[:, None]  # (p, 1, 2)
    means = xp.matmul(columns, membership.mT) / counts
    gaps = means[..., 0] - means[..., 1]
    columns -= xp.matmul(means, membership)
    columns *= xp.sqrt(xp.matmul(1 / xp.maximum(counts - 1, 1), membership))
    variances = dots(columns, columns)
    along_features = _ratios(gaps**2, variances).max(axis=1)

    columns *= xp.sqrt(xp.matmul(counts, membership) / columns.shape[2])
    if unscaled:  # the features' units then decide which directions are ignored
        ranges *= variances != 0
        units = ranges / xp.maximum(ranges.max(axis=1, keepdims=True), np.finfo(np.float64).tiny)
        columns *= units[..., None]
        gaps *= units
    return xp.stack([along_features, _mahalanobis(gaps, columns)], axis=1)


def _mahalanobis(gaps: Array, spread: Array) -> Array:
    """``gap' pinv(spread spread') gap``, from the smaller of `spread`'s two Gram matrices."""
    xp, wide = namespace(spread), spread.shape[1] > spread.shape[2]
    gram = xp.matmul(spread.mT, spread) if wide else xp.matmul(spread, spread.mT)
    variances, directions = via_host(np.linalg.eigh, gram)
    variances = xp.where(variances > _RANK_TOLERANCE * variances[:, -1:], variances, np.inf)
    if wide:
        along = xp.matmul(xp.matmul(gaps[:, None], spread), directions)[:, 0] / xp.sqrt(variances)
    else:
        along = xp.matmul(gaps[:, None], directions)[:, 0]
    return (along**2 / variances).sum(axis=1)


def _ratios(between: Array, within: Array) -> Array:
    """0 for a constant feature, and infinite for one that is constant only within each class."""
    with np.errstate(divide="ignore", over="ignore"):
        return between / namespace(within).where(between > 0, within, 1.0)
