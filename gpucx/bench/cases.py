"""The jobs that the benchmark times, their data, and how their results are compared."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import gpucx
from gpucx.backends import Backend
from gpucx.backends.arrays import ceil_div
from gpucx.backends.types import Array, Floats, Indices


@dataclass(frozen=True)
class Case:
    """One job to time, called as ``job(backend, X, y)``."""

    title: str
    job: Callable[[Backend, Array, Indices], Array]
    agree: Callable[[Array, Array], bool] = np.array_equal  # compares two backends' results
    prepare: Callable[[Floats], Array] = np.asarray  # applied to X before the timing
    part_to_compare: Callable[[Array], Array] = lambda result: result
    takes_device_arrays: bool = False  # if so, it is also timed without transfers
    max_rows: float = np.inf


def synthetic(rows: int, columns: int) -> tuple[Floats, Indices]:
    """A standardised two-class table, with half its columns informative and 10% label noise."""
    from sklearn.datasets import make_classification

    X, y = make_classification(
        rows,
        columns,
        n_informative=max(2, columns // 2),
        n_redundant=min(columns // 4, columns - 2),
        flip_y=0,
        random_state=0,
    )
    X -= X.mean(axis=0)
    X /= X.std(axis=0)
    is_flipped = np.random.default_rng(0).random(rows) < 0.1
    return X, y ^ is_flipped


def quartiles(X: Floats) -> Array:
    """Each value's quartile within its column, from 0 to 3."""
    # Count the cuts below each value.
    return sum((cut < X).view(np.uint8) for cut in np.quantile(X, [0.25, 0.5, 0.75], axis=0))


def _wide_quartiles(X: Floats) -> Array:
    """X's quartiles, widened with shifted copies so that there are many pairs of columns."""
    codes = quartiles(X)
    n_copies = ceil_div(1024, X.shape[1])
    return np.hstack([np.roll(codes, shift, axis=0) for shift in range(n_copies)])


def _sample_rows(matrix: Array) -> Array:
    """About 16 rows, copied so that the n x n matrix can be freed."""
    return matrix[:: len(matrix) // 16 + 1].copy()


def _run_filter(name: str, backend: Backend, X: Floats, y: Indices) -> Indices:
    return gpucx.filters.FILTERS[name](backend=backend).fit(X, y).sample_indices_


def _run_profile(backend: Backend, X: Floats, y: Indices) -> Floats:
    return np.array(list(gpucx.complexity.profile(X, y, backend=backend).values()))


def _run_audit(backend: Backend, X: Floats, y: Indices) -> Floats:
    return gpucx.audit(X, y, backend=backend).rows.chance_wrong.to_numpy()


def _run_analyze(backend: Backend, X: Floats, y: Indices) -> Floats:
    test = gpucx.analyze(X, y, backend=backend).test
    return np.array([test.accuracy] if test else [])


def _run_svm(backend: Backend, X: Floats, y: Indices) -> Floats:
    return gpucx.svm.SVC(backend=backend).fit(X, y).decision_function(X[:100])


# The options of a case whose result is an n x n matrix.
_SQUARE_MATRIX: dict[str, Any] = {
    "part_to_compare": _sample_rows,
    "takes_device_arrays": True,
    "max_rows": 16_000,  # the result then takes 2 GB
}

CASES = {
    "distances": Case(
        "Distance matrix",
        lambda backend, X, _: gpucx.pairwise_distances(X, backend=backend),
        np.allclose,
        **_SQUARE_MATRIX,
    ),
    "knn": Case(
        "5 nearest neighbours",
        lambda backend, X, _: gpucx.kneighbors(X, 5, backend=backend)[1],
        takes_device_arrays=True,
    ),
    "enn": Case("ENN filter", partial(_run_filter, "ENN")),
    "renn": Case("RENN filter", partial(_run_filter, "RENN")),
    "su": Case(
        "Symmetric uncertainty, 1,024+ columns",
        lambda backend, codes, _: gpucx.su_matrix(codes, backend=backend),
        prepare=_wide_quartiles,
        takes_device_arrays=True,
    ),
    "gram": Case(
        "GRPF kernel matrix",
        lambda backend, X, _: gpucx.grpf_kernel(X, d=2, r=1.5, sigma=4, backend=backend),
        np.allclose,
        **_SQUARE_MATRIX,
    ),
    "svm": Case("GRPF SVM", _run_svm, partial(np.allclose, atol=0.02)),
    "profile": Case("Classic profile", _run_profile, np.allclose),
    "audit": Case("Audit", _run_audit, partial(np.allclose, atol=0.02)),
    "analyze": Case("Whole analysis", _run_analyze, partial(np.allclose, atol=0.01)),
}
