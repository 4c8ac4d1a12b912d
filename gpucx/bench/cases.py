"""What is timed, on what data, and when two backends count as agreeing."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import gpucx
from gpucx.backends import Backend
from gpucx.backends.arrays import ceil_div
from gpucx.backends.protocol import Array, Floats, Indices


@dataclass(frozen=True)
class Case:
    """`job(backend, X, y)` is timed; `digest` picks the part of its answer that is compared."""

    title: str
    job: Callable[[Backend, Array, Indices], Array]
    agree: Callable[[Array, Array], bool] = np.array_equal
    prepare: Callable[[Floats], Array] = np.asarray
    digest: Callable[[Array], Array] = lambda answer: answer
    resident: bool = False  # whether it takes and returns device arrays
    most_rows: float = np.inf


def synthetic(rows: int, columns: int) -> tuple[Floats, Indices]:
    """Two standardised classes with half the columns informative and a tenth of labels flipped."""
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
    return X, y ^ (np.random.default_rng(0).random(rows) < 0.1)


def quartiles(X: Floats) -> Array:
    """Each value's quartile within its column, from 0 to 3."""
    return sum((cut < X).view(np.uint8) for cut in np.quantile(X, [0.25, 0.5, 0.75], axis=0))


def _many_quartiles(X: Floats) -> Array:
    """SU is quadratic in columns, so a narrow table is widened with shifted copies of itself."""
    codes = quartiles(X)
    return np.hstack([np.roll(codes, shift, axis=0) for shift in range(ceil_div(1024, X.shape[1]))])


def _some_rows(matrix: Array) -> Array:
    return matrix[:: len(matrix) // 16 + 1].copy()


def _filter(name: str, backend: Backend, X: Floats, y: Indices) -> Indices:
    return gpucx.filters.FILTERS[name](backend=backend).fit(X, y).sample_indices_


def _profile(backend: Backend, X: Floats, y: Indices) -> Floats:
    return np.array(list(gpucx.complexity.profile(X, y, backend=backend).values()))


def _audit(backend: Backend, X: Floats, y: Indices) -> Floats:
    return gpucx.audit(X, y, backend=backend).rows.chance_wrong.to_numpy()


def _analyze(backend: Backend, X: Floats, y: Indices) -> Floats:
    test = gpucx.analyze(X, y, backend=backend).test
    return np.array([test.accuracy] if test else [])


def _svm(backend: Backend, X: Floats, y: Indices) -> Floats:
    return gpucx.svm.SVC(backend=backend).fit(X, y).decision_function(X[:100])


_MATRIX: dict[str, Any] = {"digest": _some_rows, "resident": True, "most_rows": 16_000}

CASES = {
    "distances": Case(
        "Distance matrix",
        lambda backend, X, _: gpucx.pairwise_distances(X, backend=backend),
        np.allclose,
        **_MATRIX,
    ),
    "knn": Case(
        "5 nearest neighbours",
        lambda backend, X, _: gpucx.kneighbors(X, 5, backend=backend)[1],
        resident=True,
    ),
    "enn": Case("ENN filter", partial(_filter, "ENN")),
    "renn": Case("RENN filter", partial(_filter, "RENN")),
    "su": Case(
        "SU matrix, 1,024+ columns",
        lambda backend, codes, _: gpucx.su_matrix(codes, backend=backend),
        prepare=_many_quartiles,
        resident=True,
    ),
    "gram": Case(
        "GRPF Gram",
        lambda backend, X, _: gpucx.grpf_kernel(X, d=2, r=1.5, sigma=4, backend=backend),
        np.allclose,
        **_MATRIX,
    ),
    "svm": Case("GRPF SVM", _svm, partial(np.allclose, atol=0.02)),
    "profile": Case("Classic profile", _profile, np.allclose),
    "audit": Case("Audit", _audit, partial(np.allclose, atol=0.02)),
    "analyze": Case("Whole analysis", _analyze, partial(np.allclose, atol=0.01)),
}
