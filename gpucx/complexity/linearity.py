"""L1, L2 and L3: how well a linear SVM parts each pair of classes."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpucx._utils.caching import cached_result
from gpucx.backends.arrays import dots, to_host
from gpucx.backends.protocol import Array, Backend, Floats, Indices
from gpucx.complexity.pairs import PairBatch, class_pairs, over_pairs
from gpucx.complexity.subject import Subject
from gpucx.complexity.synthetic import map_synthetic_features, synthetic_counts
from gpucx.svm.linear import fit_planes

# Rows can lie exactly on the plane, as on XOR, and solver error must not pick their class.
_ZERO = 1e-4


class _Fits(NamedTuple):
    """For each pair of classes: its linear SVM's errors, and its plane on unscaled features."""

    distance: Floats  # the mean distance of the outputs from the labels
    error_size: Floats  # the mean size of the wrong outputs, over all rows
    error_rate: Floats
    intercepts: Floats
    weights: Floats  # (pairs, d)


def classic_l1(subject: Subject) -> float:
    return _fits(subject).distance.mean()


def survey_l1(subject: Subject) -> float:
    error = _fits(subject).error_size.mean()
    return error / (1 + error)


def l2(subject: Subject) -> float:
    return _fits(subject).error_rate.mean()


def l3(subject: Subject) -> float:
    pairs, fits = class_pairs(subject), _fits(subject)
    errors = np.zeros(len(pairs))

    def count_errors(backend: Backend, label: int, block: Array) -> tuple[Indices, Indices]:
        own, second = np.nonzero(pairs == label)  # its pairs, and on which side of each it stands
        outputs = backend.xp.matmul(backend.asarray(fits.weights[own]), block.T)
        predicted = outputs > backend.asarray(_ZERO - fits.intercepts[own, None])
        return own, to_host((predicted != backend.asarray(second[:, None] == 1)).sum(axis=1))

    for own, count in map_synthetic_features(subject, count_errors):
        errors[own] += count
    return (errors / synthetic_counts(subject)[pairs].sum(axis=1)).mean()


@cached_result
def _fits(subject: Subject) -> _Fits:
    fit = partial(_fit, subject.convention.linear_cost, subject.convention.standardizes)
    found = over_pairs(subject, fit, "Linear SVMs")
    return _Fits._make([*found[:, :4].T, found[:, 4:]])


def _fit(cost: float, standardize: bool, batch: PairBatch) -> Array:
    """A line for each pair, with the fields of `_Fits` side by side."""
    xp, columns, second = batch.backend.xp, batch.columns, batch.second
    origins, units = batch.rescale()
    if standardize:
        means = columns.mean(axis=2)
        columns -= means[..., None]
        deviations = xp.sqrt(dots(columns, columns) / (columns.shape[2] - 1))
        deviations += deviations == 0
        columns /= deviations[..., None]
        origins, units = origins + units * means, units * deviations
    planes = fit_planes(batch.backend, columns, second, cost)
    values = planes(columns)
    wrong = ((values > _ZERO) != second).astype(np.float64)
    errors = abs(xp.stack([values - xp.where(second, 1.0, -1.0), values * wrong, wrong]))
    weights = planes.weights / units
    intercepts = planes.intercepts - dots(weights, origins)
    return xp.hstack([errors.mean(axis=2).T, intercepts[:, None], weights])
