"""L1, L2 and L3: how well a linear SVM separates the classes.

One SVM is fitted for each pair of classes, with labels -1 and +1, and all three measures share
those fits. Each measure is a mean over the pairs.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpucx._utils.caching import cached_result
from gpucx.backends.arrays import row_dots, to_host
from gpucx.backends.protocol import Backend
from gpucx.backends.types import Array, Floats, Indices
from gpucx.complexity.pairs import PairBatch, class_pairs, map_class_pairs
from gpucx.complexity.subject import Subject
from gpucx.complexity.synthetic import map_synthetic_features, synthetic_counts
from gpucx.svm.linear import fit_planes


class _PairSvms(NamedTuple):
    """Each pair's training errors, and its hyperplane in the units of the unscaled features."""

    mean_residual: Floats  # the mean of |output - label|
    mean_wrong_output: Floats  # the mean of |output|, where a correctly classified row counts as 0
    error_rate: Floats
    intercepts: Floats
    coefficients: Floats  # (n_pairs, n_features)


def classic_l1(subject: Subject) -> float:
    """The mean absolute difference between the SVM's outputs and the labels."""
    return _pair_svms(subject).mean_residual.mean()


def survey_l1(subject: Subject) -> float:
    """How far the misclassified rows are on the wrong side, mapped into [0, 1)."""
    error = _pair_svms(subject).mean_wrong_output.mean()
    return error / (1 + error)


def l2(subject: Subject) -> float:
    """The error rate on the training rows."""
    return _pair_svms(subject).error_rate.mean()


def l3(subject: Subject) -> float:
    """The error rate on synthetic rows, each interpolated between two rows of one class."""
    pairs = class_pairs(subject)
    svms = _pair_svms(subject)
    tolerance = subject.settings.hyperplane_tolerance

    def count_errors(backend: Backend, label: int, rows: Array) -> tuple[Indices, Indices]:
        """The pairs that include this class, and how many of its rows each one's SVM gets wrong."""
        pair_indices, sides = np.nonzero(pairs == label)  # side 1 is the pair's second class
        outputs = backend.xp.matmul(backend.asarray(svms.coefficients[pair_indices]), rows.T)
        predicts_second = outputs > backend.asarray(tolerance - svms.intercepts[pair_indices, None])
        is_second = backend.asarray(sides[:, None] == 1)
        return pair_indices, to_host((predicts_second != is_second).sum(axis=1))

    errors = np.zeros(len(pairs))
    for pair_indices, n_errors in map_synthetic_features(subject, count_errors):
        errors[pair_indices] += n_errors
    return (errors / synthetic_counts(subject)[pairs].sum(axis=1)).mean()


@cached_result
def _pair_svms(subject: Subject) -> _PairSvms:
    """Fit the SVM of every pair of classes."""
    fit = partial(
        _fit_batch,
        subject.convention.svm_c,
        subject.convention.svm_standardizes,
        subject.settings.hyperplane_tolerance,
    )
    fields = map_class_pairs(subject, fit, "Linear SVMs")
    # The first four fields take one column each, and the coefficients take the rest.
    return _PairSvms._make([*fields[:, :4].T, fields[:, 4:]])


def _fit_batch(C: float, standardize: bool, tolerance: float, batch: PairBatch) -> Array:
    """Fit each pair's SVM. Return a row for each, with the fields of `_PairSvms` side by side."""
    xp = batch.backend.xp
    columns = batch.columns
    offsets, scales = batch.minmax_scale()
    if standardize:
        means = columns.mean(axis=2)
        columns -= means[..., None]
        deviations = xp.sqrt(row_dots(columns, columns) / (columns.shape[2] - 1))
        deviations += deviations == 0  # a constant feature is divided by 1
        columns /= deviations[..., None]
        offsets = offsets + scales * means
        scales = scales * deviations

    planes = fit_planes(batch.backend, columns, batch.is_second, C)
    outputs = planes(columns)
    residuals = outputs - xp.where(batch.is_second, 1.0, -1.0)
    is_wrong = ((outputs > tolerance) != batch.is_second).astype(np.float64)
    errors = abs(xp.stack([residuals, outputs * is_wrong, is_wrong]))

    # Undo the scaling, so that L3 can apply the hyperplane to unscaled rows.
    coefficients = planes.weights / scales
    intercepts = planes.intercepts - row_dots(coefficients, offsets)
    return xp.hstack([errors.mean(axis=2).T, intercepts[:, None], coefficients])
