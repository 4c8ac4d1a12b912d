"""F1 and F1v: how far apart the class means lie, against the spread within classes."""

from functools import partial

import numpy as np

from gpucx.backends.protocol import Floats
from gpucx.complexity.pairs import PairBatch, classes, over_pairs
from gpucx.complexity.subject import Subject
from gpucx.data.table import once

# Directions with less than this share of the largest variance are ignored, as R's ginv does.
_RANK_TOLERANCE = np.sqrt(np.finfo(np.float64).eps)


def classic_f1(subject: Subject) -> float:
    return _classic_means(subject)[0]


def classic_f1v(subject: Subject) -> float:
    return _classic_means(subject)[1]


def survey_f1(subject: Subject) -> float:
    starts, counts = classes(subject).offsets[:-1], subject.table.sizes
    between, within = np.empty((2, subject.features.rows.shape[1]))
    for feature, column in enumerate(classes(subject).columns):
        unit = (column - column.min()) / (np.ptp(column) or 1)
        means = np.add.reduceat(unit, starts) / counts
        between[feature] = counts @ np.square(means - unit.mean())
        within[feature] = np.square(unit - np.repeat(means, counts)).sum()
    return 1 / (1 + _ratios(between, within).max())


def survey_f1v(subject: Subject) -> float:
    ratios = over_pairs(subject, partial(_fisher_ratios, unscaled=True), "Fisher ratios")
    return 1 / (1 + ratios.mean(axis=0)[1])


@once
def _classic_means(subject: Subject) -> Floats:
    return over_pairs(subject, _fisher_ratios, "Fisher ratios").mean(axis=0)


def _fisher_ratios(batch: PairBatch, unscaled: bool = False) -> Floats:
    """Each pair's ratio on its best feature and along its best direction, (p, 2)."""
    _, ranges = batch.rescale()
    columns = batch.columns
    membership = np.stack([~batch.second, batch.second], axis=1).astype(np.float64)  # (p, 2, m)
    counts = membership.sum(axis=2)[:, None]  # (p, 1, 2)
    means = columns @ membership.mT / counts
    gaps = means[..., 0] - means[..., 1]
    columns -= means @ membership
    shares = 1 / np.maximum(counts - 1, 1) @ membership  # (p, 1, m)
    variances = np.einsum("pdm,pdm,pm->pd", columns, columns, shares[:, 0])
    along_features = _ratios(gaps**2, variances).max(axis=1)

    columns *= np.sqrt(shares * (counts @ membership) / columns.shape[2])
    if unscaled:  # the features' units then decide which directions are ignored
        ranges[variances == 0] = 0
        units = ranges / np.maximum(ranges.max(axis=1, keepdims=True), np.finfo(np.float64).tiny)
        columns *= units[..., None]
        gaps *= units
    return np.column_stack([along_features, _mahalanobis(gaps, columns)])


def _mahalanobis(gaps: Floats, spread: Floats) -> Floats:
    """``gap' pinv(spread spread') gap``, from the smaller of `spread`'s two Gram matrices."""
    wide = spread.shape[1] > spread.shape[2]
    variances, directions = np.linalg.eigh(spread.mT @ spread if wide else spread @ spread.mT)
    variances[variances <= _RANK_TOLERANCE * variances[:, -1:]] = np.inf
    if wide:
        along = (gaps[:, None] @ spread @ directions)[:, 0] / np.sqrt(variances)
    else:
        along = (gaps[:, None] @ directions)[:, 0]
    return (along**2 / variances).sum(axis=1)


def _ratios(between: Floats, within: Floats) -> Floats:
    """0 for a constant feature, and infinite for one that is constant only within each class."""
    with np.errstate(divide="ignore", over="ignore"):
        return between / np.where(between > 0, within, 1)
