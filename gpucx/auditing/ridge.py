"""Kernel ridge regression on a basis of rows, as a voter. Its cost is linear in the rows.

With F the centred kernel values between the training rows and the basis, and B those within the
basis, the fit minimises ``|Y - F a|^2 + penalty a'B a``. One generalised eigendecomposition,
``F'F V = B V diag(s)``, solves that for every penalty. With U = F V, a row's leverage is
``h = 1/n + sum(U^2 / (s + penalty))``, and leaving it out turns its fitted value f into
``(f - h y) / (1 - h)``.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import eigh

from gpucx.backends.arrays import spans, to_host
from gpucx.backends.formulas import Formula, Grpf, Kind
from gpucx.backends.protocol import Array, Backend, Floats, Indices
from gpucx.data.sampling import Random, stratified_sample
from gpucx.progress import track

_BASIS_ROWS, _MOST_ROWS = 768, 20_000
_PENALTIES = np.array([0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30])
_JITTER = 1e-4  # keeps B invertible when rows of the basis are equal
_BLOCK_ROWS = 4096
_STEEPNESS = 4  # of the logistic curve at its middle: turns a fitted share into log-odds


def ridge_scores(backend: Backend, rows: Floats, labels: Indices, rng: Random) -> Floats:
    """Each row's fitted class indicators, from a fit that leaves it out."""
    xp, train = backend.xp, stratified_sample(labels, _MOST_ROWS, rng)
    basis = backend.asarray(rows[rng.permutation(train)[:_BASIS_ROWS]])
    gaussian = Formula.grpf(Grpf(0, 2, _median_distance(backend, basis) / np.sqrt(2)))
    indicators = np.eye(labels.max() + 1)
    priors = np.bincount(labels[train]) / len(train)

    def blocks(chosen: Indices) -> Iterator[tuple[Indices, Array]]:
        size = min(_BLOCK_ROWS, backend.memory_budget // (64 * sum(basis.shape)))
        parts = spans(len(chosen), size)
        for part in track(parts, len(parts), "Fitting a kernel machine"):
            block = backend.asarray(rows[chosen[part]])
            yield chosen[part], backend.pairwise(block, basis, gaussian)

    scatter = moments = mean = 0.0
    for block, kernel in blocks(train):
        scatter += xp.matmul(kernel.T, kernel)
        moments += xp.matmul(kernel.T, backend.asarray(indicators[labels[block]] - priors))
        mean += kernel.sum(axis=0) / len(train)
    centred = to_host(scatter) - len(train) * np.outer(to_host(mean), to_host(mean))
    within = to_host(backend.pairwise(basis, None, gaussian)) + _JITTER * np.eye(len(basis))
    spectrum, vectors = eigh(centred, within, check_finite=False)
    shrinkage = 1 / (np.maximum(spectrum, 0)[:, None] + _PENALTIES)
    loadings = vectors.T @ to_host(moments)
    weights = [vectors @ (own[:, None] * loadings) for own in shrinkage.T]

    def fitted(kernel: Array, choice: int) -> Floats:
        return to_host(xp.matmul(kernel - mean, backend.asarray(weights[choice]))) + priors

    leverage, errors = np.zeros((len(rows), len(_PENALTIES))), np.zeros(len(_PENALTIES))
    for block, kernel in blocks(train):
        squares = xp.matmul(kernel - mean, backend.asarray(vectors)) ** 2
        leverage[block] = to_host(xp.matmul(squares, backend.asarray(shrinkage))) + 1 / len(train)
        for choice in range(len(_PENALTIES)):
            residuals = np.square(indicators[labels[block]] - fitted(kernel, choice)).sum(axis=1)
            errors[choice] += (residuals / (1 - leverage[block, choice]) ** 2).sum()

    best, scores = int(errors.argmin()), np.empty((len(rows), len(priors)))
    for block, kernel in blocks(np.arange(len(rows))):
        own = leverage[block, best, None]
        scores[block] = (fitted(kernel, best) - own * indicators[labels[block]]) / (1 - own)
    return _STEEPNESS * scores


def _median_distance(backend: Backend, basis: Array) -> float:
    distances = to_host(backend.pairwise(basis, None, Formula(Kind.EUCLIDEAN)))
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0
