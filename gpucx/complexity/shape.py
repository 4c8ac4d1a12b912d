"""T2 to T4, C1 and C2: rows against columns, and the balance of the classes."""

import numpy as np

from gpucx.complexity.subject import Subject
from gpucx.data.table import once

_VARIANCE_KEPT = 0.95


def classic_t2(subject: Subject) -> float:
    return len(subject.table) / subject.table.width


def survey_t2(subject: Subject) -> float:
    return subject.features.rows.shape[1] / len(subject.table)


def t3(subject: Subject) -> float:
    return _components(subject) / len(subject.table)


def t4(subject: Subject) -> float:
    return _components(subject) / subject.features.rows.shape[1]


def c1(subject: Subject) -> float:
    shares = subject.table.sizes / len(subject.table)
    return min(1.0, -(shares @ np.log(shares)) / np.log(len(shares)))


def c2(subject: Subject) -> float:
    counts = subject.table.sizes
    imbalance = (len(counts) - 1) * (counts / (len(subject.table) - counts)).mean()
    return max(0.0, 1 - 1 / imbalance)


@once
def _components(subject: Subject) -> int:
    """The fewest principal components that hold 95% of the variance."""
    rows = subject.features.rows
    # Taking a row off first leaves a constant column exactly 0.
    centred = rows - rows[0]
    magnitude = max(centred.max(), -centred.min())
    if not magnitude:
        return 0
    centred /= magnitude
    centred -= centred.mean(axis=0)
    gram = centred.T @ centred if len(rows) > rows.shape[1] else centred @ centred.T
    held = np.cumsum(np.linalg.eigvalsh(gram)[::-1])
    return 1 + int(np.argmax(held >= _VARIANCE_KEPT * held[-1]))
