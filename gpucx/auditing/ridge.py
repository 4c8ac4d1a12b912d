"""Kernel ridge regression on a basis of rows, as a voter. Its cost is linear in the rows.

With F the centred kernel values between the training rows and the basis, and B those within the
basis, the fit minimises ``|Y - F a|^2 + penalty a'B a``. With R the inverse Cholesky factor of
``F'F + penalty B``, a row with values f has the leverage ``h = 1/n + |R f|^2``, and leaving it out
turns its fitted value v into ``(v - h y) / (1 - h)``.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpucx.auditing.examples import Examples
from gpucx.auditing.settings import AuditSettings
from gpucx.backends.arrays import dots, to_host
from gpucx.backends.formulas import Formula, Grpf, Kind
from gpucx.backends.protocol import Array, Backend, Floats, Indices
from gpucx.data.encoding import EncodedRows
from gpucx.data.features import for_kernel
from gpucx.data.sampling import Random
from gpucx.svm.kernels import sigma_for

_JITTER = 1e-4  # keeps B invertible when rows of the basis are equal


class _Fit(NamedTuple):
    root: Array  # R
    coefficients: Array  # (basis, K)


class Ridge:
    """Fitted to a weighted sample of the patterns."""

    def __init__(
        self,
        examples: Examples,
        sample: Indices,
        weights: Floats,
        settings: AuditSettings,
        rng: Random,
    ) -> None:
        backend = examples.space.backend
        self._labels, self._first = examples.labels, examples.space.copies.first
        self._classes = examples.classes
        self._rows = _encoded(examples, sample, weights)
        # What leaving out one of a pattern's observations takes from the fit.
        self._own_weights = np.zeros(len(examples))
        self._own_weights[sample] = weights / examples.votes[sample]
        self._total = weights.sum()

        shuffled = rng.permutation(sample)
        self._basis = self._rows[self._first[shuffled[: settings.basis_rows]]]
        length = _median_distance(backend, self._basis)
        power = settings.kernel_power
        self._formula = Formula.grpf(Grpf(0, power, sigma_for(length, power)))
        priors = np.bincount(self._labels[sample], weights, self._classes) / self._total
        self._priors = backend.asarray(priors)
        fits = self._fits(backend, sample, weights, settings.ridge_penalties)
        errors = self._errors(backend, fits, np.sort(shuffled[: settings.penalty_rows]))
        self._fit = fits[int(errors.argmin())]

    @property
    def row_bytes(self) -> int:
        """For `Backend.map_blocks`, which must not cut blocks too thin."""
        return 8 * max(len(self._basis), self._classes) // 4

    def shares(self, backend: Backend, patterns: Indices) -> Array:
        """The fitted class indicators (q, K) of these patterns, each left out."""
        kernel = self._kernel(backend, patterns)
        kernel -= self._centre
        return self._left_out(backend, self._fit, kernel, patterns)

    def _kernel(self, backend: Backend, patterns: Indices) -> Array:
        return backend.pairwise(self._rows[self._first[patterns]], self._basis, self._formula)

    def _indicators(self, backend: Backend, patterns: Indices) -> Array:
        return backend.asarray(self._labels[patterns])[:, None] == backend.xp.arange(self._classes)

    def _fits(
        self, backend: Backend, sample: Indices, weights: Floats, penalties: tuple[float, ...]
    ) -> list[_Fit]:
        xp, size = backend.xp, len(self._basis)

        def moments(backend: Backend, part: slice) -> Array:
            roots = backend.asarray(np.sqrt(weights[part]))[:, None]
            kernel = self._kernel(backend, sample[part]) * roots
            targets = (self._indicators(backend, sample[part]) - self._priors) * roots
            products = xp.matmul(kernel.T, kernel), xp.matmul(kernel.T, xp.hstack([roots, targets]))
            return xp.hstack(products)

        def solve(backend: Backend, part: slice) -> list[_Fit]:
            roots = [backend.inverse_cholesky(scatter + own * within) for own in penalties[part]]
            return [_Fit(root, xp.matmul(root.T, xp.matmul(root, loadings))) for root in roots]

        sums = backend.sum_blocks(moments, len(sample), self.row_bytes // 2, "Fitting a kernel")
        self._centre, loadings = sums[:, size] / self._total, sums[:, size + 1 :]
        scatter = sums[:, :size] - sums[:, size, None] * self._centre
        within = backend.pairwise(self._basis, None, self._formula) + _JITTER * xp.eye(size)
        within *= self._total / len(sample)
        solved = backend.map_blocks(solve, len(penalties), scatter.nbytes, "Fitting a kernel")
        return [fit for fits in solved for fit in fits]

    def _errors(self, backend: Backend, fits: list[_Fit], patterns: Indices) -> Floats:
        def errors(backend: Backend, part: slice) -> Floats:
            kernel = self._kernel(backend, patterns[part]) - self._centre
            truth = self._indicators(backend, patterns[part])
            found = (self._left_out(backend, fit, kernel, patterns[part]) - truth for fit in fits)
            return np.array([float(dots(own, own).sum()) for own in found])

        return backend.sum_blocks(errors, len(patterns), self.row_bytes, "Fitting a kernel")

    def _left_out(self, backend: Backend, fit: _Fit, kernel: Array, patterns: Indices) -> Array:
        xp = backend.xp
        fitted = xp.matmul(kernel, fit.coefficients)
        fitted += self._priors
        if len(trained := np.flatnonzero(self._own_weights[patterns])):
            own = patterns[trained]
            whitened = xp.matmul(kernel[trained], fit.root.T)
            leverages = dots(whitened, whitened) + 1 / self._total
            leverages = xp.minimum(leverages * backend.asarray(self._own_weights[own]), 0.999)
            fitted[trained, self._labels[own]] -= leverages
            fitted[trained] /= 1 - leverages[:, None]
        return fitted


def _encoded(examples: Examples, sample: Indices, weights: Floats) -> EncodedRows:
    """The whole table, in an encoding that is learned from the sample."""
    space = examples.space
    rows = for_kernel(examples.table_of(sample, weights))
    if space.scale is None:
        rows = rows.with_encoding(scaling=space.scaling)
    if held_out := rows.held_out:
        positions = np.full(len(space.table), -1)
        positions[space.copies.first[sample]] = held_out.positions
        held_out = held_out._replace(positions=positions)
    return replace(rows, cells=space.table.cells, held_out=held_out)


def _median_distance(backend: Backend, basis: Array) -> float:
    distances = to_host(backend.pairwise(basis[:256], None, Formula(Kind.EUCLIDEAN)))
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0
