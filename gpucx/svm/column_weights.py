"""A weight for each column, so that useless ones do not drown a kernel.

Kernel ridge regression is fitted on a sample. The mean squared gradient of that fit says how much
it uses each column, and so becomes the column's weight for the next fit. The weights are kept for
as long as they lower the error on rows left out. On a large table where that error stays high, they
are then refined by the likelihood of a larger sample.

Reference: Radhakrishnan, Beaglehole, Pandit and Belkin (2024), Mechanism for feature learning in
neural networks and backpropagation-free machine learning models.
"""

from contextlib import nullcontext
from typing import NamedTuple, TypeVar

import numpy as np

from gpucx.backends import Backend
from gpucx.backends.arrays import dots, to_host
from gpucx.backends.clock import backend_work, host_work
from gpucx.backends.formulas import Formula, Kind
from gpucx.backends.protocol import Array, Floats, Indices
from gpucx.backends.rows import PickedRows, Rows
from gpucx.backends.threads import check_cancelled, one_blas_thread
from gpucx.data.copies import Copies
from gpucx.data.sampling import Random, by_first_appearance, tilted_order
from gpucx.data.target_encoding import class_vectors
from gpucx.progress import track
from gpucx.svm.likelihood import likeliest_weights

Encoded = TypeVar("Encoded")

_LEAST_ROWS = 20
_SAMPLE_ROWS, _ROWS_A_COLUMN = (800, 2000), 4
_MOST_ROUNDS = 8
_RIDGES = [0.03, 0.3, 3.0]
_POWER = 0.6  # of the squared gradient; above a half, useless columns fade sooner
# Weights are learned from the rows that then judge them, so even useless ones seem to help. The
# first round must cut the error by a share that grows with the columns for each row. Later ones
# sharpen the weights, which pays only where each explains this much more of the targets.
_LEAST_CUT, _CUT_A_COLUMN, _MOST_CUT, _LATER_GAIN = 0.005, 0.5, 0.25, 0.03
_FINE_ROWS, _FINE_SHARE, _FINE_ROWS_A_COLUMN = (1000, 1500), 0.25, 20
_NOISY = 0.5  # below this error, the likelihood has little to add


class _Fit(NamedTuple):
    error: float  # on rows left out, as a share of the targets' variance
    ridge: float
    coefficients: Array  # (n, outputs)
    slopes: Array  # (n, n) the kernel over the distance


class _Sample(NamedTuple):
    rows: Array  # centred, on the device
    targets: Array  # (n, outputs), centred
    blocks: list[Indices]  # the places of each group that has several rows


def best_encoding(
    backend: Backend, encodings: list[Encoded], codes: Indices, groups: Indices | None, rng: Random
) -> Encoded:
    """Of several ways to write the same rows, the one on which the fit errs least."""
    seed = rng.integers(2**63)

    def error(rows: Rows) -> float:
        same_rows = np.random.default_rng(seed)
        sample = _sample(backend, rows, codes, groups, _SAMPLE_ROWS[0], 0.5, same_rows)
        return _fit(backend, sample, np.ones(rows.shape[1]), _RIDGES[1:]).error

    with one_blas_thread():
        return min(encodings, key=error)


def learn_weights(
    backend: Backend,
    rows: Rows,
    codes: Indices,
    groups: Indices | None,
    rng: Random,
    ties: Indices | None = None,
) -> Floats:
    """Weights with a mean square of 1. A group is left out whole.

    Columns with one number in `ties` get one weight.
    """
    width = rows.shape[1]
    ties = np.arange(width) if ties is None else ties
    if not ties.any():
        return np.ones(width)
    size = int(np.clip(_ROWS_A_COLUMN * width, *_SAMPLE_ROWS))
    sample = _sample(backend, rows, codes, groups, size, 0.5, rng)
    if len(sample.rows) < _LEAST_ROWS:
        return np.ones(width)
    with one_blas_thread() if size == _SAMPLE_ROWS[0] else nullcontext():
        weights, error = _by_gradients(backend, sample, ties)

    size = min(int(len(codes) * _FINE_SHARE), _FINE_ROWS[1])
    if size < max(_FINE_ROWS[0], _FINE_ROWS_A_COLUMN * width) or error < _NOISY:
        return weights
    sample = _sample(backend, rows, codes, groups, size, 0, rng)
    finer = likeliest_weights(backend, sample.rows, sample.targets, weights)
    finer = np.sqrt(_tied_means(finer**2, ties))
    return min(weights, finer, key=lambda own: _fit(backend, sample, own, _RIDGES[2:]).error)


def _tied_means(values: Floats, ties: Indices) -> Floats:
    return (np.bincount(ties, values) / np.bincount(ties))[ties]


def _by_gradients(backend: Backend, sample: _Sample, ties: Indices) -> tuple[Floats, float]:
    """The weights of the last round that helped, and their error."""
    size, width = sample.rows.shape
    best = np.ones(width)
    fit = _fit(backend, sample, best, _RIDGES)
    to_beat = fit.error * (1 - _LEAST_CUT - min(_CUT_A_COLUMN * (ties.max() + 1) / size, _MOST_CUT))
    for _ in track(range(_MOST_ROUNDS), _MOST_ROUNDS, "Weighing columns", even=False):
        check_cancelled()
        gradients = _squared_gradients(backend, sample.rows * backend.asarray(best), fit)
        usage = _tied_means(best**2 * gradients, ties) ** _POWER
        if to_beat <= 0 or not usage.any():
            break
        weights = usage / np.sqrt(np.mean(usage**2))
        if (tried := _fit(backend, sample, weights, [fit.ridge])).error >= to_beat:
            break
        best, fit, to_beat = weights, tried, tried.error - _LATER_GAIN
    return best, fit.error


def _sample(
    backend: Backend,
    rows: Rows,
    codes: Indices,
    groups: Indices | None,
    size: int,
    power: float,
    rng: Random,
) -> _Sample:
    """Distinct rows, with each class in proportion to this power of its size."""
    drawn = tilted_order(codes, power, rng)[: 2 * size]
    values = backend.asarray(PickedRows(rows, drawn))
    distinct = np.sort(Copies.of(values, codes[drawn], backend).first)[:size]
    labels = by_first_appearance(codes[drawn[distinct]])[0]
    values, targets = values[distinct], class_vectors(labels.max() + 1)[labels]
    targets = backend.asarray(targets - targets.mean(axis=0))
    return _Sample(values - values.mean(axis=0), targets, _blocks(groups, drawn[distinct]))


def _blocks(groups: Indices | None, chosen: Indices) -> list[Indices]:
    if groups is None:
        return []
    names, counts = np.unique(groups[chosen], return_counts=True)
    return [np.flatnonzero(groups[chosen] == name) for name in names[counts > 1]]


@backend_work
def _fit(backend: Backend, sample: _Sample, weights: Floats, ridges: list[float]) -> _Fit:
    """Ridge regression on an exponential kernel, with the best of these ridges."""
    xp, weighted = backend.xp, sample.rows * backend.asarray(weights)
    distances = backend.pairwise(weighted, None, Formula(Kind.EUCLIDEAN))
    kernel = xp.exp(distances / -float(np.median(to_host(distances[::16])) or 1.0))
    solutions = (_solve(backend, kernel, ridge, sample) for ridge in ridges)
    best = min(solutions, key=lambda found: found[0])
    return _Fit(*best, kernel / xp.where(distances > 0, distances, np.inf))


def _solve(
    backend: Backend, kernel: Array, ridge: float, sample: _Sample
) -> tuple[float, float, Array]:
    """With A the inverse of the system, rows B left out have the residuals ``A_BB^-1 (A y)_B``."""
    xp, system = backend.xp, kernel.copy()
    system.ravel()[:: len(system) + 1] += ridge
    root = backend.inverse_cholesky(system)  # A is root'root
    coefficients = xp.matmul(root.T, xp.matmul(root, sample.targets))
    residuals = to_host(coefficients / dots(root.T, root.T)[:, None])
    if sample.blocks:
        columns, loads = to_host(root).T, to_host(coefficients)
        with host_work():
            for block in sample.blocks:
                residuals[block] = np.linalg.solve(columns[block] @ columns[block].T, loads[block])
    variance = float(xp.square(sample.targets).sum())
    return np.square(residuals).sum() / (variance or 1), ridge, coefficients


@backend_work
def _squared_gradients(backend: Backend, rows: Array, fit: _Fit) -> Floats:
    """For each column, summed over the rows and outputs, up to a constant."""
    xp, total = backend.xp, 0.0
    for output in backend.asarray(fit.coefficients.T):
        gradients = xp.matmul(fit.slopes, output)[:, None] * rows
        gradients -= xp.matmul(fit.slopes, output[:, None] * rows)
        total += (gradients**2).sum(axis=0)
    return to_host(total)
