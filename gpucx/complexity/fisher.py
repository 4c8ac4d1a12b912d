"""F1 and F1v: Fisher's discriminant ratio, which compares the class means with the spread.

The ratio is the squared difference between the class means, over the variance within the classes.
F1 takes the best single feature, and F1v the best linear combination of features. The classic
measures are the ratio r itself. The survey's are 1 / (1 + r), so that higher is harder.
"""

from functools import partial
from itertools import pairwise

import numpy as np

from gpucx._utils.caching import cached_result
from gpucx.backends.arrays import namespace, offsets_from_counts, row_dots, to_host, via_host
from gpucx.backends.protocol import Backend
from gpucx.backends.types import Array, Floats
from gpucx.complexity.pairs import PairBatch, columns_by_class, map_class_pairs, pair_backend
from gpucx.complexity.subject import Subject


def classic_f1(subject: Subject) -> float:
    """The ratio of the best feature, averaged over the pairs of classes."""
    return _mean_classic_ratios(subject)[0]


def classic_f1v(subject: Subject) -> float:
    """The ratio of the best direction, averaged over the pairs of classes."""
    return _mean_classic_ratios(subject)[1]


def survey_f1(subject: Subject) -> float:
    """1 / (1 + r) for the best feature, with all the classes at once.

    Here r is the between-class sum of squares over the within-class one.
    """
    columns = columns_by_class(subject)
    class_sizes = subject.table.class_sizes
    class_slices = [slice(*ends) for ends in pairwise(offsets_from_counts(class_sizes).tolist())]

    def feature_ratios(backend: Backend, block: slice) -> Floats:
        xp = backend.xp
        # Scaling to [0, 1] changes no ratio, and keeps the squares from overflowing.
        scaled = columns[block].astype(np.float64)
        scaled -= scaled.min(axis=1, keepdims=True)
        ranges = scaled.max(axis=1, keepdims=True)
        scaled /= ranges + (ranges == 0)
        overall_mean = scaled.mean(axis=1, keepdims=True)
        between = xp.zeros_like(overall_mean)
        for rows, size in zip(class_slices, class_sizes.tolist(), strict=True):
            class_mean = scaled[:, rows].mean(axis=1, keepdims=True)
            between += size * xp.square(class_mean - overall_mean)
            scaled[:, rows] -= class_mean
        return to_host(_divide_variances(between[:, 0], within=row_dots(scaled, scaled)))

    backend = pair_backend(subject)
    column_bytes = 8 * class_sizes.sum()
    ratios = backend.map_blocks(feature_ratios, len(columns), column_bytes, "Fisher ratios")
    return 1 / (1 + np.concatenate(ratios).max())


def survey_f1v(subject: Subject) -> float:
    """1 / (1 + r), where r is the best direction's ratio, averaged over the pairs of classes."""
    return 1 / (1 + _mean_ratios(subject, unscaled=True)[1])


@cached_result
def _mean_classic_ratios(subject: Subject) -> Floats:
    return _mean_ratios(subject, unscaled=False)


def _mean_ratios(subject: Subject, unscaled: bool) -> Floats:
    """The ratios of the best feature and of the best direction, averaged over the pairs.

    The direction is found among min-max scaled features, unless `unscaled`.
    """
    ratios = partial(_pair_ratios, unscaled, subject.settings.min_variance_share)
    return map_class_pairs(subject, ratios, "Fisher ratios").mean(axis=0)


def _pair_ratios(unscaled: bool, min_variance_share: float, batch: PairBatch) -> Array:
    """Each pair's ratio on its best feature and along its best direction, (n_pairs, 2)."""
    xp = batch.backend.xp
    _, ranges = batch.minmax_scale()
    columns = batch.columns
    # One-hot class membership (n_pairs, 2, n_rows). Multiplying by it sums over each class, or
    # spreads a value for each class over its rows.
    membership = xp.stack([~batch.is_second, batch.is_second], axis=1).astype(np.float64)
    class_sizes = membership.sum(axis=2)[:, None]  # (n_pairs, 1, 2)
    means = xp.matmul(columns, membership.mT) / class_sizes
    mean_differences = means[..., 0] - means[..., 1]

    # Centre and weight the rows so that a feature's sum of squares is variance_0 + variance_1.
    columns -= xp.matmul(means, membership)
    columns *= xp.sqrt(xp.matmul(1 / xp.maximum(class_sizes - 1, 1), membership))
    variances = row_dots(columns, columns)
    best_feature = _divide_variances(mean_differences**2, variances).max(axis=1)

    # Weight each class by its share of the rows, so that the Gram matrix is the pooled covariance.
    columns *= xp.sqrt(xp.matmul(class_sizes, membership) / columns.shape[2])
    if unscaled:
        # Restore the features' relative scales, which decide the directions that are ignored.
        ranges *= variances != 0  # a feature without spread must not set the largest scale
        scales = ranges / xp.maximum(ranges.max(axis=1, keepdims=True), np.finfo(np.float64).tiny)
        columns *= scales[..., None]
        mean_differences *= scales
    best_direction = _squared_mahalanobis(mean_differences, columns, min_variance_share)
    return xp.stack([best_feature, best_direction], axis=1)


def _squared_mahalanobis(differences: Array, residuals: Array, min_variance_share: float) -> Array:
    """The squared Mahalanobis distance between each pair's class means: its best Fisher ratio.

    That is ``d' pinv(R R') d``, for the means' differences d and residuals R (n_features, n_rows).
    With more features than rows, the eigenvectors come from the smaller matrix ``R' R``.
    """
    xp = namespace(residuals)
    is_wide = residuals.shape[1] > residuals.shape[2]
    gram = xp.matmul(residuals.mT, residuals) if is_wide else xp.matmul(residuals, residuals.mT)
    variances, eigenvectors = via_host(np.linalg.eigh, gram)
    # An infinite variance drops that direction from the sum.
    variances = xp.where(variances > min_variance_share * variances[:, -1:], variances, np.inf)
    if is_wide:
        by_row = xp.matmul(differences[:, None], residuals)
        projections = xp.matmul(by_row, eigenvectors)[:, 0] / xp.sqrt(variances)
    else:
        projections = xp.matmul(differences[:, None], eigenvectors)[:, 0]
    return (projections**2 / variances).sum(axis=1)


def _divide_variances(between: Array, within: Array) -> Array:
    """The ratio: 0 for a constant feature, and infinite for one constant only within each class."""
    with np.errstate(divide="ignore", over="ignore"):
        return between / namespace(within).where(between > 0, within, 1.0)
