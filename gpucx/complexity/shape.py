"""T2 to T4, C1 and C2: the number of rows relative to the dimensions, and the class balance."""

import numpy as np

from gpucx._utils.caching import cached_result
from gpucx.backends.arrays import to_host
from gpucx.backends.clock import backend_work
from gpucx.backends.protocol import Backend
from gpucx.backends.types import Array, Floats
from gpucx.complexity.pairs import columns_by_class
from gpucx.complexity.subject import Subject


def classic_t2(subject: Subject) -> float:
    """Rows per column."""
    return len(subject.table) / subject.table.n_columns


def survey_t2(subject: Subject) -> float:
    """Features per row, where a one-hot encoded column counts once for each category."""
    return subject.features.shape[1] / len(subject.table)


def t3(subject: Subject) -> float:
    """Principal components per row."""
    return _n_principal_components(subject) / len(subject.table)


def t4(subject: Subject) -> float:
    """Principal components per feature."""
    return _n_principal_components(subject) / subject.features.shape[1]


def c1(subject: Subject) -> float:
    """The entropy of the class proportions, over the largest that it could be."""
    shares = subject.table.class_sizes / len(subject.table)
    return min(1.0, -(shares @ np.log(shares)) / np.log(len(shares)))


def c2(subject: Subject) -> float:
    """1 - 1 / IR, where the multi-class imbalance ratio IR is 1 for classes of equal size."""
    sizes = subject.table.class_sizes
    imbalance_ratio = (len(sizes) - 1) * (sizes / (len(subject.table) - sizes)).mean()
    return max(0.0, 1 - 1 / imbalance_ratio)


@cached_result
def _n_principal_components(subject: Subject) -> int:
    """The fewest principal components that hold the settings' `explained_variance`."""
    gram = _centered_gram(subject.backend, columns_by_class(subject))
    if not gram.any():
        return 0
    cumulative_variance = np.cumsum(np.linalg.eigvalsh(gram)[::-1])
    needed_variance = subject.settings.explained_variance * cumulative_variance[-1]
    return 1 + int(np.argmax(cumulative_variance >= needed_variance))


@backend_work
def _centered_gram(backend: Backend, columns: Array) -> Floats:
    """A matrix whose non-zero eigenvalues are those of the covariance, up to a common factor.

    It is the Gram matrix of the centred columns, or of the rows if that is smaller.
    """
    xp = backend.xp
    # Subtracting the first row before the mean makes a constant column exactly 0.
    centered = xp.subtract(columns, columns[:, :1], dtype=np.float64)
    largest_magnitude = max(float(centered.max()), -float(centered.min()))
    centered /= largest_magnitude or 1.0  # so that the products cannot overflow
    centered -= centered.mean(axis=1, keepdims=True)
    vectors = centered if len(centered) < centered.shape[1] else centered.T
    return to_host(xp.matmul(vectors, vectors.T))
