"""T2 to T4, C1 and C2: rows against columns, and the balance of the classes."""

import numpy as np

from gpucx._utils.caching import cached_result
from gpucx.backends.arrays import to_host
from gpucx.backends.clock import backend_work
from gpucx.backends.protocol import Array, Backend, Floats
from gpucx.complexity.pairs import columns_by_class
from gpucx.complexity.subject import Subject

_VARIANCE_KEPT = 0.95


def classic_t2(subject: Subject) -> float:
    return len(subject.table) / subject.table.width


def survey_t2(subject: Subject) -> float:
    return subject.features.shape[1] / len(subject.table)


def t3(subject: Subject) -> float:
    return _components(subject) / len(subject.table)


def t4(subject: Subject) -> float:
    return _components(subject) / subject.features.shape[1]


def c1(subject: Subject) -> float:
    shares = subject.table.sizes / len(subject.table)
    return min(1.0, -(shares @ np.log(shares)) / np.log(len(shares)))


def c2(subject: Subject) -> float:
    counts = subject.table.sizes
    imbalance = (len(counts) - 1) * (counts / (len(subject.table) - counts)).mean()
    return max(0.0, 1 - 1 / imbalance)


@cached_result
def _components(subject: Subject) -> int:
    """The fewest principal components that hold 95% of the variance."""
    gram = _covariance(subject.backend, columns_by_class(subject))
    held = np.cumsum(np.linalg.eigvalsh(gram)[::-1])
    return 1 + int(np.argmax(held >= _VARIANCE_KEPT * held[-1])) if gram.any() else 0


@backend_work
def _covariance(backend: Backend, columns: Array) -> Floats:
    """Up to a factor: of the columns, or of the rows if they are fewer. The spectrum is one."""
    xp = backend.xp
    # Taking a row off first leaves a constant column exactly 0.
    centred = xp.subtract(columns, columns[:, :1], dtype=np.float64)
    centred /= max(float(centred.max()), -float(centred.min())) or 1.0
    centred -= centred.mean(axis=1, keepdims=True)
    narrow = centred if len(centred) < centred.shape[1] else centred.T
    return to_host(xp.matmul(narrow, narrow.T))
