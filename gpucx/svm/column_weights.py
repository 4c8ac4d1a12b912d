"""A weight for each column, so that useless columns do not dominate a kernel's distances.

Kernel ridge regression is fitted on a sample. The mean squared gradient of that fit says how much
it uses each column, and so becomes the column's weight for the next fit. Rounds go on for as long
as they lower the leave-one-out error. On a large table where that error stays high, the weights are
then refined by the marginal likelihood of a larger sample.

Reference: Radhakrishnan, Beaglehole, Pandit and Belkin (2024), Mechanism for feature learning in
neural networks and backpropagation-free machine learning models.
"""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from gpucx.backends import Backend
from gpucx.backends.arrays import to_host
from gpucx.backends.clock import backend_work
from gpucx.backends.formulas import Formula, Kind
from gpucx.backends.rows import Rows, SelectedRows
from gpucx.backends.threads import check_cancelled, one_blas_thread
from gpucx.backends.types import Array, Floats, Indices
from gpucx.data.copies import Copies
from gpucx.data.sampling import Random, number_by_first_appearance, rebalanced_order
from gpucx.data.target_encoding import class_vectors
from gpucx.progress import track
from gpucx.svm.kernel_ridge import fit_kernel_ridge, gradient_factors
from gpucx.svm.likelihood import maximize_likelihood
from gpucx.svm.settings import ColumnWeightSettings

Encoded = TypeVar("Encoded")


class _WeightedFit(NamedTuple):
    """Kernel ridge regression under some column weights."""

    error: float  # on left-out rows, as a share of the targets' variance
    ridge: float
    coefficients: Array  # (n, outputs)
    gradient_factors: Array  # (n, n) each kernel value over its distance


@dataclass(frozen=True)
class _RegressionSample:
    """Distinct rows, with their classes as vectors to regress on."""

    backend: Backend
    rows: Array  # centred, on the device
    targets: Array  # (n, outputs), centred
    groups: list[Indices]  # the rows of each group that has several; they are left out together
    length_scale_stride: int

    @backend_work
    def fit(self, weights: Floats, ridges: tuple[float, ...]) -> _WeightedFit:
        """Fit an exponential kernel on the weighted columns, with the best of these ridges."""
        backend = self.backend
        weighted = self.rows * backend.asarray(weights)
        distances = backend.pairwise(weighted, None, Formula(Kind.EUCLIDEAN))
        length_scale = float(np.median(to_host(distances[:: self.length_scale_stride])) or 1.0)
        kernel = backend.xp.exp(distances / -length_scale)
        variance = float(backend.xp.square(self.targets).sum()) or 1

        def solve(ridge: float) -> tuple[float, float, Array]:
            """The leave-one-out error, the ridge and the coefficients."""
            fit = fit_kernel_ridge(backend, kernel.copy(), self.targets, ridge)
            error = np.square(fit.left_out_residuals(self.groups)).sum() / variance
            return error, ridge, fit.coefficients

        best = min(map(solve, ridges), key=lambda solution: solution[0])
        return _WeightedFit(*best, gradient_factors(kernel, distances))

    @backend_work
    def squared_gradients(self, weights: Floats, fit: _WeightedFit) -> Floats:
        """The fit's squared gradient by each weighted column, summed over rows and outputs.

        A factor that is the same for all columns is left out.
        """
        xp = self.backend.xp
        rows = self.rows * self.backend.asarray(weights)
        total = 0.0
        for coefficients in self.backend.asarray(fit.coefficients.T):
            gradients = xp.matmul(fit.gradient_factors, coefficients)[:, None] * rows
            gradients -= xp.matmul(fit.gradient_factors, coefficients[:, None] * rows)
            total += (gradients**2).sum(axis=0)
        return to_host(total)


def best_encoding(
    backend: Backend,
    encodings: list[Encoded],
    labels: Indices,
    groups: Indices | None,
    rng: Random,
    settings: ColumnWeightSettings = ColumnWeightSettings(),
) -> Encoded:
    """Of several encodings of the same rows, the one with the least leave-one-out error."""
    seed = rng.integers(2**63)
    n_rows = settings.sample_rows[0]

    def error(rows: Rows) -> float:
        same_draws = np.random.default_rng(seed)
        sample = _draw(backend, rows, labels, groups, n_rows, same_draws, settings)
        return sample.fit(np.ones(rows.shape[1]), settings.ridges[1:]).error

    with one_blas_thread():
        return min(encodings, key=error)


def learn_weights(
    backend: Backend,
    rows: Rows,
    labels: Indices,
    groups: Indices | None,
    rng: Random,
    weight_groups: Indices | None = None,
    settings: ColumnWeightSettings = ColumnWeightSettings(),
) -> Floats:
    """Learn a weight for each column, scaled to a mean square of 1.

    Rows of one of the `groups` are left out together. `weight_groups` numbers the columns from 0:
    those with the same number, such as the components of one embedding, share a weight.
    """
    n_columns = rows.shape[1]
    weight_groups = np.arange(n_columns) if weight_groups is None else weight_groups
    all_share_one_weight = not weight_groups.any()
    if all_share_one_weight:
        return np.ones(n_columns)
    n_rows = int(np.clip(settings.sample_rows_per_column * n_columns, *settings.sample_rows))
    sample = _draw(backend, rows, labels, groups, n_rows, rng, settings)
    if len(sample.rows) < settings.min_rows:
        return np.ones(n_columns)
    is_small = n_rows == settings.sample_rows[0]
    with one_blas_thread() if is_small else nullcontext():
        weights, error = _weights_from_gradients(sample, weight_groups, settings)

    # Refine the weights on a second sample, and keep whichever set fits that sample better.
    min_rows, max_rows = settings.refinement_rows
    n_rows = min(int(len(labels) * settings.max_refinement_share), max_rows)
    is_tall = n_rows >= max(min_rows, settings.min_refinement_rows_per_column * n_columns)
    if not is_tall or error < settings.min_refined_error:
        return weights
    sample = _draw(backend, rows, labels, groups, n_rows, rng, settings, balanced=True)
    refined = maximize_likelihood(backend, sample.rows, sample.targets, weights, settings)
    refined = np.sqrt(_group_means(refined**2, weight_groups))
    return min(weights, refined, key=lambda choice: sample.fit(choice, settings.ridges[-1:]).error)


def _group_means(values: Floats, weight_groups: Indices) -> Floats:
    """Each column's value replaced by the mean over the columns that share its weight."""
    return (np.bincount(weight_groups, values) / np.bincount(weight_groups))[weight_groups]


def _weights_from_gradients(
    sample: _RegressionSample, weight_groups: Indices, settings: ColumnWeightSettings
) -> tuple[Floats, float]:
    """The weights of the last round that lowered the error enough, and that error."""
    n_rows, n_columns = sample.rows.shape
    weights = np.ones(n_columns)
    fit = sample.fit(weights, settings.ridges)
    # Even useless weights lower the error on this sample, and the more so the more there are.
    n_weights = weight_groups.max() + 1
    overfitting = settings.reduction_per_column_ratio * n_weights / n_rows
    overfitting = min(overfitting, settings.max_column_reduction)
    error_to_beat = fit.error * (1 - settings.min_first_reduction - overfitting)
    for _ in track(range(settings.max_rounds), settings.max_rounds, "Weighing columns", even=False):
        check_cancelled()
        gradients = weights**2 * sample.squared_gradients(weights, fit)
        importance = _group_means(gradients, weight_groups) ** settings.gradient_power
        if error_to_beat <= 0 or not importance.any():
            break
        new_weights = importance / np.sqrt(np.mean(importance**2))
        new_fit = sample.fit(new_weights, (fit.ridge,))
        if new_fit.error >= error_to_beat:
            break
        weights = new_weights
        fit = new_fit
        error_to_beat = fit.error - settings.min_later_gain
    return weights, fit.error


def _draw(
    backend: Backend,
    rows: Rows,
    labels: Indices,
    groups: Indices | None,
    n_rows: int,
    rng: Random,
    settings: ColumnWeightSettings,
    *,
    balanced: bool = False,
) -> _RegressionSample:
    """Sample up to `n_rows` distinct rows. Rare classes get extra; `balanced` evens them out."""
    class_size_power = 0 if balanced else settings.class_size_power
    # Draw twice as many, so that enough are usually left once the duplicates are dropped.
    drawn = rebalanced_order(labels, class_size_power, rng)[: 2 * n_rows]
    values = backend.asarray(SelectedRows(rows, drawn))
    distinct = np.sort(Copies.find(values, labels[drawn], backend).first_rows)[:n_rows]
    values = values[distinct]
    classes, _ = number_by_first_appearance(labels[drawn[distinct]])
    targets = class_vectors(classes.max() + 1)[classes]
    return _RegressionSample(
        backend,
        rows=values - values.mean(axis=0),
        targets=backend.asarray(targets - targets.mean(axis=0)),
        groups=[] if groups is None else _rows_of_shared_groups(groups[drawn[distinct]]),
        length_scale_stride=settings.length_scale_stride,
    )


def _rows_of_shared_groups(groups: Indices) -> list[Indices]:
    names, counts = np.unique(groups, return_counts=True)
    return [np.flatnonzero(groups == name) for name in names[counts > 1]]
