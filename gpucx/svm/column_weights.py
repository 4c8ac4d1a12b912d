"""A weight for each column, so that useless ones do not drown a kernel.

Kernel ridge regression is fitted on a sample. The mean squared gradient of that fit says how much
it uses each column, and so becomes the column's weight for the next fit. The weights are kept for
as long as they lower the error on rows left out. On a large table where that error stays high, they
are then refined by the likelihood of a larger sample.

Reference: Radhakrishnan, Beaglehole, Pandit and Belkin (2024), Mechanism for feature learning in
neural networks and backpropagation-free machine learning models.
"""

from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from gpucx.backends import Backend
from gpucx.backends.arrays import to_host
from gpucx.backends.formulas import Formula, Kind
from gpucx.backends.protocol import Floats, Indices
from gpucx.backends.threads import check_cancelled, one_blas_thread
from gpucx.data.copies import Copies
from gpucx.data.evidence import class_vectors
from gpucx.data.sampling import Random, by_first_appearance, tilted_order
from gpucx.progress import track
from gpucx.svm.likelihood import likeliest_weights

_LEAST_ROWS = 20
_SAMPLE_ROWS, _ROWS_A_COLUMN = (800, 2000), 4
_MOST_ROUNDS = 8
_RIDGES = [0.03, 0.3, 3.0]
_POWER = 0.6  # of the squared gradient; above a half, useless columns fade sooner
# Weights are learned from the rows that then judge them, so even useless ones seem to help. The
# first round must cut the error by a share that grows with the columns for each row. Later ones
# sharpen the weights, which pays only where each explains this much more of the targets.
_LEAST_CUT, _CUT_A_COLUMN, _MOST_CUT, _LATER_GAIN = 0.005, 0.5, 0.25, 0.03
_FINE_ROWS, _FINE_SHARE, _FINE_ROWS_A_COLUMN = (1500, 3000), 0.25, 20
_NOISY = 0.5  # below this error, the likelihood has little to add


class _Fit(NamedTuple):
    error: float  # on rows left out, as a share of the targets' variance
    ridge: float
    coefficients: Floats  # (n, outputs)
    slopes: Floats  # (n, n) the kernel over the distance


class _Sample(NamedTuple):
    rows: Floats  # centred
    targets: Floats  # (n, outputs), centred
    blocks: list[Indices]  # the places of each group that has several rows


def learn_weights(
    backend: Backend, rows: Floats, codes: Indices, groups: Indices | None, rng: Random
) -> Floats:
    """Weights with a mean square of 1. Rows of code -1 take no part; a group is left out whole."""
    width = rows.shape[1]
    size = int(np.clip(_ROWS_A_COLUMN * width, *_SAMPLE_ROWS))
    sample = _sample(rows, codes, groups, size, 0.5, rng)
    if len(sample.rows) < _LEAST_ROWS or width < 2:
        return np.ones(width)
    with one_blas_thread() if size == _SAMPLE_ROWS[0] else nullcontext():
        weights, error = _by_gradients(backend, sample)

    size = min(int((codes >= 0).sum() * _FINE_SHARE), _FINE_ROWS[1])
    if size < max(_FINE_ROWS[0], _FINE_ROWS_A_COLUMN * width) or error < _NOISY:
        return weights
    sample = _sample(rows, codes, groups, size, 0, rng)
    finer = likeliest_weights(backend, sample.rows, sample.targets, weights)
    return min(weights, finer, key=lambda own: _fit(backend, sample, own, _RIDGES[2:]).error)


def _by_gradients(backend: Backend, sample: _Sample) -> tuple[Floats, float]:
    """The weights of the last round that helped, and their error."""
    size, width = sample.rows.shape
    best = np.ones(width)
    fit = _fit(backend, sample, best, _RIDGES)
    to_beat = fit.error * (1 - _LEAST_CUT - min(_CUT_A_COLUMN * width / size, _MOST_CUT))
    for _ in track(range(_MOST_ROUNDS), _MOST_ROUNDS, "Weighing columns", even=False):
        check_cancelled()
        usage = (best**2 * _squared_gradients(backend, sample.rows * best, fit)) ** _POWER
        if to_beat <= 0 or not usage.any():
            break
        weights = usage / np.sqrt(np.mean(usage**2))
        if (tried := _fit(backend, sample, weights, [fit.ridge])).error >= to_beat:
            break
        best, fit, to_beat = weights, tried, tried.error - _LATER_GAIN
    return best, fit.error


def _sample(
    rows: Floats, codes: Indices, groups: Indices | None, size: int, power: float, rng: Random
) -> _Sample:
    """Distinct rows, with each class in proportion to this power of its size."""
    counted = np.flatnonzero(codes >= 0)
    drawn = counted[tilted_order(codes[counted], power, rng)[: 2 * size]]
    chosen = drawn[np.sort(Copies.of(rows[drawn], codes[drawn]).first)[:size]]
    labels = by_first_appearance(codes[chosen])[0]
    rows, targets = rows[chosen], class_vectors(labels.max() + 1)[labels]
    return _Sample(
        rows - rows.mean(axis=0), targets - targets.mean(axis=0), _blocks(groups, chosen)
    )


def _blocks(groups: Indices | None, chosen: Indices) -> list[Indices]:
    if groups is None:
        return []
    names, counts = np.unique(groups[chosen], return_counts=True)
    return [np.flatnonzero(groups[chosen] == name) for name in names[counts > 1]]


def _fit(backend: Backend, sample: _Sample, weights: Floats, ridges: list[float]) -> _Fit:
    """Ridge regression on an exponential kernel, with the best of these ridges."""
    distances = to_host(backend.pairwise(sample.rows * weights, None, Formula(Kind.EUCLIDEAN)))
    kernel = np.exp(distances / -(np.median(distances[::8]) or 1.0))
    best = min((_solve(kernel, ridge, sample) for ridge in ridges), key=lambda found: found[0])
    return _Fit(*best, np.divide(kernel, distances, out=distances, where=distances > 0))


def _solve(kernel: Floats, ridge: float, sample: _Sample) -> tuple[float, float, Floats]:
    """With A the inverse of the system, rows B left out have the residuals ``A_BB^-1 (A y)_B``."""
    system = kernel.copy()
    system.flat[:: len(system) + 1] += ridge
    factor, _ = lapack.dpotrf(system.T, lower=True, overwrite_a=True)
    coefficients, _ = lapack.dpotrs(factor, sample.targets, lower=True)
    root, _ = lapack.dtrtri(factor, lower=True, overwrite_c=True)  # A is root'root
    residuals = coefficients / np.einsum("ij,ij->j", root, root)[:, None]
    for block in sample.blocks:
        residuals[block] = np.linalg.solve(root[:, block].T @ root[:, block], coefficients[block])
    return np.square(residuals).sum() / (np.square(sample.targets).sum() or 1), ridge, coefficients


def _squared_gradients(backend: Backend, rows: Floats, fit: _Fit) -> Floats:
    """For each column, summed over the rows and outputs, up to a constant."""
    xp, total = backend.xp, 0.0
    rows, slopes = backend.asarray(rows), backend.asarray(fit.slopes)
    for output in backend.asarray(fit.coefficients.T):
        pulls = xp.matmul(slopes, output)[:, None] * rows - xp.matmul(
            slopes, output[:, None] * rows
        )
        total += (pulls**2).sum(axis=0)
    return to_host(total)
