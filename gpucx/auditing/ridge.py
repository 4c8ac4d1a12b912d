"""Kernel ridge regression on one-hot labels, as one of the models that predict for the audit.

The kernel is taken only against a random *basis* of rows, as in the Nyström method, so the cost is
linear in the rows. Leave-one-out predictions have a closed form, so no cross-validation is needed.

Let F be the centred kernel matrix between the n training rows and the basis, and B the kernel
matrix of the basis. The coefficients a minimise ``|Y - F a|^2 + penalty a'B a``. With R the inverse
Cholesky factor of ``F'F + penalty B``, a row with kernel values f has the leverage
``h = 1/n + |R f|^2``, and leaving it out turns its fitted value v into ``(v - h y) / (1 - h)``.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpucx.auditing.dataset import AuditDataset
from gpucx.auditing.settings import AuditSettings
from gpucx.backends.arrays import row_dots, to_host
from gpucx.backends.formulas import Formula, Grpf, Kind
from gpucx.backends.protocol import Backend
from gpucx.backends.types import Array, Floats, Indices
from gpucx.data.encoding import EncodedRows
from gpucx.data.features import encode_for_kernel
from gpucx.data.sampling import Random
from gpucx.svm.kernels import sigma_for

_RIDGE_PROGRESS = "Fitting kernel ridge regression"


class _RidgeSolution(NamedTuple):
    inverse_factor: Array  # R
    coefficients: Array  # (n_basis, n_classes)


class RidgeVoter:
    """A kernel ridge model, fitted on construction to a weighted sample of the patterns.

    A *pattern* is a distinct pair of row values and label. Of `AuditSettings.ridge_penalties`, the
    model uses the one with the lowest leave-one-out error.
    """

    def __init__(
        self,
        dataset: AuditDataset,
        sample: Indices,
        weights: Floats,
        settings: AuditSettings,
        rng: Random,
    ) -> None:
        backend = dataset.space.backend
        self._settings = settings
        self._labels = dataset.labels
        self._n_classes = dataset.n_classes
        self._first_rows = dataset.space.copies.first_rows
        self._encoded = _encode_table(dataset, sample, weights)
        self._total_weight = weights.sum()
        # A pattern may stand for several independent rows, of which only one is left out.
        self._left_out_weights = np.zeros(len(dataset))
        self._left_out_weights[sample] = weights / dataset.n_observations[sample]
        class_weights = np.bincount(self._labels[sample], weights, self._n_classes)
        self._class_priors = backend.asarray(class_weights / self._total_weight)

        # Draw the basis, and set the radial kernel's width from the distances within it.
        shuffled = rng.permutation(sample)
        self._basis = self._encoded[self._first_rows[shuffled[: settings.basis_rows]]]
        bandwidth = _median_distance(backend, self._basis[: settings.bandwidth_rows])
        power = settings.kernel_power
        self._formula = Formula.grpf(Grpf(0, power, sigma_for(bandwidth, power)))

        # Solve for every penalty, and keep the best.
        self._kernel_mean, solutions = self._solve(backend, sample, weights)
        tuning_patterns = np.sort(shuffled[: settings.penalty_rows])
        errors = self._squared_errors(backend, solutions, tuning_patterns)
        self._solution = solutions[int(errors.argmin())]

    @property
    def row_bytes(self) -> int:
        """A row's working memory, which sizes the blocks. Understated, as short ones are slow."""
        return 8 * max(len(self._basis), self._n_classes) // 4

    def predict_left_out(self, backend: Backend, patterns: Indices) -> Array:
        """Leave-one-out predictions of the one-hot labels. They may lie outside [0, 1]."""
        kernel = self._kernel(backend, patterns)
        kernel -= self._kernel_mean
        return self._leave_one_out(backend, self._solution, kernel, patterns)

    def _kernel(self, backend: Backend, patterns: Indices) -> Array:
        rows = self._encoded[self._first_rows[patterns]]
        return backend.pairwise(rows, self._basis, self._formula)

    def _one_hot(self, backend: Backend, patterns: Indices) -> Array:
        labels = backend.asarray(self._labels[patterns])
        return labels[:, None] == backend.xp.arange(self._n_classes)

    def _solve(
        self, backend: Backend, sample: Indices, weights: Floats
    ) -> tuple[Array, list[_RidgeSolution]]:
        """Return the mean kernel value for each basis row, and a solution for each penalty."""
        xp = backend.xp
        n_basis = len(self._basis)
        penalties = self._settings.ridge_penalties

        def moments(backend: Backend, block: slice) -> Array:
            """The weighted K'K, K'1 and K'Y side by side, for the uncentred kernel matrix K."""
            sqrt_weights = backend.asarray(np.sqrt(weights[block]))[:, None]
            kernel = self._kernel(backend, sample[block]) * sqrt_weights
            targets = (self._one_hot(backend, sample[block]) - self._class_priors) * sqrt_weights
            gram = xp.matmul(kernel.T, kernel)
            return xp.hstack([gram, xp.matmul(kernel.T, xp.hstack([sqrt_weights, targets]))])

        sums = backend.sum_blocks(moments, len(sample), self.row_bytes // 2, _RIDGE_PROGRESS)
        kernel_mean = sums[:, n_basis] / self._total_weight
        scatter = sums[:, :n_basis] - sums[:, n_basis, None] * kernel_mean  # F'F
        right_side = sums[:, n_basis + 1 :]  # F'Y
        regulariser = backend.pairwise(self._basis, None, self._formula)  # B
        regulariser = regulariser + self._settings.ridge_jitter * xp.eye(n_basis)
        regulariser *= self._total_weight / len(sample)

        def solve(backend: Backend, block: slice) -> list[_RidgeSolution]:
            solutions = []
            for penalty in penalties[block]:
                factor = backend.inverse_cholesky(scatter + penalty * regulariser)
                coefficients = xp.matmul(factor.T, xp.matmul(factor, right_side))
                solutions.append(_RidgeSolution(factor, coefficients))
            return solutions

        blocks = backend.map_blocks(solve, len(penalties), scatter.nbytes, _RIDGE_PROGRESS)
        return kernel_mean, [solution for block in blocks for solution in block]

    def _squared_errors(
        self, backend: Backend, solutions: list[_RidgeSolution], patterns: Indices
    ) -> Floats:
        """Each solution's total squared leave-one-out error on these patterns."""

        def block_errors(backend: Backend, block: slice) -> Floats:
            kernel = self._kernel(backend, patterns[block]) - self._kernel_mean
            one_hot = self._one_hot(backend, patterns[block])
            errors = []
            for solution in solutions:
                predictions = self._leave_one_out(backend, solution, kernel, patterns[block])
                residuals = predictions - one_hot
                errors.append(float(row_dots(residuals, residuals).sum()))
            return np.array(errors)

        return backend.sum_blocks(block_errors, len(patterns), self.row_bytes, _RIDGE_PROGRESS)

    def _leave_one_out(
        self, backend: Backend, solution: _RidgeSolution, kernel: Array, patterns: Indices
    ) -> Array:
        """Predict from centred kernel values, and correct the patterns that were trained on."""
        xp = backend.xp
        predictions = xp.matmul(kernel, solution.coefficients)
        predictions += self._class_priors
        in_sample = np.flatnonzero(self._left_out_weights[patterns])
        if len(in_sample):
            trained = patterns[in_sample]
            whitened = xp.matmul(kernel[in_sample], solution.inverse_factor.T)
            leverages = row_dots(whitened, whitened) + 1 / self._total_weight
            leverages = leverages * backend.asarray(self._left_out_weights[trained])
            leverages = xp.minimum(leverages, self._settings.max_leverage)
            # (v - h y) / (1 - h), where y is 1 at the label and 0 elsewhere.
            predictions[in_sample, self._labels[trained]] -= leverages
            predictions[in_sample] /= 1 - leverages[:, None]
        return predictions


def _encode_table(dataset: AuditDataset, sample: Indices, weights: Floats) -> EncodedRows:
    """Learn the encoding from the sample, and apply it lazily to the whole table."""
    space = dataset.space
    encoded = encode_for_kernel(dataset.to_table(sample, weights))
    if space.scale is None:
        encoded = encoded.with_encoding(scaling=space.scaling)
    # Sampled rows keep their out-of-fold target encodings, now indexed by the table's rows.
    out_of_fold = encoded.held_out
    if out_of_fold:
        positions = np.full(len(space.table), -1)
        positions[space.copies.first_rows[sample]] = out_of_fold.positions
        out_of_fold = out_of_fold._replace(positions=positions)
    return replace(encoded, matrix=space.table.matrix, held_out=out_of_fold)


def _median_distance(backend: Backend, rows: Array) -> float:
    """The median Euclidean distance between unequal rows, or 1 if all the rows are equal."""
    distances = to_host(backend.pairwise(rows, None, Formula(Kind.EUCLIDEAN)))
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0
